"""Combining posteriors that are given as quantiles."""

import numpy as np

from visinfer.analysis.prediction import LEVELS

_KNOT_LEVELS = np.concatenate([[0], LEVELS, [1]])
# Keeps the density of a posterior that has no width finite.
_MIN_STEP = 1e-7


def mix(quantiles: np.ndarray) -> np.ndarray:
    """From (posteriors, ..., `LEVELS`) to the quantiles of their equal mixture. One that is NaN takes no part.

    A mixture is as wide as its parts disagree. The mean of the quantiles would be as narrow as one part, and centred
    where none of them may be.
    """
    takes_part, highest = ~np.isnan(quantiles[..., :1]), np.fmax.reduce(quantiles)
    count = takes_part.sum(axis=0)
    if count.max() <= 1:
        return highest
    filled = np.where(takes_part, quantiles, np.nan_to_num(highest)).astype(float)
    ends = 2 * filled[..., [0, -1]] - filled[..., [1, -2]]
    knots = np.concatenate([ends[..., :1], filled, ends[..., 1:]], axis=-1)
    knots = np.maximum.accumulate(knots, axis=-1) + _MIN_STEP * np.arange(len(_KNOT_LEVELS))
    density = np.diff(_KNOT_LEVELS) / np.diff(knots) * takes_part / np.maximum(count, 1)

    # Each part's density is constant between its knots, so the mixture's changes by known steps along all of them.
    steps = np.diff(density, prepend=0, append=0)
    knots, steps = (np.moveaxis(each, 0, -2).reshape(count.size, -1) for each in (knots, steps))
    order = np.argsort(knots)
    knots, steps = np.take_along_axis(knots, order, -1), np.take_along_axis(steps, order, -1)
    below = np.cumsum(np.maximum(np.cumsum(steps, axis=-1)[:, :-1], 0) * np.diff(knots), axis=-1)
    below = np.pad(below, ((0, 0), (1, 0)))
    # Set apart, all the rows are inverted in one call.
    apart = 2 * np.arange(len(knots))[:, None]
    mixed = np.interp(LEVELS + apart, (below + apart).ravel(), knots.ravel()).reshape(highest.shape)
    return np.where(count > 0, mixed, np.nan)
