"""A stage's result, as a run in its model's experiment."""

from collections.abc import Mapping
from typing import Any

from mlflow.exceptions import MlflowException

from visinfer.errors import VisinferError
from visinfer.registry.models import Version
from visinfer.registry.store import Run, experiment_id, using_store
from visinfer.runtime.progress import say


def log_result(
    stage: str,
    version: Version,
    files: Mapping[str, bytes],
    params: Mapping[str, Any],
    metrics: Mapping[str, float | None],
    devices: str = "",
) -> None:
    """A run in the model's experiment, tagged with its version, and with the `devices` of any training.

    The result is complete by now, so a store that cannot take it does not cost it.
    """
    tags = {"stage": stage, "model": version.name, "model_version": version.version}
    tags |= {"device": devices} if devices else {}
    try:
        with using_store():
            experiment = experiment_id(version.name if version.version else "unregistered")
            with Run.create(experiment, f"{stage} {version}", tags).running() as run:
                run.log_params(params)
                run.log_metrics((0, metrics))
                run.log_files(files)
    except (VisinferError, MlflowException, OSError) as error:
        say(f"Not logged to MLflow: {str(error).strip().splitlines()[0][:300]}")
