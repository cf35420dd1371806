"""The prior over a library's frames. It follows from the labels, and never from how many frames carry them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Labels closer than this, in model units, are one value of the grid: a name's 0.94 is a header's 0.9375.
GRID_DECIMALS = 2


@dataclass(frozen=True)
class Prior:
    """`series` numbers each frame's series, and `mass` is the probability of each series."""

    series: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, simulations: np.ndarray, series: np.ndarray, chosen: np.ndarray) -> Self:
        """Each filled cell of the targets' grid weighs the same, and so does each simulation in it, and each series.

        `labels` is (frames, targets) in model units. A target that changes along a series is no axis of the grid.
        """
        _, first, number = np.unique(series, return_index=True, return_inverse=True)
        frames = np.flatnonzero(chosen)
        used, place = np.unique(number[frames], return_index=True)
        first[used] = frames[place]
        rounded = labels.round(GRID_DECIMALS) + 0.0
        axes = (rounded[frames] == rounded[first[number[frames]]]).all(axis=0)
        cell = _group(rounded[first[used]] * axes)
        within = _group(np.column_stack([cell, np.unique(simulations[first[used]], return_inverse=True)[1]]))
        simulations_in_cell = np.bincount(cell[np.unique(within, return_index=True)[1]])
        mass = np.zeros(len(first))
        mass[used] = 1 / ((cell.max() + 1) * simulations_in_cell[cell] * np.bincount(within)[within])
        return cls(number, mass)

    def weights(self, frames: np.ndarray) -> np.ndarray:
        """For these frames, with a mean of 1: each series' mass, shared among those of its frames that are given."""
        series = self.series[frames]
        weights = self.mass[series] / np.bincount(series)[series]
        return weights / weights.mean()

    def balanced(self, wanted: np.ndarray) -> np.ndarray:
        """The wanted frames, with each long series thinned until its frames weigh what a typical series' do."""
        frames = np.flatnonzero(wanted)
        weights = self.weights(frames)
        typical = np.quantile(weights, 0.5, weights=weights, method="inverted_cdf")
        share = np.cumsum(np.where(np.isclose(weights, typical), 1, np.minimum(1, weights / typical)))
        return np.isin(np.arange(len(wanted)), frames[np.diff(np.floor(share), prepend=0) > 0])


def _group(rows: np.ndarray) -> np.ndarray:
    return np.unique(rows + 0.0, axis=0, return_inverse=True)[1].ravel()
