"""Finding the dataset that trained a model."""

from visinfer.analysis.model import Model
from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.runtime.environment import home
from visinfer.tables.dataset import Dataset
from visinfer.tables.layout import DESCRIPTION


def dataset_of(model: Model, data: Pathlike | None, *, same: bool = False) -> Dataset:
    """`data`, or by default the dataset that trained the model. With `same`, it must be that one."""
    recorded, trained_on = Location.of(model.metadata.dataset), model.metadata.dataset_fingerprint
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
