"""What stages log to MLflow."""

from collections.abc import Mapping
from typing import Any

from mlflow.exceptions import MlflowException

from visinfer.analysis.model import Model
from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.registry.models import Version, pull
from visinfer.registry.store import Run, experiment_id, using_store
from visinfer.runtime.environment import home
from visinfer.runtime.progress import say
from visinfer.tables.dataset import Dataset
from visinfer.tables.layout import DESCRIPTION

# NAME, NAME@alias, NAME/version, an MLflow URI, or what `load_model` returned.
ModelLike = str | tuple[Model, Version]


def load_model(model: ModelLike) -> tuple[Model, Version]:
    """Pull a model once, for many calls of `infer`, `evaluate` or `attribute`."""
    return pull(model) if isinstance(model, str) else model


def dataset_of(model: Model, data: Pathlike | None, *, same: bool = False) -> Dataset:
    """`data`, or by default the dataset that trained the model. With `same`, it must be that one."""
    recorded, trained_on = Location.of(model.about["dataset"]), model.about["dataset_fingerprint"]
    if data is not None:
        dataset = Dataset.open(data)
        if same and not dataset.is_known_as(trained_on):
            raise VisinferError(f"{dataset.location}: is not the dataset that the model was trained on")
        return dataset
    # In a home or beside it, the dataset may have moved with it.
    parts = recorded.path.split("/")
    nearby = [Location.of(root.joinpath(*parts[-n:])) for root in (home(), home().parent) for n in range(1, len(parts))]
    for place in dict.fromkeys([recorded, *nearby]):
        if (place / DESCRIPTION).exists() and (dataset := Dataset.open(place)).is_known_as(trained_on):
            return dataset
    if recorded.exists():
        raise VisinferError(
            f"{Dataset.open(recorded).location}: is not the dataset that the model was trained on; pass --data"
        )
    raise VisinferError(f"the model's dataset is no longer at {recorded}; pass --data")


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
