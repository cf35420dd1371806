"""A pack to train, and where its checkpoint and result are."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from visinfer.io.arrays import read_document, write_document
from visinfer.io.location import Location
from visinfer.models.family import Family
from visinfer.models.invariants import Anchors
from visinfer.models.pack import Pack
from visinfer.runtime.provenance import VERSION, fingerprint
from visinfer.tables.setup import Setup


@dataclass(frozen=True)
class Job:
    """Its files are named by all that decides the result, so no other settings can find them."""

    setup: Setup
    family: Family
    coverage: str
    seed: int
    work: Location

    def _key(self, settings: object) -> str:
        setup, definition = self.setup, self.family.definition
        protocol = setup.protocol.model_dump(exclude={"history"})
        targets, code = [target.model_dump() for target in setup.targets], definition and definition.model_dump()
        return fingerprint(
            VERSION, setup.dataset.fingerprint, protocol, targets, self.coverages, self.seed, code, settings
        )

    @property
    def coverages(self) -> tuple[str, ...]:
        """What it trains on, in order to serve `coverage`."""
        if not self.family.any_coverage:
            return (self.coverage,)
        dataset = self.setup.dataset
        return tuple(
            each.name for each in dataset.recipe.all_coverages if dataset.draws(each.name, self.setup.simulator)
        )

    def anchors(self) -> Anchors:
        return self.family.anchors(list(map(self.setup.dataset.recipe.coverage, self.coverages)), self.setup.simulator)

    @property
    def roles(self) -> np.ndarray:
        folds, stops_early = self.setup.folds, any(phase.patience for phase in self.family.phases())
        return folds.with_validation(self.setup.dataset.frames) if stops_early else folds.roles

    @property
    def checkpoint(self) -> Location:
        return self.work / "checkpoints" / f"{self._key(self.family.config)}.npz"

    @property
    def result(self) -> Location:
        return self.work / "packs" / self.checkpoint.name

    @property
    def shared(self) -> Location | None:
        """The weights of a first phase that other jobs may have too, as the paper's pipelines share an autoencoder."""
        first = self.family.phases()[0]
        return self.work / "shared" / f"{self._key([first.name, first.shared_by])}.npz" if first.shared_by else None

    def adopt(self, packs: list[Pack]) -> None:
        """Take as the result one of these packs, all of this setup, if it is what the job would train."""
        for pack in packs:
            if (pack.family.config, pack.seed, pack.coverages) == (self.family.config, self.seed, self.coverages):
                write_document(self.result, pack.to_document())

    def pack(self) -> Pack:
        """The job's own code has made it, so that is what it runs."""
        document, definition = read_document(self.result), self.family.definition
        is_own_code = definition is not None and document.get("definition") == json.loads(definition.model_dump_json())
        return Pack.from_document(document, trust_code=is_own_code and bool(definition and definition.trusted))


def devices_of(jobs: Iterable[Job]) -> str:
    """What trained them. A pack that was adopted has been trained elsewhere, and does not count."""
    return ", ".join(sorted({read_document(job.result).get("device", "") for job in jobs} - {""}))


def unfinished(jobs: Iterable[Job]) -> list[Job]:
    """Those that have no result yet, once each."""
    return list({job.result: job for job in jobs if not job.result.exists()}.values())
