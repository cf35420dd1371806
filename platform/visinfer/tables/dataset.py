"""A finished dataset: its description, its frames, and its shards as chunks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from visinfer.arrays.complex import Complex
from visinfer.errors import VisinferError, reading
from visinfer.io.location import Location, Pathlike
from visinfer.io.settings import unknown
from visinfer.library.frames import label_columns, with_copies_merged
from visinfer.runtime.provenance import fingerprint, seed_of
from visinfer.runtime.request import CHUNK_MB
from visinfer.simulation.sampling import FIXED_DRAW
from visinfer.simulation.simulator import Simulator
from visinfer.tables.chunks import Chunk, Chunks
from visinfer.tables.description import Description
from visinfer.tables.layout import DESCRIPTION, FORMAT_VERSION, FRAMES, is_part, shard_name
from visinfer.tables.recipe import Recipe

_DRAWS_IN_ALL = 16
COLUMNS = ["frame", "draw", "real", "imag"]


class Piece(NamedTuple):
    """One coverage's share of a chunk: some draws of some frames, and the shards that hold them."""

    shards: list[Location]
    frames: np.ndarray
    draws: list[int]

    def read(self) -> pa.Table:
        paths, filters = (
            [shard.path for shard in self.shards],
            [("draw", "in", self.draws), ("frame", "in", self.frames)],
        )
        return pq.read_table(paths, filesystem=self.shards[0].filesystem, columns=COLUMNS, filters=filters)


def is_description(file: Location) -> bool:
    """Whether `observe` wrote it, and not another program that uses the name."""
    try:
        return {"format_version", "recipe", "blocks"} <= set(json.loads(file.read()))
    except (VisinferError, ValueError, TypeError):
        return False


@dataclass(frozen=True)
class Dataset:
    location: Location
    recipe: Recipe
    frames: pd.DataFrame
    description: Description
    # What version 0.1.0 took for its fingerprint, and its models have recorded.
    format_1_fingerprint: str | None = None

    @classmethod
    def open(cls, where: Pathlike) -> Self:
        location = Location.of(where)
        with reading(where, "a dataset"):
            files = location.files() if location.is_folder() else {}
            if DESCRIPTION not in files:
                if any(map(is_part, files)):
                    raise VisinferError("is unfinished; run the same `visinfer observe` again to complete it")
                raise VisinferError(
                    "is not a dataset; `visinfer observe` makes one" if location.exists() else "no such dataset"
                )
            stored = json.loads((location / DESCRIPTION).read())
            if stored["format_version"] > FORMAT_VERSION:
                raise VisinferError(f"has format version {stored['format_version']}; upgrade visinfer to read it")
            description = Description.from_json(stored)
            for name, size in description.sizes.items():
                if name not in files or files[name].size != size:
                    raise VisinferError(f"its file {name} is missing or truncated")
            frames = pq.read_table((location / FRAMES).path, filesystem=location.filesystem).to_pandas()
            dataset = cls(location, Recipe.from_json(stored["recipe"]), frames, description)
            if description.format_version > 1:
                return dataset
            merged = with_copies_merged(frames, frames["pixels_sha256"])
            return replace(dataset, frames=merged, format_1_fingerprint=fingerprint(*dataset._identity))

    @cached_property
    def frames_fingerprint(self) -> str:
        """Equal for datasets of the same frames, in the same order, with the same labels."""
        columns = ["pixels_sha256", "run", *label_columns(self.frames)]
        return fingerprint(self.frames[columns].to_json(orient="values"))

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.frames_fingerprint, self.frames["frame"].tolist(), self.recipe.fingerprint

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a visibility or a label."""
        return fingerprint(*self._identity, self.description.content)

    def is_known_as(self, recorded: str) -> bool:
        """Whether a model that recorded this fingerprint was trained on this dataset."""
        return recorded in (self.fingerprint, self.format_1_fingerprint)

    def coverage_name(self, given: str | None) -> str:
        """The coverage that `given` names or is the only one to be part of; by default, the one with most rows."""
        names = [coverage.name for coverage in self.recipe.coverages]
        if given is None:
            return max(self.recipe.coverages, key=len).name
        matches = [name for name in names if name == Location.of(given).stem or name == given]
        matches = matches or [name for name in names if given.casefold() in name.casefold()]
        if len(matches) != 1:
            raise VisinferError(
                f"{given!r} matches {', '.join(matches)}" if matches else unknown("coverage", given, names)
            )
        return matches[0]

    def draws(self, coverage: str, simulator: Simulator) -> list[int]:
        """Those of the drawn angles and sizes, or the one of the paper's fixed geometry."""
        return [draw for draw in self.recipe.draws_of(coverage) if (draw != FIXED_DRAW) == simulator.varies_geometry]

    def pieces(self, coverages: Sequence[str], simulator: Simulator, chunk_mb: float = CHUNK_MB) -> list[list[Piece]]:
        """By chunk and coverage. A chunk has whole series, a mixture of the simulations, and about `chunk_mb`."""
        rows = max(len(self.recipe.coverage(name)) for name in coverages)
        # Many coverages together have plenty of draws, so each gives only a few of its own.
        share = len(self.recipe.coverages) if len(coverages) > 1 else 1
        draws = {name: self.draws(name, simulator) for name in coverages}
        for number, (name, own) in enumerate(draws.items()):
            count = -(-_DRAWS_IN_ALL // share) if share > 1 else len(own)
            draws[name] = np.roll(own, -number * count)[:count].tolist()
        size = len(self.frames) * sum(map(len, draws.values())) * len(self.recipe.stokes) * rows * 8
        count = int(np.ceil(size / (chunk_mb * 2**20)))
        series = self.frames.drop_duplicates("series").set_index("series")["simulation"]
        order = sorted(series.index, key=lambda name: (series[name], seed_of(name)))
        chunk = self.frames["series"].map({name: index % count for index, name in enumerate(order)})
        pieces = []
        for _, frames in self.frames.groupby(chunk):
            blocks, ids = sorted(set(frames["file"].map(self.description.blocks))), frames["frame"].to_numpy()
            shards = {name: [self.location / shard_name(name, block) for block in blocks] for name in coverages}
            pieces.append([Piece(shards[name], ids, draws[name]) for name in coverages])
        return pieces

    def chunks(self, coverages: Sequence[str], simulator: Simulator, chunk_mb: float = CHUNK_MB) -> Chunks:
        """Loaders that read the shards directly, without Ray."""

        def load(pieces: list[Piece]) -> Chunk:
            return self.to_chunk([piece.read() for piece in pieces], len(simulator.stokes))

        return [partial(load, pieces) for pieces in self.pieces(coverages, simulator, chunk_mb)]

    def to_chunk(self, tables: Sequence[pa.Table], planes: int) -> Chunk:
        """One table for each track, with rows in any order."""
        track = np.repeat(np.arange(len(tables), dtype=np.int32), [len(table) for table in tables])
        ids, draw = (np.concatenate([table[name].to_numpy() for table in tables]) for name in COLUMNS[:2])
        frame = pd.Index(self.frames["frame"]).get_indexer(ids)
        order = np.lexsort((frame, draw, track))
        place = np.argsort(order)
        rows = max(len(table["real"][0][0]) for table in tables)
        values = np.zeros((2, len(order), planes, rows), np.float32)
        start = 0
        for batch in (batch for table in tables for batch in table.to_batches() if len(batch)):
            for target, name in zip(values, COLUMNS[2:], strict=True):
                stored = batch[name].flatten().flatten().to_numpy().reshape(len(batch), len(self.recipe.stokes), -1)
                target[place[start : start + len(batch)], :, : stored.shape[-1]] = stored[:, :planes]
            start += len(batch)
        return Chunk(Complex(*values), track[order], draw[order], frame[order])
