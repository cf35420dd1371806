"""Environment variables: where state lives, and the switches that keep libraries quiet and offline."""

import os
import secrets
from pathlib import Path

OFFLINE_AND_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it prints a C++ stack on SIGTERM
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_UV_AUTO_DETECT": "false",  # it would store the current folder's project files with each model
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or the first JAX trial on a shared card takes most of its memory
}
# One for the process, because Ray keeps the first token that it reads.
_TOKEN = secrets.token_hex(32)


def apply_defaults() -> None:
    """Set each switch that the user has not. The libraries read them on import."""
    for name, value in OFFLINE_AND_QUIET.items():
        os.environ.setdefault(name, value)


def home() -> Path:
    return Path(os.environ.get("VISINFER_HOME") or "visinfer-home").expanduser().absolute()


def in_ray_job() -> bool:
    """Whether `ray job submit` started this process, in a temporary folder."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def slurm_job() -> str | None:
    return os.environ.get("SLURM_JOB_ID")


def is_requeued() -> bool:
    """Whether Slurm has started this job again."""
    return os.environ.get("SLURM_RESTART_COUNT", "0") != "0"


def private_environment(home: Path) -> dict[str, str]:
    """For Ray's own processes: loopback only, and a bootstrap file, without which Ray asks cloud metadata addresses."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    (home / ".ray").mkdir(0o700)
    (home / ".ray" / "auth_token").touch(0o600)
    (home / ".ray" / "auth_token").write_text(_TOKEN)
    own = {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
    return OFFLINE_AND_QUIET | _credentials() | own


def _credentials() -> dict[str, str]:
    """Credentials are found under the real home folder, which Ray's processes do not see."""
    files = {
        "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
        "AWS_CONFIG_FILE": ".aws/config",
        "PGPASSFILE": ".pgpass",
        "GOOGLE_APPLICATION_CREDENTIALS": ".config/gcloud/application_default_credentials.json",
    }
    return {
        name: os.environ.get(name, str(Path.home() / file))
        for name, file in files.items()
        if (Path.home() / file).exists()
    }
