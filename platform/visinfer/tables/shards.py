"""Observing a block of a library's files into one Parquet shard for each coverage."""

import json
from collections import defaultdict
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.discovery import Entry
from visinfer.library.fields import Field
from visinfer.library.files import LibraryFile, open_entry
from visinfer.library.frames import frame_ids
from visinfer.library.labels import Labels, series_of, simulation_of
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.simulation.sampling import FIXED_DRAW, Geometry, sample
from visinfer.tables.layout import FORMAT_VERSION, shard_name
from visinfer.tables.recipe import Recipe
from visinfer.vlbi.transform import Transform

_FRAMES_PER_WRITE = 256
_LABELS = ("spin", "r_high", "inclination_deg")
_SCHEMA = pa.schema(
    [("frame", pa.int64()), ("simulation", pa.string()), ("series", pa.string())]
    + [(name, pa.float64()) for name in (*_LABELS, "position_angle_deg", "theta_g_uas")]
    + [("draw", pa.int32())]
    + [(name, pa.list_(pa.list_(pa.field("element", pa.float32(), nullable=False)))) for name in ("real", "imag")]
)
_SMALL = _SCHEMA.names[:-2]
_OPTIONS = {"compression": "none", "use_dictionary": _SMALL, "write_statistics": _SMALL, "write_batch_size": 2**16}


class _Frames(NamedTuple):
    """Frames of one file, reduced to equivalent point sources."""

    ids: np.ndarray
    points: np.ndarray
    labels: Labels


# Frames that are sampled together: of one series, on one grid, with the same draws.
_Pending = dict[tuple[str, Transform, tuple[Geometry, ...]], list[_Frames]]


def observe_block(
    entries: list[Entry], recipe: Recipe, folder: Location, block: str, field: Field | None
) -> dict[str, Any]:
    """Writes the shards, and returns the record of each file or its fault. A faulty file leaves no row.

    Files that cover more than `field` are cut to it.
    """
    records, faults = [], []
    pending: _Pending = defaultdict(list)
    geometries: dict[tuple[Any, ...], tuple[Geometry, ...]] = {}
    with ExitStack() as stack:
        writer = _Writer(recipe, folder, block, stack)
        for entry in entries:
            try:
                with open_entry(entry, recipe.stokes, recipe.solution) as file:
                    if not simulation_of(file.labels):
                        raise VisinferError("has no spin or simulation label; give a manifest.csv or a --pattern")
                    key = series_of(file.labels), *map(file.labels.get, ("theta_g_uas", "rotcam_deg", "jet_angle_deg"))
                    if key not in geometries:
                        geometries[key] = tuple(recipe.sampling.geometries(file.labels))
                    transform = recipe.sampling.transform(file)
                    cut = _cut(file, field)
                    mask = cut.mask(file.images.grid, float(file.labels["theta_g_uas"])) if cut else None
                    points, flux_jy = _reduced(file, transform, mask)
                    content = fingerprint(file.content(), geometries[key], cut)
                    records.append(
                        file.record() | {"field": cut, "flux_kept": flux_jy / sum(file.flux_jy), "content": content}
                    )
            except VisinferError as error:
                faults.append({"file": entry.name, "stamp": entry.stamp, "message": str(error)})
                continue
            group = pending[series_of(file.labels), transform, geometries[key]]
            group.append(_Frames(frame_ids(entry.name, np.arange(len(points))), points, file.labels))
            if sum(len(frames.ids) for each in pending.values() for frames in each) >= _FRAMES_PER_WRITE:
                writer.write(pending)
        writer.write(pending)
    return {"block": block, "records": records, "faults": faults}


def _reduced(file: LibraryFile, transform: Transform, mask: np.ndarray | None) -> tuple[np.ndarray, float]:
    """Every frame's points, and their flux in all."""
    parts, flux_jy = [], 0.0
    for pixels in file.batches():
        if mask is not None:
            pixels = pixels * mask
            flux_jy += float(pixels[:, 0].sum())
        parts.append(transform.reduce(pixels))
    return np.concatenate(parts), sum(file.flux_jy) if mask is None else flux_jy


def _cut(file: LibraryFile, field: Field | None) -> Field | None:
    return field if field and field.cuts(Field.of(file.fov_uas, file.labels)) else None


def rename_simulations(shard: Location, names: pd.Series) -> None:
    """`names` is by frame."""
    source, buffer = pq.ParquetFile(pa.BufferReader(shard.read())), pa.BufferOutputStream()
    with pq.ParquetWriter(buffer, source.schema_arrow, **_OPTIONS) as writer:
        for group in map(source.read_row_group, range(source.num_row_groups)):
            column = pa.array(names[group["frame"].to_numpy()].tolist(), pa.string())
            writer.write_table(group.set_column(_SCHEMA.get_field_index("simulation"), "simulation", column))
    shard.write(memoryview(buffer.getvalue()))


class _Writer:
    def __init__(self, recipe: Recipe, folder: Location, block: str, stack: ExitStack) -> None:
        self._recipe, self._folder, self._block, self._stack = recipe, folder, block, stack
        self._writers: dict[str, pq.ParquetWriter] = {}

    def _writer(self, coverage: str) -> pq.ParquetWriter:
        if coverage not in self._writers:
            recipe, shard = self._recipe, self._folder / shard_name(coverage, self._block)
            about = {"format_version": FORMAT_VERSION, "coverage": coverage, "stokes": recipe.stokes}
            about |= {"seed": recipe.seed, "draws": recipe.draws, "source": recipe.source.model_dump()} | stamp()
            del about["created"]  # so that the same seed gives the same bytes
            shard.parent.make_folder()
            schema = _SCHEMA.with_metadata({"visinfer": json.dumps(about)})
            writer = pq.ParquetWriter(shard.path, schema, filesystem=shard.filesystem, **_OPTIONS)
            self._writers[coverage] = self._stack.enter_context(writer)
        return self._writers[coverage]

    def write(self, pending: _Pending) -> None:
        """Empties `pending`. The fixed draw gets its own row groups, so that a reader can skip the others."""
        tables: dict[tuple[str, bool], list[pa.Table]] = defaultdict(list)
        for (_, transform, geometries), group in pending.items():
            points, columns = np.concatenate([frames.points for frames in group]), _frame_columns(group)
            for draw, geometry in enumerate(geometries):
                coverages = [each for each in self._recipe.all_coverages if draw in self._recipe.draws_of(each.name)]
                drawn = [np.full(len(points), value) for value in (*geometry[:2], np.int32(draw))]
                for coverage, part in zip(coverages, sample(transform, points, geometry, coverages), strict=True):
                    table = pa.Table.from_arrays([*columns, *drawn, _nest(part.real), _nest(part.imag)], schema=_SCHEMA)
                    tables[coverage.name, draw == FIXED_DRAW].append(table)
        for (name, _), parts in tables.items():
            self._writer(name).write_table(pa.concat_tables(parts))
        pending.clear()


def _frame_columns(group: list[_Frames]) -> list[pa.Array]:
    labels = [frames.labels for frames in group for _ in frames.ids]
    texts = [pa.repeat(text, len(labels)) for text in (simulation_of(labels[0]), series_of(labels[0]))]
    numbers = [pa.array([each.get(name) for each in labels], pa.float64()) for name in _LABELS]
    return [pa.array(np.concatenate([frames.ids for frames in group])), *texts, *numbers]


def _nest(values: np.ndarray) -> pa.Array:
    frames, planes, rows = values.shape
    kind = _SCHEMA.field("real").type
    inner = pa.ListArray.from_arrays(
        np.arange(frames * planes + 1, dtype=np.int32) * rows, values.ravel(), kind.value_type
    )
    return pa.ListArray.from_arrays(np.arange(frames + 1, dtype=np.int32) * planes, inner, kind)
