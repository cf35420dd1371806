"""What a pack learns from, and how one step's batch is gathered and corrupted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from visinfer.models.chunks import Chunk, Chunks
from visinfer.models.corruptions import corrupt
from visinfer.models.family import Batch, Family, Phase
from visinfer.models.layers import Net, Weights
from visinfer.models.noise import Noise, keys_of, scramble
from visinfer.models.ops import Array, ops_of
from visinfer.models.prior import Prior
from visinfer.models.targets import Target
from visinfer.models.tracks import Instrument, Track
from visinfer.models.visibilities import Complex, Visibilities
from visinfer.training.backend import barrier


@dataclass(frozen=True)
class Problem:
    """What a pack learns from. `labels` is (frames, targets) in model units, and `roles` (members, frames)."""

    family: Family
    instrument: Instrument
    targets: Sequence[Target]
    tracks: Track
    chunks: Chunks
    labels: np.ndarray
    roles: np.ndarray
    run: np.ndarray
    seeds: Sequence[int]
    prior: Prior | None = None

    def weights(self, usable: np.ndarray) -> np.ndarray:
        """(frames,): how often each usable frame is to be drawn, with a mean of 1. Without a prior, all alike."""
        weights = usable.astype(float)
        if self.prior:
            weights[usable] = self.prior.weights(np.flatnonzero(usable))
        return weights

    def features(self, data: dict[str, Any], rows: Array, track: Array, keys: Array, sources: Array = None) -> Array:
        """`sources` are keys that the epochs of a series share."""
        # Without barriers, XLA draws a row's noise again for each triangle that it is in: five times the work.
        once = (lambda *arrays: arrays) if isinstance(keys, np.ndarray) else barrier
        # TensorFlow compiles anew for each value of a subscript, and not for that of a `take`.
        arrays = {name: ops_of(keys).take(array, track, axis=0) for name, array in data["tracks"].items()}
        clean = Complex(data["real"], data["imag"]).take(rows, axis=0)
        source = None if sources is None else Noise(sources)
        values, present = corrupt(
            clean, arrays, self.instrument, Noise(keys), source=source, phases=not self.family.gain_invariant
        )
        real, imag, present = once(values.real, values.imag, present)
        return self.family.features(Visibilities(Complex(real, imag), present), arrays)

    def batch(self, phase: Phase, data: dict[str, Any], step: dict[str, Array]) -> Batch:
        ops = ops_of(step["key"])
        rows = ops.maximum(step["index"][..., None] + np.arange(1 - phase.window, 1, dtype=np.int32), 0)
        if phase.encoded:
            members, count, width = data["encodings"].shape
            rows = rows + count * np.arange(members, dtype=np.int32)[:, None, None]
            inputs = ops.take(ops.reshape(data["encodings"], (-1, width)), rows, axis=0)
        else:
            keys = scramble(step["key"][..., None] + np.arange(phase.window, dtype=np.uint32))
            sources = scramble(step["key"][..., None] + np.uint32(phase.window)) if phase.window > 1 else None
            inputs = self.features(data, rows, step["track"], keys, sources)
        noise = Noise(scramble(step["key"] + data["member_keys"][:, None]))
        return Batch(inputs, ops.take(data["labels"], step["index"], axis=0), step["weight"], noise, self.targets)

    def arrays(self, chunk: Chunk) -> dict[str, Any]:
        shared = {"labels": self.labels[chunk.frame], "member_keys": keys_of(np.array(self.seeds))}
        return shared | {"real": chunk.values.real, "imag": chunk.values.imag, "tracks": self.tracks}

    def initial_weights(self, chunk: Chunk) -> Weights:
        """Runs each phase on two samples in NumPy, which creates the weights that it needs."""
        weights: Weights = {}
        lanes = (len(self.seeds), 2)
        step = {"index": np.zeros(lanes, np.int32), "key": np.zeros(lanes, np.uint32), "track": chunk.track[0]}
        data = self.arrays(chunk)
        for phase in self.family.phases():
            if phase.encoded:
                features = self.features(data, step["index"], step["track"], step["key"])
                data["encodings"] = self.family.encode(Net(weights), features)
            batch = self.batch(phase, data, step | {"weight": np.ones(lanes, np.float32)})
            phase.loss(Net(weights, noise=batch.noise, seeds=self.seeds), batch)
        return weights
