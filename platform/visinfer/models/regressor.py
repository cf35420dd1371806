"""A network on gain-invariant inputs, under one of the heads, trained in one phase."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field, field_validator

from visinfer.arrays.ops import Array, ops_of
from visinfer.io.settings import unknown
from visinfer.models.family import Batch, Family, Phase, warm_cosine
from visinfer.models.heads import HEADS
from visinfer.models.invariants import Anchors, invariant_features, place_anchors, pooling_arrays
from visinfer.models.layers import Net, constant
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.tables.targets import Target
from visinfer.vlbi.coverage import Coverage


class Regressor(Family):
    """A subclass gives `hidden`."""

    gain_invariant: ClassVar[bool] = True

    epochs: int = Field(30, ge=1, le=1_000_000)
    batch_size: int = Field(128, ge=2, le=65_536)
    learning_rate: float = Field(2e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    head: str = "gaussian"
    smoothing: float = Field(0.07, ge=0.005, le=1)
    spacing_glambda: float = Field(0.7, ge=0.05)

    @field_validator("head")
    @classmethod
    def _check_head(cls, head: str) -> str:
        if head not in HEADS:
            raise ValueError(unknown("head", head, HEADS))
        return head

    def anchors(self, coverages: Sequence[Coverage], simulator: Simulator) -> Anchors:
        return place_anchors(coverages, simulator, self.spacing_glambda)

    def track(self, coverage: Coverage, simulator: Simulator, anchors: Anchors) -> Track:
        return simulator.track(coverage) | pooling_arrays(coverage, simulator, anchors)

    def features(self, visibilities: Visibilities, track: Track) -> Array:
        return invariant_features(visibilities, track)

    def hidden(self, net: Net, inputs: Array) -> Array:
        """From (lanes, batch, window, ...) to (members, batch, width)."""
        raise NotImplementedError

    def outputs(self, net: Net, encodings: Array, targets: Sequence[Target]) -> Array:
        numbers = HEADS[self.head].numbers
        x = net.dense("output", self.hidden(net, encodings), len(targets) * numbers, constant(0))
        return ops_of(x).reshape(x, (*x.shape[:2], len(targets), numbers))

    def quantiles(self, outputs: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        return HEADS[self.head].quantiles(outputs, targets, levels)

    def loss(self, net: Net, batch: Batch) -> Array:
        outputs = self.outputs(net, batch.inputs, batch.targets)
        return HEADS[self.head].loss(outputs, batch.labels, batch.targets, self.smoothing)

    def phases(self) -> list[Phase]:
        schedule = warm_cosine(self.learning_rate)
        return [
            Phase(
                "train", self.loss, self.epochs, self.batch_size, schedule, self.frames, weight_decay=self.weight_decay
            )
        ]
