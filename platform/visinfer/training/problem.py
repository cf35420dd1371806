"""What a pack learns from, and how one step's batch is gathered and corrupted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.arrays.noise import Noise, keys_of, scramble
from visinfer.arrays.ops import Array, ops_of
from visinfer.models.family import Batch, Family, Phase
from visinfer.models.invariants import Anchors
from visinfer.models.layers import Net, Weights
from visinfer.runtime.provenance import seed_of
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track, stack_tracks
from visinfer.simulation.visibilities import Visibilities
from visinfer.tables.chunks import Chunk, Chunks
from visinfer.tables.prior import Prior
from visinfer.tables.targets import Target
from visinfer.training.backend import barrier
from visinfer.training.job import Job


@dataclass(frozen=True)
class Problem:
    """What a pack learns from. `labels` is (frames, targets) in model units, and `roles` (members, frames)."""

    family: Family
    simulator: Simulator
    targets: Sequence[Target]
    tracks: Track
    chunks: Chunks
    labels: np.ndarray
    roles: np.ndarray
    run: np.ndarray
    seeds: Sequence[int]
    prior: Prior | None = None

    @classmethod
    def of(cls, job: Job, anchors: Anchors, chunks: Chunks) -> Self:
        setup, family, roles = job.setup, job.family, job.roles
        coverages = [setup.dataset.recipe.coverage(name) for name in job.coverages]
        return cls(
            family=family,
            simulator=setup.simulator,
            targets=setup.targets,
            tracks=stack_tracks([family.track(coverage, setup.simulator, anchors) for coverage in coverages]),
            chunks=chunks,
            labels=setup.labels,
            roles=roles,
            run=setup.dataset.frames["run"].to_numpy(),
            seeds=[seed_of(job.seed, member) for member in range(len(roles))],
            prior=setup.prior,
        )

    @classmethod
    def made_up(cls, job: Job) -> tuple[Self, Chunk]:
        """With one member, and one frame of noise in place of the tables."""
        problem = cls.of(job, job.anchors(), [])
        values = np.random.default_rng(0).normal(0, 0.2, (2, *problem.tracks["usable"][:1].shape)).astype(np.float32)
        return replace(problem, seeds=problem.seeds[:1]), Chunk(Complex(*values), *np.zeros((3, 1), np.int32))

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
        phases = not self.family.gain_invariant
        values, present = self.simulator.corrupt(clean, arrays, Noise(keys), source, phases=phases)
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

    def example(self, phase: Phase, chunk: Chunk, weights: Weights) -> Batch:
        """A batch of two samples, in NumPy."""
        lanes, data = (len(self.seeds), 2), self.arrays(chunk)
        index, key = np.zeros(lanes, np.int32), np.zeros(lanes, np.uint32) + np.arange(2, dtype=np.uint32)
        step = {"index": index, "key": key, "track": chunk.track[0], "weight": np.ones(lanes, np.float32)}
        if phase.encoded:
            data["encodings"] = self.family.encode(Net(weights), self.features(data, index, step["track"], key))
        return self.batch(phase, data, step)

    def initial_weights(self, chunk: Chunk) -> Weights:
        """Runs each phase on an example, which creates the weights that it needs."""
        weights: Weights = {}
        for phase in self.family.phases():
            batch = self.example(phase, chunk, weights)
            phase.loss(Net(weights, noise=batch.noise, seeds=self.seeds), batch)
        return weights
