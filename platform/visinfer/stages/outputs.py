"""Where a stage's results go, and its result as JSON."""

import json
import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.io.storage import lasting, storage


def result_folder(out: Pathlike | None, stage: str) -> Location:
    if out is None:
        return storage() / "reports" / f"{stage}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    folder = lasting(out)
    if folder.exists() and not folder.is_folder():
        raise VisinferError(f"{os.fspath(out)}: is a file; --out takes a folder")
    if (folder / "report.html").exists() and _earlier_figures(folder) is None:
        raise VisinferError(f"{os.fspath(out)}: holds a report.html that visinfer did not write; choose another --out")
    return folder


def _earlier_figures(folder: Location) -> list[str] | None:
    page = folder / "report.html"
    found = page.exists() and re.search(rb'name="visinfer-figures" content="([\w -]*)"', page.read())
    return found[1].decode().split() if found else None


def write_files(folder: Location, files: Mapping[str, bytes]) -> None:
    """Replaces an earlier report, whose figures must not stay beside the new one."""
    for name in _earlier_figures(folder) or ():
        (folder / f"{name}.pdf").delete()
    for name, content in files.items():
        (folder / name).write(content)


def to_json(result: object) -> str:
    """A stage's result, as `--json` prints it."""
    return json.dumps(result, default=_plain, indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.metadata.get("json", True)}
    return value.tolist()
