"""Search spaces: a protocol, a number of trials, and for each family the hyperparameters to fix or to search."""

import math
import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from visinfer.errors import VisinferError, reading
from visinfer.io.location import Location, Pathlike
from visinfer.io.settings import Settings, read_yaml, unknown
from visinfer.models.families import family_class, from_config
from visinfer.models.family import Family
from visinfer.tables.protocol import Protocol

MAX_TRIALS = 100_000
# The wheel holds a copy of the checkout's `search_spaces`.
_FOLDERS = (Path(__file__).parent / "spaces", Path(__file__).parents[3] / "search_spaces")


class Dimension(Settings):
    """`choices`, or a range. With `when`, it applies only if earlier hyperparameters have one of those values."""

    choices: tuple[Any, ...] = ()
    low: Any = None
    high: Any = None
    log: bool = False
    when: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.choices) == (self.low is not None) or (self.low is None) != (self.high is None):
            raise ValueError("give a value, a list of choices, or both `low` and `high`")
        return self

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.choices or (self.low, self.high)

    def applies(self, config: dict[str, Any]) -> bool:
        return all(config.get(name) in values for name, values in self.when.items())

    def suggest(self, trial: Any, name: str) -> Any:
        if self.choices:
            return trial.suggest_categorical(name, self.choices) if len(self.choices) > 1 else self.choices[0]
        suggest = trial.suggest_int if isinstance(self.low, int) else trial.suggest_float
        return suggest(name, self.low, self.high, log=self.log)


class Space(Settings):
    name: str
    trials: int = Field(ge=1, le=MAX_TRIALS)
    protocol: Protocol
    families: dict[str, dict[str, Dimension]] = Field(min_length=1)

    @property
    def size(self) -> float:
        """At least the number of distinct configurations."""
        return sum(
            math.prod(len(each.choices) or math.inf for each in family.values()) for family in self.families.values()
        )

    def longest(self) -> list[Family]:
        """Each family, at its longest window."""
        return [max(_extremes(name, each), key=lambda family: family.frames) for name, each in self.families.items()]

    def suggest(self, trial: Any) -> dict[str, Any]:
        """A configuration, from an Optuna trial."""
        name = Dimension(choices=tuple(self.families)).suggest(trial, "family")
        config = {"family": name}
        for key, dimension in self.families[name].items():
            if dimension.applies(config):
                config[key] = dimension.suggest(trial, f"{name}.{key}")
        return config


def built_in_spaces() -> dict[str, Path]:
    folder = next(folder for folder in _FOLDERS if folder.is_dir())
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def load_space(given: Pathlike, *, default_noise: str = "realistic", **changes: Any) -> Space:
    """A file, or the name of a built-in space. `changes` replace its top-level keys."""
    location, built_in = Location.of(given), built_in_spaces()
    if location.is_folder() or not location.exists():
        name = os.fspath(given).lower().removesuffix(".yaml")
        if name in built_in:
            location = Location.of(built_in[name])
        elif not location.suffix:
            raise VisinferError(unknown("search space", os.fspath(given), built_in))
    with reading(os.fspath(given), "a search space"):
        document = {"noise": default_noise} | read_yaml(location) | {k: v for k, v in changes.items() if v is not None}
        keys = {"trials", "families", *Protocol.model_fields} - {"history"}
        for key in set(document) - keys:
            raise VisinferError(unknown("key", key, keys))
        written, trials = document.pop("families", None), document.pop("trials", 12)
        if not isinstance(written, dict) or not written:
            raise VisinferError(
                "needs `families`, with the hyperparameters of each, as in `families: {mlp: {width: [64, 128]}}`"
            )
        families = {name.replace("_", "-"): _dimensions(name.replace("_", "-"), each) for name, each in written.items()}
        history = max(family.frames for name, each in families.items() for family in _extremes(name, each))
        return Space.checked(
            {"name": location.stem, "trials": trials, "protocol": document | {"history": history}, "families": families}
        )


def _dimensions(name: str, written: Any) -> dict[str, Dimension]:
    fields: dict[str, Any] = family_class(name).model_fields
    if not isinstance(written, dict | None):
        raise VisinferError(f"families.{name}: must map hyperparameters to values, got {written!r}")

    def typed(key: str, value: Any) -> Any:
        """YAML reads `1e-4` as text, and `1` as an integer where a range of real numbers is meant."""
        try:
            return TypeAdapter(fields[key].annotation).validate_python(
                value.lower() if isinstance(value, str) else value
            )
        except ValidationError as error:
            raise VisinferError(f"{error.errors()[0]['msg']}, got {value!r}") from None

    dimensions: dict[str, Dimension] = {}
    for key, value in (written or {}).items():
        if key not in fields:
            raise VisinferError(f"families.{name}: {unknown('key', key, fields)}")
        try:
            plain = Dimension.checked(value if isinstance(value, dict) else {"choices": _as_list(value)})
            when = {}
            for other, values in plain.when.items():
                if other not in dimensions:
                    raise VisinferError(
                        f"`when` may name only hyperparameters above it: {unknown('key', other, dimensions)}"
                    )
                when[other] = [typed(other, each) for each in _as_list(values)]
                if not set(when[other]) & set(dimensions[other].choices):
                    raise VisinferError(f"`when` never holds: {other} has no choice among {when[other]}")
            values = [typed(key, each) for each in plain.extremes]
            if plain.choices:
                dimensions[key] = Dimension(choices=tuple(dict.fromkeys(values)), when=when)
            elif isinstance(values[0], str) or values[0] >= values[1] or (plain.log and values[0] <= 0):
                raise VisinferError(f"a range needs numbers with low < high, both positive if `log`; got {values}")
            else:
                dimensions[key] = Dimension(low=values[0], high=values[1], log=plain.log, when=when)
        except VisinferError as error:
            raise VisinferError(f"families.{name}.{key}: {error}") from None
    return dimensions


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _extremes(name: str, dimensions: dict[str, Dimension]) -> list[Family]:
    """The family at each choice and each end of a range, which validates them."""
    base = {"family": name} | {key: dimension.extremes[0] for key, dimension in dimensions.items()}
    configs = [base | {key: value} for key, dimension in dimensions.items() for value in dimension.extremes]
    try:
        return [from_config(config) for config in [base, *configs]]
    except VisinferError as error:
        raise VisinferError(f"families.{name}: {error}") from None
