"""Frames to score, corrupted once with fixed seeds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from visinfer.arrays.complex import Complex
from visinfer.arrays.noise import Noise, keys_of
from visinfer.runtime.provenance import seed_of
from visinfer.simulation.effects.effect import Draws, Effect
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.visibilities import Visibilities, join
from visinfer.tables.chunks import Chunks
from visinfer.vlbi.coverage import Coverage

SCORING_SEED = 0
# Neighbouring frames are scored with the same draw, so that their windows share rows.
_FRAMES_PER_DRAW = 25
_ROWS_PER_PASS = 256
_MAX_SCORED = 50_000


@dataclass(frozen=True)
class Samples:
    """Sample `i` is the rows `windows[i]` of `visibilities`, and ends at frame `frames[i]`."""

    coverage: Coverage
    visibilities: Visibilities
    windows: np.ndarray
    frames: np.ndarray

    def __len__(self) -> int:
        return len(self.windows)

    def subset(self, chosen: np.ndarray) -> "Samples":
        rows, places = np.unique(self.windows[chosen], return_inverse=True)
        return Samples(
            self.coverage, self.visibilities.select(rows), places.reshape(len(chosen), -1), self.frames[chosen]
        )

    def without(self, rows: np.ndarray) -> "Samples":
        present = self.visibilities.present * ~rows
        return replace(self, visibilities=self.visibilities._replace(present=present))

    def flattened(self, rows: np.ndarray) -> "Samples":
        """With those rows at their mean over the samples, so that they tell nothing."""
        values, present = self.visibilities
        parts = (np.where(rows, part.mean(axis=0), part) for part in (values.real, values.imag))
        return replace(self, visibilities=Visibilities(Complex(*parts), present))

    def with_effect(self, effect: Effect, simulator: Simulator) -> "Samples":
        """The same samples after one more effect, and no other change."""
        noise = Noise(keys_of(np.arange(len(self.visibilities.present))))
        track = simulator.only(effect).track(self.coverage)
        return replace(self, visibilities=effect.apply(self.visibilities, track, Draws(noise, noise)))


def thinned(wanted: np.ndarray, limit: int = _MAX_SCORED) -> np.ndarray:
    """At most about `limit` of the wanted frames, evenly spread and the same in every run."""
    return wanted & ((np.cumsum(wanted) - 1) % -(-max(1, int(wanted.sum())) // limit) == 0)


def draw_samples(
    chunks: Chunks,
    frames: pd.DataFrame,
    wanted: np.ndarray,
    coverage: Coverage,
    simulator: Simulator,
    *,
    window: int = 1,
    seed: int = SCORING_SEED,
) -> Samples:
    """One sample for each wanted frame. Its draw and noise depend on the frame and the seed alone."""
    offsets = frames["series"].map({name: seed_of(name, seed) % 2**31 for name in set(frames["series"])}).to_numpy()
    choice = offsets + frames.groupby("series").cumcount().to_numpy() // _FRAMES_PER_DRAW
    ids, track = frames["frame"].to_numpy(), simulator.track(coverage)
    parts: list[Visibilities] = []
    windows, ends = [], []
    for load in chunks:
        chunk = load()
        draws = np.unique(chunk.draw)
        last = np.flatnonzero(wanted[chunk.frame] & (chunk.draw == draws[choice[chunk.frame] % len(draws)]))
        rows, places = np.unique(last[:, None] + np.arange(1 - window, 1), return_inverse=True)
        windows.append(places.reshape(len(last), window) + sum(len(part.present) for part in parts))
        ends.append(chunk.frame[last])
        for start in range(0, len(rows), _ROWS_PER_PASS):
            some = rows[start : start + _ROWS_PER_PASS]
            noise = Noise(keys_of(ids[chunk.frame[some]], chunk.draw[some], seed, -1))
            source = Noise(keys_of(offsets[chunk.frame[some]], chunk.draw[some], seed, -2)) if window > 1 else None
            parts.append(simulator.corrupt(chunk.values[some][..., : len(coverage)], track, noise, source))
    order = np.argsort(np.concatenate(ends))
    return Samples(coverage, join(parts), np.concatenate(windows)[order], np.concatenate(ends)[order])


def in_passes(visibilities: Visibilities) -> list[Visibilities]:
    """Pieces that fit in the cache."""
    starts = range(0, len(visibilities.present), _ROWS_PER_PASS)
    return [visibilities.select(slice(start, start + _ROWS_PER_PASS)) for start in starts]
