"""A complete model: everything that inference needs, in one file without pickle."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from visinfer.analysis.calibration import MIN_SIMULATIONS, Calibration, stretch
from visinfer.analysis.metadata import Metadata
from visinfer.analysis.migration import from_format_1
from visinfer.analysis.mixture import mix
from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS, Predictor
from visinfer.analysis.scores import MIN_R2
from visinfer.analysis.verdict import Reference
from visinfer.errors import VisinferError, reading
from visinfer.io.arrays import read_document, write_document
from visinfer.io.location import Location
from visinfer.models.family import Family
from visinfer.models.pack import Pack
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.source import Source
from visinfer.tables.folds import Folds
from visinfer.tables.protocol import Protocol
from visinfer.tables.samples import Samples
from visinfer.tables.targets import Target
from visinfer.vlbi.closure import triangles
from visinfer.vlbi.coverage import Coverage

FORMAT_VERSION = 2
_QUANTILES_PER_PASS = 2_000_000
# The one key of `calibrations` and `references` in a model for any coverage.
ANY = "any"


@dataclass(frozen=True)
class Model:
    """`calibrations` and `references` are by coverage. `frame_hashes` holds each simulation's frames, so that it is
    known again under another name."""

    packs: list[Pack]
    protocol: Protocol
    source: Source
    targets: list[Target]
    coverages: dict[str, Coverage]
    frame_hashes: dict[str, np.ndarray]
    metadata: Metadata
    folds: Folds | None
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    references: dict[str, Reference] = field(default_factory=dict)

    @property
    def family(self) -> Family:
        """The first pack's. All packs agree on the window and on whether they serve any coverage."""
        return self.packs[0].family

    @cached_property
    def simulator(self) -> Simulator:
        return self.protocol.simulator(self.source)

    @property
    def takes_one_real_epoch(self) -> bool:
        return self.simulator.is_like_real_data and self.family.frames == 1

    @cached_property
    def envelope(self) -> tuple[np.ndarray, int, float]:
        """Over the training coverages: baselines on a 0.1 Gλ grid, the fewest triangles, the largest median sigma."""
        coverages = self.coverages.values()
        uv = np.vstack([np.column_stack([each.u, each.v]) for each in coverages]) / 1e9
        fewest = min(triangles(each, self.simulator.usable(each)).shape[1] for each in coverages)
        return np.unique(uv.round(1), axis=0), fewest, max(float(np.median(each.sigma_jy)) for each in coverages)

    def key(self, coverage: Coverage) -> str:
        return ANY if self.family.any_coverage else coverage.name

    def packs_for(self, coverage: Coverage) -> list[Pack]:
        return [pack for pack in self.packs if self.family.any_coverage or coverage.name in pack.coverages]

    @property
    def uninformed(self) -> list[str]:
        """The targets for which it did no better than the prior, on frames that it had not seen."""
        return [target.name for target in self.targets if self.metadata.scores[f"r2_{target.name}"] < MIN_R2]

    def posterior(
        self,
        samples: Samples,
        allowed: list[np.ndarray] | None = None,
        levels: np.ndarray = INTERVAL_LEVELS,
        simulations: np.ndarray | None = None,
    ) -> Posterior:
        """Calibrated, for each sample. `levels` are some of `LEVELS`.

        `allowed`, (members, samples) for each pack, says who may answer. A library frame is calibrated without its own
        simulation, which `simulations` names.
        """
        packs, calibration = self.packs_for(samples.coverage), self.calibrations.get(self.key(samples.coverage))
        masks: list[Any] = [None] * len(packs) if allowed is None else allowed
        is_alone = allowed is not None and np.sum(allowed, axis=(0, 1)).max() == 1
        mixes = self.protocol.split == "simulation" and len(self.frame_hashes) >= MIN_SIMULATIONS
        needed, parts = LEVELS if mixes and not is_alone else levels, []
        size = max(256, _QUANTILES_PER_PASS // (sum(map(len, packs)) * len(self.targets) * len(needed)))
        for rows in np.array_split(np.arange(len(samples)), -(-len(samples) // size)):
            some = samples if len(rows) == len(samples) else samples.subset(rows)
            predictors = (
                Predictor(pack, some, self.simulator, None if mask is None else mask[:, rows])
                for pack, mask in zip(packs, masks, strict=True)
            )
            members = np.array(
                [each.members(pack, self.targets, needed) for each, pack in zip(predictors, packs, strict=True)]
            )
            if not mixes:
                parts.append(np.nanmean(members, axis=(0, 1)))
                continue
            # Calibration has seen one fold at a time. Mixed afterwards, the folds add their own disagreement.
            folds = mix(members)
            if calibration:
                factors = calibration.factors if simulations is None else calibration.factors_for(simulations[rows])
                folds = stretch(folds, factors)
            parts.append(mix(folds))
        has_limits = self.family.bounded or self.simulator.is_like_real_data
        return Posterior(np.concatenate(parts)[..., np.searchsorted(needed, levels)], self.targets, has_limits)

    def save(self, location: Location) -> None:
        document = {
            "format_version": FORMAT_VERSION,
            "packs": [pack.to_document() for pack in self.packs],
            "protocol": self.protocol.model_dump(),
            "source": self.source.model_dump(),
            "targets": [target.model_dump() for target in self.targets],
            "coverages": [coverage.to_json() for coverage in self.coverages.values()],
            "calibrations": {name: vars(each) for name, each in self.calibrations.items()},
            "references": {name: vars(each) for name, each in self.references.items()},
            "frame_hashes": self.frame_hashes,
            "about": self.metadata.model_dump(mode="json"),
            "folds": self.folds and vars(self.folds),
        }
        write_document(location, document)

    @classmethod
    def load(cls, location: Location, *, trust_code: bool = False, name: str | None = None) -> Self:
        """With `trust_code`, a user's own network may run the code that is stored with it."""
        with reading(name or location, "a visinfer model"):
            document = read_document(location)
            if document["format_version"] > FORMAT_VERSION:
                raise VisinferError(f"has format version {document['format_version']}; upgrade visinfer to read it")
            if document["format_version"] == 1:
                document = from_format_1(document)
            metadata = Metadata.model_validate(document["about"])
            if search := metadata.search:
                trusted = search.model_copy(update={"space": search.space.trusting(trust_code)})
                metadata = metadata.model_copy(update={"search": trusted})
            model = cls(
                packs=[Pack.from_document(pack, trust_code=trust_code) for pack in document["packs"]],
                protocol=Protocol.model_validate(document["protocol"]),
                source=Source.model_validate(document["source"]),
                targets=[Target.model_validate(target) for target in document["targets"]],
                coverages={each["name"]: Coverage.from_json(each) for each in document["coverages"]},
                calibrations={name: Calibration(**each) for name, each in document["calibrations"].items()},
                references={name: Reference(**each) for name, each in document["references"].items()},
                frame_hashes=document["frame_hashes"],
                metadata=metadata,
                folds=document["folds"] and Folds(**document["folds"]),
            )
            for pack in model.packs if trust_code else ():
                pack.require_unchanged(model.targets)
        return model

    def summary(self) -> dict[str, Any]:
        """As JSON, without the trials or any source code."""
        search, apart = self.metadata.searched, {"search", "coverage_curve", "no_interval", "stored_format"}
        without_code: Any = {"trials": True, "space": {"definitions"}}
        return {
            "format_version": self.metadata.stored_format or FORMAT_VERSION,
            "families": sorted({pack.family.name for pack in self.packs}),
            "members": sum(len(pack) for pack in self.packs),
            "epochs_per_sample": self.family.frames,
            "source": self.source.name,
            "coverages": [ANY] if self.family.any_coverage else list(self.coverages),
            "protocol": self.protocol.model_dump(mode="json"),
            "configs": [family.config for family in dict.fromkeys(pack.family for pack in self.packs)],
            "training_simulations": [list(seen) for seen in self.packs[0].seen],
            "targets": [target.model_dump() for target in self.targets],
            "no_better_than_prior": self.uninformed,
            "source_settings": self.source.model_dump(),
            "own_networks": {pack.family.name: str(own) for pack in self.packs if (own := pack.family.definition)},
            "search": search.model_dump(mode="json", exclude=without_code) | {"trials": len(search.trials)},
        } | self.metadata.model_dump(mode="json", exclude=apart)
