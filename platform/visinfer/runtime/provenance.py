"""What an artifact records of its origin."""

import hashlib
import json
import platform
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

VERSION = "0.1.0"
_PACKAGES = ("numpy", "scipy", "pyarrow", "ehtim", "keras", "tensorflow", "ray", "optuna", "mlflow", "scikit-learn")


def fingerprint(*parts: object) -> str:
    """A short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def seed_of(*parts: object) -> int:
    """A 63-bit seed or identifier that is the same in every process."""
    return int(fingerprint(*parts), 16) >> 1


@cache
def installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def versions() -> dict[str, str | None]:
    return {"visinfer": VERSION, "python": platform.python_version()} | {name: installed(name) for name in _PACKAGES}


def stamp() -> dict[str, Any]:
    return {"created": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions()}
