"""`load_model`: pull a model once, for many calls."""

from visinfer.analysis.model import Model
from visinfer.models.definition import trusts_code
from visinfer.registry.models import Version, pull

# NAME, NAME@alias, NAME/version, an MLflow URI, or what `load_model` returned.
ModelLike = str | tuple[Model, Version]


def load_model(model: ModelLike, *, trust_code: bool = False) -> tuple[Model, Version]:
    """Pull a model from the registry.

    Args:
        model: NAME, NAME@alias, NAME/version, an MLflow URI, or the folder of a downloaded model.
        trust_code: Let a user's own network run the code that is stored with it.

    Returns:
        The model and its version. `infer`, `evaluate` and `attribute` take the pair in place of a name.

    Example:
        >>> model = visinfer.load_model("m87")
        >>> results = [visinfer.infer(model, file) for file in files]
    """
    return pull(model, trust_code=trust_code or trusts_code()) if isinstance(model, str) else model
