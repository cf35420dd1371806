"""Assembling a dataset block by block, so that no finished work is lost and nothing half-written is read."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.discovery import Entry, Library
from visinfer.library.fields import Field, common_field, describe_cut
from visinfer.library.files import fault_list, open_entry
from visinfer.library.frames import frame_table
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.tables.dataset import Dataset, is_description
from visinfer.tables.description import Description
from visinfer.tables.layout import (
    DESCRIPTION,
    FORMAT_VERSION,
    FRAMES,
    RECEIPTS,
    STAGING,
    is_part,
    is_receipt,
    receipt_name,
    shard_name,
)
from visinfer.tables.recipe import Recipe
from visinfer.tables.shards import observe_block, rename_simulations

_FRAMES_PER_BLOCK = 800
_MIN_BLOCKS = 4
Receipt = dict[str, Any]


@dataclass(frozen=True)
class Block:
    """Work for one task. Its receipt, written last, says that its shards are whole."""

    name: str
    entries: list[Entry]
    field: Field | None = None

    def observe(self, recipe: Recipe, out: Location) -> int:
        try:
            with threadpool_limits(1):  # the rounding of a matrix product depends on its threads
                receipt = observe_block(self.entries, recipe, out / STAGING, self.name, self.field)
            receipt |= {"recipe": recipe.fingerprint, "format_version": FORMAT_VERSION}
            (out / STAGING / receipt_name(self.name)).write(json.dumps(receipt).encode())
        except OSError:
            for coverage in recipe.all_coverages:
                (out / STAGING / shard_name(coverage.name, self.name)).delete()
            raise
        return len(self.entries)


class Builder:
    def __init__(self, library: Library, recipe: Recipe, out: Location, *, overwrite: bool, update: bool) -> None:
        self._library, self._recipe, self._out = library, recipe, out
        files = out.files() if out.is_folder() else {}
        is_dataset = DESCRIPTION in files and is_description(out / DESCRIPTION)
        is_unfinished = DESCRIPTION not in files and (all(map(is_part, files)) or any(map(is_receipt, files)))
        if not (is_dataset or is_unfinished) or (out.exists() and not out.is_folder()):
            raise VisinferError(f"{out}: exists and is not a dataset; choose another --out")
        if is_dataset and not (overwrite or update):
            raise VisinferError(f"{out}: is a dataset already; pass --update to add new files, or --overwrite")
        if is_dataset and not overwrite:
            self._check_update(Dataset.open(out))
        self._folders = [out / STAGING] if overwrite else [out, out / STAGING]

    def _check_update(self, old: Dataset) -> None:
        if old.recipe.fingerprint != self._recipe.fingerprint:
            raise VisinferError(f"{self._out}: was made with other coverages or settings, so --update cannot add to it")
        if lost := set(old.description.blocks) - {entry.name for entry in self._library.entries}:
            raise VisinferError(
                f"{self._out}: holds {min(lost)}, which the library lacks; --update would drop it, as --overwrite does"
            )

    @cached_property
    def _current(self) -> list[Receipt]:
        """The receipts whose files and settings are still as they were."""
        stamps, found = {(entry.name, entry.stamp) for entry in self._library.entries}, []
        for folder in self._folders:
            for name in sorted(name for name in (folder / RECEIPTS).files() if is_receipt(f"{RECEIPTS}/{name}")):
                receipt = json.loads((folder / RECEIPTS / name).read())
                settings = receipt["recipe"], receipt.get("format_version")
                if settings == (self._recipe.fingerprint, FORMAT_VERSION) and _stamps(receipt["records"]) <= stamps:
                    found.append(receipt | {"staged": folder != self._out})
        return found

    def _reread(self) -> None:
        vars(self).pop("_current", None)

    def _field(self) -> Field | None:
        return common_field([record for receipt in self._current for record in receipt["records"]])

    def _receipts(self) -> dict[str, Receipt]:
        """The finished blocks that are cut to the common field, with no file in two of them."""
        field, receipts, taken = self._field(), {}, set[tuple[str, str]]()

        def is_cut(record: dict[str, Any]) -> bool:
            needed = field and field.cuts(Field.of(record["fov_uas"], record["labels"]))
            return bool(record["field"] == (list(field) if field and needed else None))

        for receipt in self._current:
            if all(map(is_cut, receipt["records"])) and taken.isdisjoint(_stamps(receipt["records"])):
                receipts[receipt["block"]] = receipt
                taken |= _stamps(receipt["records"])
        return receipts

    def blocks(self) -> list[Block]:
        """The work that remains. It depends on the library, and not on the number of workers."""
        done = {record["file"] for receipt in self._receipts().values() for record in receipt["records"]}
        todo = [entry for entry in self._library.entries if entry.name not in done]
        size = max(1, min(_FRAMES_PER_BLOCK // _frames_per_file(todo), -(-len(todo) // _MIN_BLOCKS)))
        groups = [todo[start : start + size] for start in range(0, len(todo), size)]
        settings, field = (self._recipe.fingerprint, FORMAT_VERSION), self._field()
        names = [fingerprint(settings, field, [(e.name, e.labels, e.stamp) for e in group]) for group in groups]
        return [Block(name, group, field) for name, group in zip(names, groups, strict=True)]

    def observe(self, run: Callable[[list[Block]], object]) -> int:
        """`run` observes blocks. Files that cover more than the others go again, cut. Returns the files read."""
        observed: set[str] = set()
        while blocks := self.blocks():
            run(blocks)
            observed |= {entry.name for block in blocks for entry in block.entries}
            self._reread()
            if self._field() == blocks[0].field:
                break
        return len(observed)

    def finish(self, provenance: dict[str, Any], *, skip_bad: bool) -> Dataset:
        self._reread()
        receipts, out = self._receipts(), self._out
        records = [record for receipt in receipts.values() for record in receipt["records"]]
        faults = self._faults(records, skip_bad=skip_bad)
        frames, field = frame_table(records), self._field()
        cut = describe_cut(field, records) if field else None
        names = dict(zip(frames["file"], frames["simulation"], strict=True))

        receipts = {block: receipt for block, receipt in receipts.items() if receipt["records"]}
        (out / DESCRIPTION).delete()
        kept = {name for receipt in receipts.values() for name in self._put_in_place(receipt, frames)}
        self._remove(name for name in out.files() if is_part(name) and name not in kept)

        table = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pandas(frames), table)
        (out / FRAMES).write(memoryview(table.getvalue()))
        kept = {name for name in kept if name.endswith(".parquet")} | {FRAMES}
        description = Description(
            format_version=FORMAT_VERSION,
            library=self._library.name,
            limits=self._library.limits_of(frames["pixels_sha256"]),
            skipped=faults,
            provenance=provenance | stamp(),
            blocks={record["file"]: block for block in receipts for record in receipts[block]["records"]},
            sizes={name: info.size for name, info in out.files().items() if name in kept},
            content=fingerprint(sorted((record["file"], record["content"]) for record in records)),
            field=cut,
            merged={each["simulation"]: own for each in records if (own := names[each["file"]]) != each["simulation"]},
        )
        (out / DESCRIPTION).write(json.dumps(vars(description) | {"recipe": self._recipe.to_json()}).encode())
        return Dataset.open(out)

    def _faults(self, records: list[dict[str, Any]], *, skip_bad: bool) -> list[str]:
        """Why each file without a record cannot be used. Raises, unless they may be skipped."""
        missing = {(entry.name, entry.stamp) for entry in self._library.entries} - _stamps(records)
        noted = [each for receipt in self._current for each in receipt["faults"] if _stamps([each]) <= missing]
        if unread := missing - _stamps(noted):
            raise VisinferError(f"{self._out}: {min(unread)[0]} has not been observed; run the same command again")
        faults = sorted({fault["message"] for fault in noted})
        if faults and not (skip_bad and records):
            remedy = (
                "Finished work is kept: mend them and run again, or pass --skip-bad" if records else "No file is usable"
            )
            count = f"{len(missing):,} of {len(self._library.entries):,}"
            raise VisinferError(f"{self._library.name}: {count} files cannot be used. {remedy}.{fault_list(faults)}")
        return faults

    def _put_in_place(self, receipt: Receipt, frames: pd.DataFrame) -> list[str]:
        """Returns the block's files. Only the whole library shows which simulations are one, so names may change."""
        out, block = self._out, receipt["block"]
        shards = [shard_name(coverage.name, block) for coverage in self._recipe.all_coverages]
        for name in [*shards, receipt_name(block)] if receipt["staged"] else ():
            if (out / STAGING / name).exists():
                (out / STAGING / name).move(out / name)
        own = frames[frames["file"].isin([record["file"] for record in receipt["records"]])]
        merged = dict(zip(own["file"], own["simulation"], strict=True))
        if merged != (receipt.get("merged") or {record["file"]: record["simulation"] for record in receipt["records"]}):
            for name in shards:
                rename_simulations(out / name, own.set_index("frame")["simulation"])
            (out / receipt_name(block)).write(json.dumps(receipt | {"merged": merged}).encode())
        return [*shards, receipt_name(block)]

    def _remove(self, names: Iterable[str]) -> None:
        """A user's own files in the folder stay, and so do the folders that hold them."""
        files = [self._out / name for name in names]
        for file in files:
            file.delete()
        for folder in [*({file.parent for file in files} - {self._out}), self._out / STAGING]:
            if not folder.files():
                folder.delete()


def _stamps(records: Iterable[dict[str, Any]]) -> set[tuple[str, str]]:
    return {(record["file"], record["stamp"]) for record in records}


def _frames_per_file(entries: list[Entry]) -> int:
    for entry in entries[:10]:
        try:
            with open_entry(entry) as file:
                return file.images.count
        except VisinferError:
            continue  # its block reports it
    return 1
