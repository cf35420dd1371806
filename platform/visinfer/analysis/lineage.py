"""The search behind a model, as the model stores it: the space, the trials, and which of them were chosen."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from visinfer.errors import VisinferError
from visinfer.io.settings import Settings
from visinfer.models.definition import Definition
from visinfer.models.families import from_config
from visinfer.models.family import Family
from visinfer.tables.protocol import Protocol

MAX_TRIALS = 100_000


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
        if len(self.choices) == 1:
            return self.choices[0]
        if any(isinstance(choice, list | tuple) for choice in self.choices):  # Optuna takes single values only
            return self.choices[trial.suggest_categorical(name, tuple(range(len(self.choices))))]
        if self.choices:
            return trial.suggest_categorical(name, self.choices)
        suggest = trial.suggest_int if isinstance(self.low, int) else trial.suggest_float
        return suggest(name, self.low, self.high, log=self.log)


class Space(Settings):
    """`definitions` holds the code of those `families` that are the user's own."""

    name: str
    trials: int = Field(ge=1, le=MAX_TRIALS)
    protocol: Protocol
    families: dict[str, dict[str, Dimension]] = Field(min_length=1)
    definitions: dict[str, Definition] = Field(default_factory=dict)

    @property
    def size(self) -> float:
        """At least the number of distinct configurations."""
        return sum(
            math.prod(len(each.choices) or math.inf for each in family.values()) for family in self.families.values()
        )

    @property
    def longest_window(self) -> int:
        return self.protocol.history

    def trusting(self, trusted: bool) -> Self:
        definitions = {name: each.trusting(trusted) for name, each in self.definitions.items()}
        return self.model_copy(update={"definitions": definitions})

    def family(self, config: dict[str, Any]) -> Family:
        return from_config(config, self.definitions.get(config["family"]))

    def extremes(self, name: str) -> list[Family]:
        """The family at each choice and each end of a range, which validates them."""

        def with_value(changed: str, value: Any) -> Family:
            config = {"family": name}
            for key, dimension in self.families[name].items():
                config |= {other: values[0] for other, values in dimension.when.items() if key == changed}
                if dimension.applies(config):
                    config[key] = value if key == changed else dimension.extremes[0]
            return self.family(config)

        values = [(key, value) for key, dimension in self.families[name].items() for value in dimension.extremes]
        try:
            return [with_value(key, value) for key, value in [("", None), *values]]
        except VisinferError as error:
            raise VisinferError(f"families.{name}: {error}") from None

    def longest(self) -> list[Family]:
        """Each family, at its longest window."""
        return [max(self.extremes(name), key=lambda family: family.frames) for name in self.families]

    def suggest(self, trial: Any) -> dict[str, Any]:
        """A configuration, from an Optuna trial."""
        name = Dimension(choices=tuple(self.families)).suggest(trial, "family")
        config = {"family": name}
        for key, dimension in self.families[name].items():
            if dimension.applies(config):
                config[key] = dimension.suggest(trial, f"{name}.{key}")
        return config


@dataclass
class TrialRecord:
    """A trial is `stopped` by ASHA. `params` are Optuna's."""

    number: int
    config: dict[str, Any]
    params: dict[str, Any]
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    scores: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def score(self) -> float:
        return self.scores.get("score", math.inf)


class Selection(Settings):
    """The best `configs` that take the same input as the best trial of `family`, each with `seeds` seeds.

    `mixed` lets other families in.
    """

    family: str
    configs: int = 1
    seeds: int = 1
    mixed: bool = False


class Search(Settings):
    """`run_id` is the sweep's, in MLflow."""

    model_config = ConfigDict(allow_inf_nan=True)

    run_id: str
    space: Space
    seed: int
    selection: Selection
    trials: list[TrialRecord]
