"""Posteriors, as quantiles in model units: (samples, targets, levels)."""

from collections.abc import Sequence

import numpy as np

from visinfer.models.pack import Pack
from visinfer.simulation.simulator import Simulator
from visinfer.tables.samples import Samples, in_passes
from visinfer.tables.targets import Target

LEVELS = np.round(np.concatenate([[0.002, 0.01], np.linspace(0.025, 0.975, 39), [0.99, 0.998]]), 3)
INTERVAL_LEVELS = np.array([0.05, 0.5, 0.95])


class Predictor:
    """One configuration on fixed samples. It keeps their features and encodings, which training does not change."""

    def __init__(self, pack: Pack, samples: Samples, simulator: Simulator, allowed: np.ndarray | None = None) -> None:
        """`allowed`, (members, samples), says which members may answer for a sample; by default all."""
        track = pack.family.track(samples.coverage, simulator, pack.anchors)
        features = np.concatenate([pack.family.features(part, track) for part in in_passes(samples.visibilities)])
        self._size = len(samples)
        self._groups = []
        everyone = [(slice(None), np.arange(len(samples)))]
        each = [(slice(m, m + 1), np.flatnonzero(own)) for m, own in enumerate(() if allowed is None else allowed)]
        for members, chosen in everyone if allowed is None else each:
            if len(chosen):
                rows, places = np.unique(samples.windows[chosen, -pack.family.frames :], return_inverse=True)
                self._groups.append(
                    (members, chosen, pack.encode(features[rows], members), places.reshape(len(chosen), -1))
                )

    def members(self, pack: Pack, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        """(members, samples, targets, levels), and NaN where a member may not answer."""
        found = np.full((len(pack), self._size, len(targets), len(levels)), np.nan)
        for members, chosen, encodings, windows in self._groups:
            for start in range(0, len(chosen), 1024):
                part = slice(start, start + 1024)
                found[members, chosen[part]] = pack.quantiles(encodings[:, windows[part]], members, targets, levels)
        return found


def median(quantiles: np.ndarray) -> np.ndarray:
    return quantiles[..., quantiles.shape[-1] // 2]
