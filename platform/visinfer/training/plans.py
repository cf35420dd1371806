"""Which samples each step of an epoch sees. Drawn on the host, so that the device runs many steps per call."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from visinfer.tables.chunks import Chunk

# Arrays over steps: `track` and `rate`; `index` and `key`, (steps, lanes, batch); `weight`, (steps, members, batch).
Plan = dict[str, np.ndarray]


@dataclass(frozen=True)
class Sampler:
    """Samples of one chunk. An epoch has as many as the chunk has frames, from any of their draws and tracks.

    `chances` holds each row's weight under the prior, and is None where they are all alike.
    """

    pools: list[list[np.ndarray]]
    allowed: np.ndarray
    batch_size: int
    steps: int
    chances: np.ndarray | None

    @classmethod
    def of(cls, chunk: Chunk, allowed: np.ndarray, weights: np.ndarray, batch_size: int, *, shared: bool) -> "Sampler":
        """`allowed` is (members, frames), and `weights` (frames,). With `shared`, one lane serves all members."""
        lanes = np.max(allowed, axis=0, keepdims=True) if shared else allowed
        tracks = range(int(chunk.track.max()) + 1)
        pools = [[np.flatnonzero(lane[chunk.frame] & (chunk.track == track)) for track in tracks] for lane in lanes]
        frames = float((lanes * weights)[:, np.unique(chunk.frame)].sum(axis=1).max())
        chances = None if np.allclose(weights[weights > 0], 1) else weights[chunk.frame]
        return cls(pools, allowed[:, chunk.frame], batch_size, math.ceil(frames / batch_size - 1e-6), chances)

    def plan(self, seeds: Sequence[Sequence[int]]) -> Plan:
        """One epoch. A lane's samples and noise depend on its own seed alone."""
        tracks = len(self.pools[0])
        track = np.resize(np.random.default_rng(seeds[0][1:]).permutation(tracks), self.steps)
        shape = (self.steps, len(self.pools), self.batch_size)
        index, key = np.zeros(shape, np.int32), np.zeros(shape, np.uint32)
        for lane, pools in enumerate(self.pools):
            rng = np.random.default_rng(seeds[lane])
            key[:, lane] = rng.integers(2**32, size=(self.steps, self.batch_size), dtype=np.uint32)
            for number, pool in enumerate(pools):
                if len(pool) and (count := int((track == number).sum()) * self.batch_size):
                    if self.chances is None:
                        chosen = rng.choice(pool, min(count, len(pool)), replace=False)
                    else:
                        chosen = rng.choice(pool, count, p=self.chances[pool] / self.chances[pool].sum())
                    index[track == number, lane] = np.resize(chosen, count).reshape(-1, self.batch_size)
        weight = self.allowed[np.arange(len(self.allowed))[:, None], index]
        return {"track": track.astype(np.int32), "index": index, "key": key, "weight": weight.astype(np.float32)}


def calls(plan: Plan, size: int) -> Iterator[Plan]:
    """The plan in pieces of one shape, so that it compiles once. `steps` says how much of a piece is in use."""
    total = len(plan["track"])
    for start in range(0, total, size):
        steps = np.minimum(np.arange(start, start + size), total - 1)
        yield {name: array[steps] for name, array in plan.items()} | {
            "steps": np.array(min(size, total - start), np.int32)
        }
