"""What a model says of its targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visinfer.analysis.prediction import median
from visinfer.tables.targets import Target


@dataclass(frozen=True)
class Posterior:
    """`quantiles` are (..., targets, levels) in model units, and may pass the limits. Targets hold the prior."""

    quantiles: np.ndarray
    targets: Sequence[Target]
    has_limits: bool = True

    def __getitem__(self, samples: int | np.ndarray) -> Self:
        return replace(self, quantiles=self.quantiles[samples])

    def bounded(self) -> np.ndarray:
        """The quantiles, within the limits."""
        lower, upper = np.array([target.limits for target in self.targets]).T[..., None]
        return np.clip(self.quantiles, lower, upper) if self.has_limits else self.quantiles

    def median(self) -> np.ndarray:
        return median(self.bounded())
