"""What stages log to MLflow."""

from collections.abc import Mapping
from typing import Any

from visinfer.analysis.model import Model
from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.registry.models import Version, pull
from visinfer.registry.store import Run, experiment_id, using_store
from visinfer.tables.dataset import Dataset

# NAME, NAME@alias, NAME/version, an MLflow URI, or what `load_model` returned.
ModelLike = str | tuple[Model, Version]


def load_model(model: ModelLike) -> tuple[Model, Version]:
    """Pull a model once, for many calls of `infer`, `evaluate` or `attribute`."""
    return pull(model) if isinstance(model, str) else model


def dataset_of(model: Model, data: Pathlike | None, *, same: bool = False) -> Dataset:
    """`data`, or by default the dataset that trained the model. With `same`, it must be that one."""
    if data is None and not Location.of(model.about["dataset"]).exists():
        raise VisinferError(f"the model's dataset is no longer at {model.about['dataset']}; pass --data")
    dataset = Dataset.open(data or model.about["dataset"])
    if (same or data is None) and dataset.fingerprint != model.about["dataset_fingerprint"]:
        raise VisinferError(f"{dataset.location}: is not the dataset that the model was trained on; pass --data")
    return dataset


@using_store()
def log_result(
    stage: str,
    version: Version,
    files: Mapping[str, bytes],
    params: Mapping[str, Any],
    metrics: Mapping[str, float | None],
    devices: str = "",
) -> None:
    """A run in the model's experiment, tagged with its version, and with the `devices` of any training."""
    experiment = experiment_id(version.name if version.version else "unregistered")
    tags = {"stage": stage, "model": version.name, "model_version": version.version}
    tags |= {"device": devices} if devices else {}
    with Run.create(experiment, f"{stage} {version}", tags).running() as run:
        run.log_params(params)
        run.log_metrics((0, metrics))
        run.log_files(files)
