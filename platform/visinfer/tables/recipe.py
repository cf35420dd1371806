"""The settings that decide a dataset's contents."""

from dataclasses import dataclass, replace
from typing import Any, Self

from visinfer.runtime.provenance import fingerprint
from visinfer.simulation.sampling import Sampling
from visinfer.simulation.simulator import NoiseKind, Stokes
from visinfer.simulation.source import Source
from visinfer.vlbi.coverage import Coverage


@dataclass(frozen=True)
class Recipe:
    """`coverages` are those given, and `tracks` the random ones. `noise` is what training applies by default."""

    source: Source
    coverages: list[Coverage]
    tracks: list[Coverage]
    draws: int
    stokes: Stokes
    seed: int
    noise: NoiseKind = "realistic"
    solution: str | None = None

    @property
    def all_coverages(self) -> list[Coverage]:
        return [*self.coverages, *self.tracks]

    def coverage(self, name: str) -> Coverage:
        return next(coverage for coverage in self.all_coverages if coverage.name == name)

    def with_coverages_of(self, other: Self) -> Self:
        """The other's in place of its own, if they differ only by rounding."""
        ours, theirs = self.all_coverages, other.all_coverages
        is_alike = len(ours) == len(theirs) and all(map(Coverage.is_like, ours, theirs))
        return replace(self, coverages=other.coverages, tracks=other.tracks) if is_alike else self

    def draws_of(self, name: str) -> list[int]:
        """A given coverage has every draw. Random tracks are many, so each has a single one."""
        if name in [coverage.name for coverage in self.coverages]:
            return list(range(self.draws + 1))
        return [1 + [track.name for track in self.tracks].index(name) % self.draws]

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.source, self.all_coverages, self.draws, self.seed)

    def to_json(self) -> dict[str, Any]:
        rows = {name: [coverage.to_json() for coverage in getattr(self, name)] for name in ("coverages", "tracks")}
        return vars(self) | {"source": self.source.model_dump()} | rows

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        parsed: dict[str, Any] = {"source": Source.model_validate(values["source"])}
        parsed |= {name: [Coverage.from_json(each) for each in values[name]] for name in ("coverages", "tracks")}
        return cls(**values | parsed)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.to_json())
