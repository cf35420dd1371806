"""A dataset under a protocol: what trials train on, and the samples that score them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from visinfer.analysis.samples import Samples, draw_samples, thinned
from visinfer.errors import VisinferError
from visinfer.io.settings import unknown
from visinfer.models.chunks import Chunks, Role, windows_of
from visinfer.models.family import Family
from visinfer.models.invariants import require_triangles
from visinfer.models.mlp import Mlp
from visinfer.models.prior import Prior
from visinfer.models.targets import Target
from visinfer.models.tracks import Instrument
from visinfer.runtime.provenance import fingerprint
from visinfer.tables.dataset import Dataset
from visinfer.tables.folds import Folds
from visinfer.tables.protocol import Protocol

ChunkSource = Callable[[Sequence[str], Instrument], Chunks]


@dataclass
class Study:
    """`scored_on` is the coverage of the search. `source` gives chunks; by default they are read from the shards.

    `stored_folds` are a model's, for scoring it on its own frames.
    """

    dataset: Dataset
    protocol: Protocol
    targets: list[Target]
    scored_on: str
    source: ChunkSource | None = None
    stored_folds: Folds | None = None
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
    def instrument(self) -> Instrument:
        return self.protocol.instrument(self.dataset.recipe.source)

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

    def roles_for(self, family: Family) -> np.ndarray:
        stops_early = any(phase.patience for phase in family.phases())
        return self.folds.with_validation(self.dataset.frames) if stops_early else self.folds.roles

    def require_trainable(self, family: Family, coverages: Sequence[str]) -> None:
        """Whatever can be known to fail for this family, without training it."""
        roles, run = self.roles_for(family), self.dataset.frames["run"].to_numpy()
        for phase in family.phases():
            for role in (Role.TRAIN, Role.VALIDATION) if phase.patience else (Role.TRAIN,):
                windows_of(roles, role, run, phase.window)
        for name in {each for coverage in coverages for each in self.coverages_of(family, coverage)}:
            coverage = self.dataset.recipe.coverage(name)
            if len(self.protocol.stokes) > 1 and not (family.gain_invariant and coverage.polarised.any()):
                raise VisinferError(
                    "polarisation needs a gain-invariant family, and coverages of polarised observations"
                )
            # The verdict needs closure triangles, whatever the family.
            if self.protocol.noise == "realistic" and not family.any_coverage:
                require_triangles([coverage], self.instrument)
        for names in {self.coverages_of(family, coverage) for coverage in coverages} if isinstance(family, Mlp) else ():
            require_triangles(list(map(self.dataset.recipe.coverage, names)), self.instrument)

    @cached_property
    def fingerprint(self) -> str:
        """Scores compare only where this is equal: the same frames, draws, coverages, split and noise."""
        return fingerprint(self.dataset.fingerprint, self.protocol.model_dump(), self.scored_on)

    def chunks(self, coverages: Sequence[str]) -> Chunks:
        """A table that is a single chunk stays in memory until another is asked for."""
        key = tuple(coverages)
        if key not in self._chunks:
            loaders = (self.source or self.dataset.chunks)(coverages, self.instrument)
            self._chunks = {key: [cache(loaders[0])] if len(loaders) == 1 else loaders}
        return self._chunks[key]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_samples": {}, "_chunks": {}}

    def coverages_of(self, family: Family, coverage: str) -> tuple[str, ...]:
        """What a pack of this family trains on, in order to serve `coverage`."""
        if not family.any_coverage:
            return (coverage,)
        names = [each.name for each in self.dataset.recipe.all_coverages]
        return tuple(name for name in names if self.dataset.draws(name, self.instrument))

    def draw(self, coverage: str, wanted: np.ndarray, window: int = 1, seed: int = 0) -> Samples:
        chunks, sampled = self.chunks([coverage]), self.dataset.recipe.coverage(coverage)
        return draw_samples(chunks, self.dataset.frames, wanted, sampled, self.instrument, window=window, seed=seed)

    def held_out(self, coverage: str, window: int, *, search: bool) -> tuple[Samples, np.ndarray]:
        """The samples to score, and (members, samples) saying who may score each."""
        scored = self.scored(search=search)
        if (coverage, window, search) not in self._samples:
            self._samples = {(coverage, window, search): self.draw(coverage, thinned(scored.max(axis=0)), window)}
        samples = self._samples[coverage, window, search]
        return samples, scored[:, samples.frames]
