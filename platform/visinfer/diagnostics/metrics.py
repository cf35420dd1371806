"""Scores under the prior, with errors that treat the simulation as the unit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from visinfer.analysis.calibration import covered
from visinfer.analysis.scores import variance_of
from visinfer.tables.prior import GRID_DECIMALS


def jackknife(statistic: Callable[[np.ndarray], float], simulations: np.ndarray) -> tuple[float, float | None]:
    """The statistic of all rows, and its standard error from leaving out each simulation in turn."""
    names, index = np.unique(simulations, return_inverse=True)
    value = float(statistic(index >= 0))
    if len(names) < 2:
        return value, None
    spread = np.std([statistic(index != number) for number in range(len(names))])
    return value, float(spread * np.sqrt(len(names) - 1))


def summarise(
    estimate: np.ndarray,
    truth: np.ndarray,
    simulations: np.ndarray,
    weights: np.ndarray,
    interval: np.ndarray | None = None,
) -> dict[str, Any]:
    """One target's figures. `interval` is (samples, [lower, median, upper]). What is undefined is None."""
    squared = (estimate - truth) ** 2

    def mean(values: np.ndarray, rows: np.ndarray) -> float:
        return float(np.average(values[rows], weights=weights[rows]))

    def r2(rows: np.ndarray) -> float:
        varies = np.ptp(truth[rows]) >= 10.0**-GRID_DECIMALS
        return float(1 - mean(squared, rows) / variance_of(truth[rows], weights[rows])) if varies else np.nan

    statistics: dict[str, Callable[[np.ndarray], float]] = {
        "rmse": lambda rows: np.sqrt(mean(squared, rows)),
        "r2": r2,
    }
    if interval is not None:
        inside, width = covered(interval, truth)[:, 0], interval[:, 2] - interval[:, 0]
        statistics |= {"coverage": lambda rows: mean(inside, rows), "width": lambda rows: mean(width, rows)}
    figures: dict[str, Any] = dict.fromkeys(("coverage", "coverage_error", "width", "width_error"))
    for name, statistic in statistics.items():
        for key, value in zip((name, f"{name}_error"), jackknife(statistic, simulations), strict=True):
            figures[key] = value if value is not None and np.isfinite(value) else None
    return figures
