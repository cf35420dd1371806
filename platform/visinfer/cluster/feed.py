"""Chunks from Ray Data, read once into the object store for every trial to share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ray

from visinfer.analysis.study import Study
from visinfer.cluster.numbered import map_numbers, on_driver
from visinfer.models.chunks import Chunk, Chunks
from visinfer.models.tracks import Instrument
from visinfer.tables.dataset import CHUNK_MB, Dataset


@dataclass(frozen=True)
class Blocks:
    """References to Arrow blocks, by a pack's coverages, then chunk, then coverage."""

    dataset: Dataset
    references: dict[tuple[str, ...], list[list[Any]]]

    def __call__(self, coverages: Sequence[str], instrument: Instrument) -> Chunks:
        return [partial(self._load, chunk, len(instrument.stokes)) for chunk in self.references[tuple(coverages)]]

    def _load(self, references: list[Any], planes: int) -> Chunk:
        return self.dataset.to_chunk(ray.get(references), planes)


def fed_by_ray(study: Study, wanted: set[tuple[str, ...]], chunk_mb: float = CHUNK_MB) -> Study:
    """The blocks exist before any trial starts, since trials that hold every CPU would starve a lazy read.

    They stay on the driver's node: a worker that held them could not be released, and would lose them if pre-empted.
    Ray spills to disk what does not fit in memory, and a trial holds one chunk at a time.
    """
    layout = {key: study.dataset.pieces(key, study.instrument, chunk_mb) for key in sorted(wanted)}
    pieces = [piece for chunks in layout.values() for chunk in chunks for piece in chunk]
    tables = map_numbers(lambda number: pieces[number].read(), len(pieces), on_driver(len(pieces)))
    tables.context.execution_options.preserve_order = True
    references = iter(tables.materialize().to_arrow_refs())
    placed = {key: [[next(references) for _ in chunk] for chunk in chunks] for key, chunks in layout.items()}
    return replace(study, source=Blocks(study.dataset, placed))
