"""The model families, by name."""

import json
from functools import lru_cache
from typing import Any

from visinfer.errors import VisinferError
from visinfer.io.settings import unknown
from visinfer.models.any_coverage import AnyCoverage
from visinfer.models.attention import Attention
from visinfer.models.complex_mlp import ComplexMlp
from visinfer.models.definition import Definition
from visinfer.models.family import Family
from visinfer.models.keras_family import KerasFamily
from visinfer.models.mlp import Mlp
from visinfer.models.sequential import Sequential
from visinfer.models.static import Static

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Mlp, AnyCoverage, ComplexMlp, Attention, Static, Sequential)
}


def family_class(name: object, definition: Definition | None = None) -> type[Family]:
    """A built-in one, or the user's own that `definition` holds."""
    if definition:
        return _own_class(definition.model_dump_json(), definition.trusted)
    if str(name).lower() not in FAMILIES:
        raise VisinferError(unknown("family", name, FAMILIES) + " (a network of your own needs `build`)")
    return FAMILIES[str(name).lower()]


def from_config(config: dict[str, Any], definition: Definition | None = None) -> Family:
    """`config` holds `family` and any of that family's hyperparameters."""
    return family_class(config["family"], definition).of({key: config[key] for key in config if key != "family"})


@lru_cache(64)
def _own_class(stored: str, trusted: bool) -> type[Family]:
    definition = Definition.model_validate(json.loads(stored) | {"trusted": trusted})
    base = definition.load() if definition.is_family else KerasFamily
    # Workers rebuild it from the definition, since they cannot import the user's file.
    own = {"name": definition.name, "definition": definition, "__reduce__": _reduce, "__module__": __name__}
    return type(base.__name__, (base,), own)


def _reduce(family: Family) -> tuple[Any, ...]:
    return from_config, (family.config, family.definition)
