"""A model's predictions for a dataset, each from members that never saw the frame's simulation."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from visinfer.analysis.assembly import frame_hashes
from visinfer.analysis.model import Model
from visinfer.analysis.prediction import INTERVAL_LEVELS
from visinfer.errors import VisinferError
from visinfer.runtime.request import CHUNK_MB
from visinfer.simulation.effects.phases import TurnStationPhases
from visinfer.tables.chunks import window_ends
from visinfer.tables.dataset import Dataset
from visinfer.tables.samples import Samples, thinned
from visinfer.tables.setup import Setup


@dataclass(frozen=True)
class HeldOut:
    """`allowed` is (members, samples) for each pack. `simulations` uses the model's names for those that it knows.

    On its own frames, a model trained with the paper's splits is scored on that split's test frames.
    """

    model: Model
    setup: Setup
    samples: Samples
    allowed: list[np.ndarray]
    simulations: np.ndarray
    own_frames: bool

    @classmethod
    def of(
        cls,
        model: Model,
        dataset: Dataset,
        coverage: str | None = None,
        window: int | None = None,
        chunk_mb: float = CHUNK_MB,
    ) -> Self:
        """`window` scores only the frames that end a window of that length, which may exceed the model's own."""
        own_frames = dataset.frames_fingerprint == model.metadata.frames_fingerprint
        return cls._of(
            model, dataset, coverage, window, model.protocol.only if own_frames else {}, own_frames, chunk_mb
        )

    @classmethod
    def excluded(cls, model: Model, own: Setup, coverage: str | None = None) -> Self | None:
        """Of the model's own dataset, the simulations that its sweep was told to keep out, if there are any."""
        dataset, only = own.dataset, model.protocol.only
        others = model.protocol.model_copy(update={"only": {key: only[key] for key in only if key != "simulation"}})
        simulations, seen = dataset.frames["simulation"], np.concatenate(list(model.frame_hashes.values()))
        copies = simulations[np.isin(frame_hashes(dataset.frames["pixels_sha256"]), seen)]
        names = set(simulations[others.selected(dataset.frames)]) - set(copies)
        kept_out = others.only | {"simulation": tuple(sorted(names))}
        return (
            cls._of(model, dataset, coverage, None, kept_out, own_frames=False, chunk_mb=own.chunk_mb)
            if names
            else None
        )

    @classmethod
    def _of(
        cls,
        model: Model,
        dataset: Dataset,
        coverage: str | None,
        window: int | None,
        only: Any,
        own_frames: bool,
        chunk_mb: float,
    ) -> Self:
        window = window or model.family.frames
        known = model.metadata.scored_on in [each.name for each in dataset.recipe.coverages]
        name = dataset.coverage_name(coverage or (model.metadata.scored_on if known else None))
        protocol = model.protocol.model_copy(update={"history": window, "only": only})
        setup = Setup(
            dataset, protocol, model.targets, name, stored_folds=model.folds if own_frames else None, chunk_mb=chunk_mb
        )
        trained = dataset.recipe.coverage(name)
        if not model.family.any_coverage:
            same = [each for each in model.coverages.values() if each.is_like(trained)]
            if not same:
                raise VisinferError(
                    f"the model was not trained for {name}; observe the library on {', '.join(model.coverages)}"
                )
            trained = same[0]
        packs, simulations = model.packs_for(trained), setup.simulations.astype(object)

        if own_frames:
            scored = [setup.scored(search=False)] * len(packs)
            for pack in packs if protocol.split == "simulation" else ():
                pack.require_unseen(simulations, scored[0])
        else:
            copies = _copies(model, setup)
            ends = window_ends(protocol.selected(dataset.frames), dataset.frames["run"].to_numpy(), window)
            scored = [
                np.array([ends & ~np.any([copies[each] for each in seen], axis=0) for seen in pack.seen])
                for pack in packs
            ]
            for known_name, frames in copies.items():
                simulations[frames & ~np.isin(setup.simulations, list(copies))] = known_name
        wanted = np.any([each.any(axis=0) for each in scored], axis=0)
        if not wanted.any():
            raise VisinferError(f"{dataset.location}: has no frame, or window of frames, that some member has not seen")
        samples = replace(setup.draw(name, thinned(wanted), window), coverage=trained)
        allowed = [each[:, samples.frames] for each in scored]
        return cls(model, setup, samples, allowed, simulations[samples.frames].astype(str), own_frames)

    def with_station_phases(self) -> Self:
        return replace(self, samples=self.samples.with_effect(TurnStationPhases(), self.model.simulator))

    @property
    def weights(self) -> np.ndarray:
        return self.setup.prior.weights(self.samples.frames)

    @property
    def truth(self) -> np.ndarray:
        return self.setup.labels[self.samples.frames]

    @property
    def split(self) -> str:
        return self.model.protocol.split if self.own_frames else "simulation"

    def quantiles(self, samples: Samples | None = None, levels: np.ndarray = INTERVAL_LEVELS) -> np.ndarray:
        return self.model.posterior(samples or self.samples, self.allowed, levels, self.simulations).bounded()


def _copies(model: Model, setup: Setup) -> dict[str, np.ndarray]:
    """For each of the model's simulations, the frames of those that have its name or share a frame with it."""
    hashes = frame_hashes(setup.dataset.frames["pixels_sha256"])
    return {
        name: np.isin(setup.simulations, [name, *set(setup.simulations[np.isin(hashes, known)])])
        for name, known in model.frame_hashes.items()
    }
