"""What a model family defines."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from visinfer.arrays.noise import Noise
from visinfer.arrays.ops import Array
from visinfer.io.settings import Settings
from visinfer.models.definition import Definition
from visinfer.models.invariants import Anchors
from visinfer.models.layers import Net
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.tables.targets import Target
from visinfer.vlbi.coverage import Coverage

# From step numbers and the total number of steps to learning rates.
Schedule = Callable[[np.ndarray, int], np.ndarray]


class Batch(NamedTuple):
    """`inputs` is (lanes, batch, window, ...) and `labels` (lanes, batch, targets), with one lane or one per member.

    `weight`, (members, batch), is 0 where a member may not learn from a sample. `noise` is keyed likewise.
    """

    inputs: Array
    labels: Array
    weight: Array
    noise: Noise
    targets: Sequence[Target]


@dataclass(frozen=True)
class Phase:
    """One run of gradient descent.

    `loss` gives (members, batch). `rates` maps the prefix of each trained weight's name to a factor on the learning
    rate. `scaler` names a scaler that is first fitted to the inputs. With `encoded`, inputs have been through the
    frozen `Family.encode`. First phases with equal `shared_by` are trained once for all trials. With `one_by_one`, the
    loss is given one member at a time, for a network that cannot take a member axis.
    """

    name: str
    loss: Callable[[Net, Batch], Array]
    epochs: int
    batch_size: int
    schedule: Schedule
    window: int = 1
    rates: dict[str, float] = field(default_factory=lambda: {"": 1.0})
    weight_decay: float = 0
    patience: int | None = None
    scaler: str | None = None
    encoded: bool = False
    shared_by: object = None
    one_by_one: bool = False


def warm_cosine(peak: float) -> Schedule:
    return lambda step, total: (
        peak * np.minimum(1, (step + 1) / (0.05 * total)) * np.cos(math.pi / 2 * step / total) ** 2
    )


def exponential_decay(initial: float, per_1000_steps: float) -> Schedule:
    return lambda step, _: initial * per_1000_steps ** (step / 1000)


class Family(Settings):
    """A family's fields are its hyperparameters, and so the keys of a search space."""

    name: ClassVar[str]
    # One model serves every coverage, in place of one for each.
    any_coverage: ClassVar[bool] = False
    # Members see one batch and weigh it differently, which shares the cost of corrupting it.
    shares_batches: ClassVar[bool] = True
    # Its features do not depend on station phases, so training need not draw them.
    gain_invariant: ClassVar[bool] = False
    # Estimates stay inside each target's limits.
    bounded: ClassVar[bool] = True
    # Where a user's own family comes from.
    definition: ClassVar[Definition | None] = None

    epochs: int = Field(ge=1, le=1_000_000)
    batch_size: int = Field(ge=2, le=65_536)
    learning_rate: float = Field(gt=0)

    @classmethod
    def hyperparameters(cls) -> dict[str, Any]:
        """The type of each key that a search space may give."""
        return {name: field.annotation for name, field in cls.model_fields.items()}

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        return cls.checked(settings)

    @property
    def config(self) -> dict[str, Any]:
        """Its name, under `family`, and every hyperparameter."""
        return {"family": self.name} | self.model_dump()

    def stored_definition(self, inputs: np.ndarray) -> Definition | None:
        """What a model must hold in order to answer, once it has trained on inputs like these."""
        return self.definition

    @property
    def frames(self) -> int:
        """Consecutive frames in one sample."""
        return 1

    def anchors(self, coverages: Sequence[Coverage], simulator: Simulator) -> Anchors:
        """Arrays that depend on the training coverages, and are stored with the weights."""
        return {}

    def track(self, coverage: Coverage, simulator: Simulator, anchors: Anchors) -> Track:
        return simulator.track(coverage)

    def features(self, visibilities: Visibilities, track: Track) -> Array:
        """One frame's inputs. They have no weights, so all members share them."""
        raise NotImplementedError

    def encode(self, net: Net, features: Array) -> Array:
        """The frozen part of the network, on (lanes, frames, ...)."""
        return features

    def outputs(self, net: Net, encodings: Array, targets: Sequence[Target]) -> Array:
        """From (lanes, batch, window, features) to (members, batch, targets, numbers)."""
        raise NotImplementedError

    def quantiles(self, outputs: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        raise NotImplementedError
