"""A dataset under a protocol: what trials train on, and the samples that score them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.settings import unknown
from visinfer.runtime.provenance import fingerprint
from visinfer.runtime.request import CHUNK_MB
from visinfer.simulation.simulator import Simulator
from visinfer.tables.chunks import Chunks
from visinfer.tables.dataset import Dataset
from visinfer.tables.folds import Folds
from visinfer.tables.prior import Prior
from visinfer.tables.protocol import Protocol
from visinfer.tables.samples import Samples, draw_samples, thinned
from visinfer.tables.targets import Target

# Gives the chunks of some coverages, if it has them.
ChunkSource = Callable[[Sequence[str], Simulator], Chunks | None]


@dataclass
class Setup:
    """`scored_on` is the coverage of the search. Chunks that `source` lacks are read from the shards.

    `stored_folds` are a model's, for scoring it on its own frames.
    """

    dataset: Dataset
    protocol: Protocol
    targets: list[Target]
    scored_on: str
    source: ChunkSource | None = None
    stored_folds: Folds | None = None
    chunk_mb: float = CHUNK_MB
    _samples: dict[tuple[str, int, bool], Samples] = field(default_factory=dict, init=False, repr=False)
    _chunks: dict[tuple[str, ...], Chunks] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.protocol.stokes not in self.dataset.recipe.stokes:
            raise VisinferError(
                f"{self.dataset.location}: holds Stokes {self.dataset.recipe.stokes} only; "
                f"run `visinfer observe` with --stokes {self.protocol.stokes}"
            )
        known = self.dataset.recipe.coverage(self.scored_on).baselines.tolist()
        for baseline in set(self.protocol.without) - set(known):
            raise VisinferError(unknown("baseline", baseline, set(known)))

    @cached_property
    def simulator(self) -> Simulator:
        return self.protocol.simulator(self.dataset.recipe.source)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.protocol.labels(self.dataset.frames, self.targets)

    @cached_property
    def simulations(self) -> np.ndarray:
        return self.dataset.frames["simulation"].to_numpy(str)

    @cached_property
    def folds(self) -> Folds:
        return self.stored_folds or self.protocol.make_folds(self.dataset.frames)

    @cached_property
    def prior(self) -> Prior:
        return self.protocol.prior(self.dataset.frames, self.labels)

    def scored(self, *, search: bool) -> np.ndarray:
        return self.folds.scored(self.dataset.frames, self.protocol.history, search=search)

    @cached_property
    def fingerprint(self) -> str:
        """Scores compare only where this is equal: the same frames, draws, coverages, split and noise."""
        return fingerprint(self.dataset.fingerprint, self.protocol.model_dump(), self.scored_on)

    def chunks(self, coverages: Sequence[str]) -> Chunks:
        """A table that is a single chunk stays in memory until another is asked for."""
        key = tuple(coverages)
        if key not in self._chunks:
            loaders = self.source and self.source(coverages, self.simulator)
            loaders = loaders or self.dataset.chunks(coverages, self.simulator, self.chunk_mb)
            self._chunks = {key: [cache(loaders[0])] if len(loaders) == 1 else loaders}
        return self._chunks[key]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_samples": {}, "_chunks": {}}

    def draw(self, coverage: str, wanted: np.ndarray, window: int = 1, seed: int = 0) -> Samples:
        chunks, sampled = self.chunks([coverage]), self.dataset.recipe.coverage(coverage)
        return draw_samples(chunks, self.dataset.frames, wanted, sampled, self.simulator, window=window, seed=seed)

    def held_out(self, coverage: str, window: int, *, search: bool) -> tuple[Samples, np.ndarray]:
        """The samples to score, and (members, samples) saying who may score each."""
        scored = self.scored(search=search)
        if (coverage, window, search) not in self._samples:
            self._samples = {(coverage, window, search): self.draw(coverage, thinned(scored.max(axis=0)), window)}
        samples = self._samples[coverage, window, search]
        return samples, scored[:, samples.frames]
