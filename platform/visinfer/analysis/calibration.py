"""Stretching posteriors until their 90% intervals cover 90% of left-out simulations.

This is conformalised quantile regression (Romano, Patterson & Candès 2019) with a multiplicative score. One factor for
each target widens the posterior about its median, so intervals still vary with how informative an observation is.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visinfer.analysis.prediction import LEVELS, median

COVERAGE = 0.9
MIN_SIMULATIONS = 4


def needed_stretch(intervals: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For (samples, targets, [lower, median, upper]), the factor at which each interval just reaches the truth."""
    lower, middle, upper = np.moveaxis(intervals, -1, 0)
    return np.abs(truth - middle) / np.maximum(np.where(truth < middle, middle - lower, upper - middle), 1e-9)


def stretch(quantiles: np.ndarray, factors: np.ndarray) -> np.ndarray:
    middle = median(quantiles)[..., None]
    return middle + (quantiles - middle) * factors[..., None]


@dataclass(frozen=True)
class Calibration:
    """`factors` is for a new simulation. `without[name]` was set without that simulation, and serves to score it."""

    factors: np.ndarray
    without: dict[str, np.ndarray]

    @classmethod
    def fit(cls, intervals: np.ndarray, truth: np.ndarray, simulations: np.ndarray, weights: np.ndarray) -> Self | None:
        """From predictions of members that never saw the simulation. `weights` are the prior's."""
        names, index = np.unique(simulations, return_inverse=True)
        if len(names) < MIN_SIMULATIONS:
            return None
        needed = needed_stretch(intervals, truth)

        def factors(rows: np.ndarray) -> np.ndarray:
            return np.quantile(needed[rows], COVERAGE, axis=0, weights=weights[rows], method="inverted_cdf")

        return cls(factors(index >= 0), {str(name): factors(index != number) for number, name in enumerate(names)})

    def factors_for(self, simulations: np.ndarray) -> np.ndarray:
        return np.array([self.without.get(name, self.factors) for name in simulations])


def covered(quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(samples, targets, intervals): whether each central interval, widest first, holds the truth."""
    half, slack = quantiles.shape[-1] // 2, 1e-6
    return (quantiles[..., :half] <= truth[..., None] + slack) & (truth[..., None] <= quantiles[..., :half:-1] + slack)


def coverage_curve(quantiles: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """Stated against achieved coverage, for quantiles at `LEVELS`."""
    stated = 1 - 2 * LEVELS[: len(LEVELS) // 2]
    achieved = np.average(covered(quantiles, truth), axis=0, weights=weights)
    return {"stated": stated.round(3).tolist(), "achieved": achieved.round(4).tolist()}
