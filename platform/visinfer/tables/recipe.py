"""The settings that decide a dataset's contents, and the angles and sizes that they draw."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from visinfer.errors import VisinferError
from visinfer.library.files import LibraryFile
from visinfer.library.labels import Labels, series_of
from visinfer.library.orientation import stored_jet_angle_deg
from visinfer.models.tracks import NoiseKind, Stokes
from visinfer.runtime.provenance import fingerprint, seed_of
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.sources import Source
from visinfer.vlbi.transform import Transform

FIXED_DRAW = 0
_CUT_SIGMAS = 3
SAME_BAND = 0.15


class Geometry(NamedTuple):
    """Where a draw puts the jet and how large it makes GM/Dc², and the turn and enlargement that do so."""

    position_angle_deg: float
    theta_g_uas: float
    turn_deg: float
    scale: float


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

    def geometries(self, labels: Labels) -> list[Geometry]:
        """The paper's fixed geometry, then a Latin hypercube of the source's. A draw holds along its series."""
        if "theta_g_uas" not in labels:
            raise VisinferError("has no theta_g_uas label (GM/Dc² in µas), so it cannot be scaled to the source")
        stored_deg, stored_uas = stored_jet_angle_deg(labels), float(labels["theta_g_uas"])
        rng, tail = np.random.default_rng(seed_of(self.seed, series_of(labels))), ndtr(-_CUT_SIGMAS)
        strata = [(rng.permutation(self.draws) + rng.random(self.draws)) / self.draws for _ in range(2)]
        angle, size = ndtri(tail + (1 - 2 * tail) * np.array(strata))
        angles = [self.source.jet_angle_deg, *(self.source.jet_angle_deg + self.source.jet_angle_sigma_deg * angle)]
        sizes = [stored_uas, *(self.source.theta_g_uas + self.source.theta_g_sigma_uas * size)]
        return [Geometry(a, s, a - stored_deg, s / stored_uas) for a, s in zip(angles, sizes, strict=True)]

    def transform(self, file: LibraryFile) -> Transform:
        frequency_hz = file.images.frequency_hz
        for coverage in self.coverages:
            if frequency_hz and abs(coverage.frequency_hz / frequency_hz - 1) > SAME_BAND:
                raise VisinferError(
                    f"is at {frequency_hz / 1e9:.4g} GHz, "
                    f"but {coverage.name} is at {coverage.frequency_hz / 1e9:.4g} GHz"
                )
        largest_uas = self.source.theta_g_uas + _CUT_SIGMAS * self.source.theta_g_sigma_uas
        longest = 1e9 * max(coverage.length_glambda.max() for coverage in self.all_coverages)
        return Transform(file.images.grid, longest * max(1, largest_uas / float(file.labels["theta_g_uas"])))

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
