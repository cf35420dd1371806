"""Reading a search space: a protocol, a number of trials, and each family's hyperparameters to fix or to search."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from visinfer.analysis.lineage import Dimension, Space
from visinfer.errors import VisinferError, reading
from visinfer.io.delimited import snake_case
from visinfer.io.location import Location, Pathlike
from visinfer.io.settings import read_yaml, unknown
from visinfer.models.families import family_class
from visinfer.models.family import Family
from visinfer.models.keras_family import frozen
from visinfer.search.own import find_definition, is_plain
from visinfer.tables.protocol import Protocol

SpaceLike = Pathlike | Mapping[str, Any]
# The wheel holds a copy of the checkout's `search_spaces`.
_FOLDERS = (Path(__file__).parent / "spaces", Path(__file__).parents[3] / "search_spaces")


def built_in_spaces() -> dict[str, Path]:
    folder = next(folder for folder in _FOLDERS if folder.is_dir())
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def load_space(given: SpaceLike, *, default_noise: str = "realistic", **changes: Any) -> Space:
    """A file, the name of a built-in space, or a dictionary like a file's. `changes` replace its top-level keys."""
    changes = {key: value for key, value in changes.items() if value is not None}
    if isinstance(given, Mapping):
        return _space("dictionary", {"noise": default_noise} | dict(given) | changes, Location.of("."))
    location, built_in = Location.of(given), built_in_spaces()
    if location.is_folder() or not location.exists():
        name = os.fspath(given).lower().removesuffix(".yaml")
        if name in built_in:
            location = Location.of(built_in[name])
        elif not location.suffix:
            raise VisinferError(unknown("search space", os.fspath(given), built_in))
    with reading(os.fspath(given), "a search space"):
        return _space(location.stem, {"noise": default_noise} | read_yaml(location) | changes, location.parent)


def _space(title: str, document: dict[str, Any], folder: Location) -> Space:
    keys = {"trials", "families", *Protocol.model_fields} - {"history"}
    if strange := sorted(set(document) - keys):
        raise VisinferError("; ".join(unknown("key", key, keys) for key in strange))
    written, trials = document.pop("families", None), document.pop("trials", 12)
    if not isinstance(written, Mapping) or not written:
        raise VisinferError(
            "needs `families`, with the hyperparameters of each, as in `families: {mlp: {width: [64, 128]}}`"
        )
    families, definitions = {}, {}
    for key, given in written.items():
        name = snake_case(str(key)).replace("_", "-")
        if not isinstance(given, Mapping | None):
            raise VisinferError(f"families.{name}: must map hyperparameters to values, got {given!r}")
        settings = dict(given or {})
        if "build" in settings:
            try:
                definitions[name] = find_definition(name, settings.pop("build"), folder)
            except VisinferError as error:
                raise VisinferError(f"families.{name}.build: {error}") from None
        families[name] = _dimensions(name, settings, family_class(name, definitions.get(name)))
    values = {"name": title, "trials": trials, "protocol": document, "families": families, "definitions": definitions}
    history = max(family.frames for family in Space.checked(values).longest())
    return Space.checked(values | {"protocol": document | {"history": history}})


def _dimensions(name: str, written: dict[str, Any], family: type[Family]) -> dict[str, Dimension]:
    kinds, dimensions = family.hyperparameters(), dict[str, Dimension]()
    spelled = {snake_case(key): key for key in kinds}

    def typed(key: str, value: Any) -> Any:
        """YAML reads `1e-4` as text, and `1` as an integer where a range of real numbers is meant."""
        if kinds[key] is Any:
            if not is_plain(value):
                raise VisinferError(f"must be a number, text, true, false, null or a list of them, got {value!r}")
            is_number = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]*\d[eE][-+]?\d+", value)
            return float(value) if is_number else frozen(value)
        try:
            return TypeAdapter(kinds[key]).validate_python(value.lower() if isinstance(value, str) else value)
        except ValidationError as error:
            raise VisinferError(f"{error.errors()[0]['msg']}, got {value!r}") from None

    def condition(other: str, given: Any) -> list[Any]:
        if other not in dimensions:
            raise VisinferError(f"`when` may name only hyperparameters above it: {unknown('key', other, dimensions)}")
        values = [typed(other, each) for each in _as_list(given)]
        if not set(values) & set(dimensions[other].choices):
            raise VisinferError(f"`when` never holds: {other} has no choice among {values}")
        return values

    for given, value in written.items():
        if (key := spelled.get(snake_case(str(given)))) is None:
            raise VisinferError(f"families.{name}: {unknown('key', given, kinds)}")
        try:
            plain = Dimension.checked(value if isinstance(value, dict) else {"choices": _as_list(value)})
            conditions = {spelled.get(other, other): values for other, values in plain.when.items()}
            when = {other: condition(other, values) for other, values in conditions.items()}
            values = [typed(key, each) for each in plain.extremes]
            dimensions[key] = (
                Dimension(choices=tuple(dict.fromkeys(values)), when=when)
                if plain.choices
                else _range(*values, log=plain.log, when=when)
            )
        except VisinferError as error:
            raise VisinferError(f"families.{name}.{key}: {error}") from None
    return dimensions


def _range(*ends: Any, log: bool, when: dict[str, Any]) -> Dimension:
    if not all(isinstance(end, int | float) for end in ends) or ends[0] >= ends[1] or (log and ends[0] <= 0):
        raise VisinferError(f"a range needs numbers with low < high, both positive if `log`; got {list(ends)}")
    low, high = ends if all(isinstance(end, int) for end in ends) else map(float, ends)
    return Dimension(low=low, high=high, log=log, when=when)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
