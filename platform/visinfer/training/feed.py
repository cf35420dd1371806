"""Getting a problem's chunks to the device."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.arrays.noise import keys_of
from visinfer.arrays.ops import Array
from visinfer.models.family import Phase
from visinfer.models.layers import Net, Weights
from visinfer.tables.chunks import Chunk
from visinfer.training.backend import compile_function, to_device, to_host
from visinfer.training.plans import Plan
from visinfer.training.problem import Problem

_ROWS_PER_PASS = 128


class Feed:
    """A single chunk stays on the device. Of several, each call gets just the rows that it needs."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._encoded: dict[int, tuple[Chunk, dict[str, Any]]] = {}
        self._tracks = to_device(problem.tracks)
        self._features = compile_function(problem.features)
        self._encode = compile_function(lambda weights, features: problem.family.encode(Net(weights), features[None]))

    def __len__(self) -> int:
        return len(self._problem.chunks)

    @cached_property
    def _only(self) -> Chunk:
        return self._problem.chunks[0]()

    @cached_property
    def _resident(self) -> dict[str, Any]:
        return to_device(self._problem.arrays(self._only))

    def chunk(self, number: int, *, encoded: bool = False) -> Chunk:
        if encoded:
            return self._encoded[number][0]
        return self._only if len(self) == 1 else self._problem.chunks[number]()

    def arguments(self, number: int, chunk: Chunk, phase: Phase, plan: Plan) -> tuple[dict[str, Any], Plan]:
        """The data and the plan of one compiled call."""
        if phase.encoded or len(self) == 1:
            return self._encoded[number][1] if phase.encoded else self._resident, plan
        rows = np.maximum(plan["index"][..., None] + np.arange(1 - phase.window, 1), 0).ravel()
        index = np.arange(phase.window - 1, len(rows), phase.window, dtype=np.int32).reshape(plan["index"].shape)
        return self._rows(chunk, rows), plan | {"index": index}

    def _rows(self, chunk: Chunk, rows: np.ndarray) -> dict[str, Any]:
        some = Chunk(chunk.values[rows], chunk.track[rows], chunk.draw[rows], chunk.frame[rows])
        return self._problem.arrays(some) | {"tracks": self._tracks}

    def _passes(self, chunk: Chunk, rows: np.ndarray, *, as_series: bool = False) -> Iterator[tuple[np.ndarray, Array]]:
        """The features of `rows`, a few at a time, each with one fixed draw of the noise."""
        places = np.arange(_ROWS_PER_PASS, dtype=np.int32)
        for track in np.unique(chunk.track[rows]):
            own = rows[chunk.track[rows] == track]
            for start in range(0, len(own), _ROWS_PER_PASS):
                part = own[start : start + _ROWS_PER_PASS]
                padded = np.resize(part, _ROWS_PER_PASS)
                keys = keys_of(chunk.frame[padded], chunk.draw[padded], self._problem.seeds[0])
                series = self._problem.run[chunk.frame[padded]], chunk.draw[padded], self._problem.seeds[0], -1
                sources = keys_of(*series) if as_series else None
                yield part, self._features(self._rows(chunk, padded), places, np.array(track, np.int32), keys, sources)

    def encode(self, weights: Weights) -> None:
        """Put every row through each member's frozen encoder. Encodings are small, so all chunks' are kept."""
        weights = to_device(weights)
        for number in set(range(len(self))) - set(self._encoded):
            chunk = self.chunk(number)
            passes = self._passes(chunk, np.arange(len(chunk.frame)), as_series=self._problem.family.frames > 1)
            parts = [to_host(self._encode(weights, features))[:, : len(rows)] for rows, features in passes]
            arrays = self._problem.arrays(chunk)
            data = {name: arrays[name] for name in ("labels", "member_keys")} | {"encodings": np.concatenate(parts, 1)}
            self._encoded[number] = Chunk(Complex(None, None), chunk.track, chunk.draw, chunk.frame), to_device(data)

    def sample_inputs(self, *, encoded: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Frame numbers, and the inputs, (lanes, rows, ...), of at least one draw of each."""
        for number in range(len(self)):
            chunk = self.chunk(number, encoded=encoded)
            if encoded:
                yield chunk.frame, to_host(self._encoded[number][1]["encodings"])
                continue
            passes = list(self._passes(chunk, np.flatnonzero(chunk.draw == chunk.draw.min())))
            features = np.concatenate([to_host(features)[: len(rows)] for rows, features in passes])
            yield chunk.frame[np.concatenate([rows for rows, _ in passes])], features[None]
