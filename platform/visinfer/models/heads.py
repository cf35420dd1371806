"""From a network's last layer to a loss and to quantiles. Outputs are (members, batch, targets, numbers)."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy.special import ndtri, softmax

from visinfer.arrays.ops import Array, ops_of
from visinfer.tables.targets import Target

_BINS = 32
# The bins reach past the limits, so that a label on a limit can lie inside an interval. Quantiles are clipped later.
_MARGIN = 0.15
# The width given to a point estimate, as a fraction of the range, until calibration sets it.
_POINT_SIGMA = 0.1
_WIDTH_WEIGHT = 0.2


def _limits(targets: Sequence[Target]) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = np.array([target.limits for target in targets], np.float32).T[..., None]
    return lower, upper - lower


def _edges(targets: Sequence[Target]) -> np.ndarray:
    lower, span = _limits(targets)
    return lower + span * np.linspace(-_MARGIN, 1 + _MARGIN, _BINS + 1, dtype=np.float32)


class Head:
    """Gives `numbers` outputs for each target. `labels` are (lanes, batch, targets)."""

    numbers: ClassVar[int]

    def loss(self, outputs: Array, labels: Array, targets: Sequence[Target], smoothing: float) -> Array:
        raise NotImplementedError

    def quantiles(self, outputs: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Histogram(Head):
    numbers = _BINS

    def loss(self, outputs: Array, labels: Array, targets: Sequence[Target], smoothing: float) -> Array:
        """Cross-entropy with a Gaussian about the label (Imani & White 2018), which fills the gaps of the label grid.

        `smoothing` is the Gaussian's width as a fraction of the range.
        """
        ops = ops_of(outputs)
        below = ops.erf((_edges(targets) - labels[..., None]) / (math.sqrt(2) * smoothing * _limits(targets)[1]))
        mass = (below[..., 1:] - below[..., :-1]) / (below[..., -1:] - below[..., :1])
        return -ops.sum(mass * ops.log_softmax(outputs, axis=-1), axis=(-1, -2))

    def quantiles(self, outputs: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        mass, edges = softmax(outputs, axis=-1), _edges(targets)
        below = np.cumsum(mass, axis=-1)
        passed = (below[..., None, :] < levels[:, None].astype(np.float32)).sum(axis=-1, dtype=np.uint8)
        bins = np.minimum(passed, _BINS - 1)
        excess = np.take_along_axis(below, bins, -1) - levels
        inside = 1 - excess / np.maximum(np.take_along_axis(mass, bins, -1), 1e-12)
        return edges[:, :1] + (bins + inside) * (edges[:, 1:2] - edges[:, :1])


class Gaussian(Head):
    numbers = 2

    def _mean_and_sigma(self, outputs: Array, targets: Sequence[Target]) -> tuple[Array, Array]:
        """Each is (..., 1), and the mean stays within the limits."""
        ops, (lower, span) = ops_of(outputs), _limits(targets)
        return ops.sigmoid(outputs[..., :1]) * span + lower, (ops.sigmoid(outputs[..., 1:]) / 2 + 0.002) * span

    def loss(self, outputs: Array, labels: Array, targets: Sequence[Target], smoothing: float) -> Array:
        """Squared error trains the mean, and the likelihood its width alone.

        Under the likelihood alone, a network explains hard frames by a large width and stops learning their mean.
        """
        ops, span = ops_of(outputs), _limits(targets)[1]
        mean, sigma = self._mean_and_sigma(outputs, targets)
        error = mean - labels[..., None]
        likelihood = ops.log(sigma / span) + (ops.stop_gradient(error) / sigma) ** 2 / 2
        return ops.sum(8 * (error / span) ** 2 + _WIDTH_WEIGHT * likelihood, axis=(-1, -2))

    def quantiles(self, outputs: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        mean, sigma = self._mean_and_sigma(outputs, targets)
        return mean + sigma * ndtri(levels)


HEADS: dict[str, Head] = {"gaussian": Gaussian(), "histogram": Histogram()}


def squared_error(points: Array, labels: Array) -> Array:
    return ops_of(points).sum((points[..., 0] - labels) ** 2, axis=-1)


def point_quantiles(points: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
    return points + _POINT_SIGMA * _limits(targets)[1] * ndtri(levels)
