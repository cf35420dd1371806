"""Chunks from Ray Data, read once into the object store for every training to share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import ray

from visinfer.cluster.numbered import map_numbers, on_driver
from visinfer.simulation.simulator import Simulator
from visinfer.tables.chunks import Chunk, Chunks
from visinfer.tables.dataset import Dataset, Piece
from visinfer.tables.setup import Setup
from visinfer.training.job import Job

# The coverages of a pack, its Stokes set, and whether its geometry is drawn.
_Table = tuple[tuple[str, ...], str, bool]


def _table(coverages: Sequence[str], simulator: Simulator) -> _Table:
    return tuple(coverages), simulator.stokes, simulator.varies_geometry


@dataclass(frozen=True)
class Blocks:
    """References to one dataset's Arrow blocks, by table, then chunk, then coverage."""

    dataset: Dataset
    references: dict[_Table, list[list[Any]]] = field(default_factory=dict)

    def __call__(self, coverages: Sequence[str], simulator: Simulator) -> Chunks | None:
        chunks = self.references.get(_table(coverages, simulator))
        return [partial(self._load, chunk, len(simulator.stokes)) for chunk in chunks] if chunks else None

    def _load(self, references: list[Any], planes: int) -> Chunk:
        return self.dataset.to_chunk(ray.get(references), planes)


class Feed:
    """The blocks exist before any trial starts, since trials that hold every CPU would starve a lazy read.

    They stay on the driver's node: a worker that held them could not be released, and would lose them if pre-empted.
    Ray spills to disk what does not fit in memory, and a trial holds one chunk at a time.
    """

    def __init__(self, chunk_mb: float) -> None:
        self._chunk_mb, self._blocks = chunk_mb, dict[str, Blocks]()

    def provide(self, jobs: Sequence[Job]) -> list[Job]:
        """The same jobs, with their tables in the object store."""
        layout: dict[tuple[str, _Table], list[list[Piece]]] = {}
        for job in jobs:
            dataset, table = job.setup.dataset, _table(job.coverages, job.setup.simulator)
            if table not in self._blocks.setdefault(dataset.fingerprint, Blocks(dataset)).references:
                layout[dataset.fingerprint, table] = dataset.pieces(job.coverages, job.setup.simulator, self._chunk_mb)
        if pieces := [piece for chunks in layout.values() for chunk in chunks for piece in chunk]:
            tables = map_numbers(lambda number: pieces[number].read(), len(pieces), on_driver(len(pieces)))
            tables.context.execution_options.preserve_order = True
            references = iter(tables.materialize().to_arrow_refs())
            for (name, table), chunks in layout.items():
                self._blocks[name].references[table] = [[next(references) for _ in chunk] for chunk in chunks]
        return [replace(job, setup=self.fed(job.setup)) for job in jobs]

    def fed(self, setup: Setup) -> Setup:
        """It takes from the object store whatever is there, and else reads the shards."""
        blocks = self._blocks.setdefault(setup.dataset.fingerprint, Blocks(setup.dataset))
        return replace(setup, source=blocks, chunk_mb=self._chunk_mb)
