"""A model's predictions for a dataset, each from members that never saw the frame's simulation."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from visinfer.analysis.assembly import frame_hashes
from visinfer.analysis.model import Model
from visinfer.analysis.prediction import INTERVAL_LEVELS
from visinfer.analysis.samples import Samples, thinned
from visinfer.analysis.study import Study
from visinfer.errors import VisinferError
from visinfer.models.chunks import window_ends
from visinfer.tables.dataset import Dataset


@dataclass(frozen=True)
class HeldOut:
    """`allowed` is (members, samples) for each pack. `simulations` uses the model's names for those that it knows.

    On its own frames, a model trained with the paper's splits is scored on that split's test frames.
    """

    model: Model
    study: Study
    samples: Samples
    allowed: list[np.ndarray]
    simulations: np.ndarray
    own_frames: bool

    @classmethod
    def of(cls, model: Model, dataset: Dataset, coverage: str | None = None, window: int | None = None) -> Self:
        """`window` scores only the frames that end a window of that length, which may exceed the model's own."""
        own_frames = dataset.frames_fingerprint == model.about["frames_fingerprint"]
        return cls._of(model, dataset, coverage, window, model.protocol.only if own_frames else {}, own_frames)

    @classmethod
    def excluded(cls, model: Model, dataset: Dataset, coverage: str | None = None) -> Self | None:
        """Of the model's own dataset, the simulations that its sweep was told to keep out, if there are any."""
        only = model.protocol.only
        others = model.protocol.model_copy(update={"only": {key: only[key] for key in only if key != "simulation"}})
        simulations, seen = dataset.frames["simulation"], np.concatenate(list(model.frame_hashes.values()))
        copies = simulations[np.isin(frame_hashes(dataset.frames["pixels_sha256"]), seen)]
        names = set(simulations[others.selected(dataset.frames)]) - set(copies)
        kept_out = others.only | {"simulation": tuple(sorted(names))}
        return cls._of(model, dataset, coverage, None, kept_out, own_frames=False) if names else None

    @classmethod
    def _of(
        cls, model: Model, dataset: Dataset, coverage: str | None, window: int | None, only: Any, own_frames: bool
    ) -> Self:
        window = window or model.family.frames
        known = model.about["scored_on"] in [each.name for each in dataset.recipe.coverages]
        name = dataset.coverage_name(coverage or (model.about["scored_on"] if known else None))
        protocol = model.protocol.model_copy(update={"history": window, "only": only})
        study = Study(dataset, protocol, model.targets, name, stored_folds=model.folds if own_frames else None)
        trained = dataset.recipe.coverage(name)
        if not model.family.any_coverage:
            same = [each for each in model.coverages.values() if each.is_like(trained)]
            if not same:
                raise VisinferError(
                    f"the model was not trained for {name}; observe the library on {', '.join(model.coverages)}"
                )
            trained = same[0]
        packs, simulations = model.packs_for(trained), study.simulations.astype(object)

        if own_frames:
            scored = [study.scored(search=False)] * len(packs)
            for pack in packs if protocol.split == "simulation" else ():
                pack.require_unseen(simulations, scored[0])
        else:
            copies = _copies(model, study)
            ends = window_ends(protocol.selected(dataset.frames), dataset.frames["run"].to_numpy(), window)
            scored = [
                np.array([ends & ~np.any([copies[each] for each in seen], axis=0) for seen in pack.seen])
                for pack in packs
            ]
            for known_name, frames in copies.items():
                simulations[frames & ~np.isin(study.simulations, list(copies))] = known_name
        wanted = np.any([each.any(axis=0) for each in scored], axis=0)
        if not wanted.any():
            raise VisinferError(f"{dataset.location}: has no frame, or window of frames, that some member has not seen")
        samples = replace(study.draw(name, thinned(wanted), window), coverage=trained)
        allowed = [each[:, samples.frames] for each in scored]
        return cls(model, study, samples, allowed, simulations[samples.frames].astype(str), own_frames)

    @property
    def weights(self) -> np.ndarray:
        return self.study.prior.weights(self.samples.frames)

    @property
    def truth(self) -> np.ndarray:
        return self.study.labels[self.samples.frames]

    @property
    def split(self) -> str:
        return self.model.protocol.split if self.own_frames else "simulation"

    def quantiles(self, samples: Samples | None = None, levels: np.ndarray = INTERVAL_LEVELS) -> np.ndarray:
        return self.model.bound(self.model.quantiles(samples or self.samples, self.allowed, levels, self.simulations))


def _copies(model: Model, study: Study) -> dict[str, np.ndarray]:
    """For each of the model's simulations, the frames of those that have its name or share a frame with it."""
    hashes = frame_hashes(study.dataset.frames["pixels_sha256"])
    return {
        name: np.isin(study.simulations, [name, *set(study.simulations[np.isin(hashes, known)])])
        for name, known in model.frame_hashes.items()
    }
