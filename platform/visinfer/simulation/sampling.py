"""From a library's frames to clean visibilities: the source's angle and size, and then the transform."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from visinfer.errors import VisinferError
from visinfer.library.files import LibraryFile
from visinfer.library.labels import Labels, series_of
from visinfer.library.orientation import stored_jet_angle_deg
from visinfer.runtime.provenance import seed_of
from visinfer.simulation.source import Source
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.transform import Transform, observe_turned

FIXED_DRAW = 0
SAME_BAND = 0.15
_CUT_SIGMAS = 3


class Geometry(NamedTuple):
    """Where a draw puts the jet and how large it makes GM/Dc², and the turn and enlargement that do so."""

    position_angle_deg: float
    theta_g_uas: float
    turn_deg: float
    scale: float


@dataclass(frozen=True)
class Sampling:
    """Of a source on some coverages, with that many random `draws` of its geometry."""

    source: Source
    coverages: list[Coverage]
    draws: int
    seed: int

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
        """It reduces the file's frames to as few points as the longest baseline and the largest size allow."""
        frequency_hz = file.images.frequency_hz
        for coverage in self.coverages:
            if frequency_hz and abs(coverage.frequency_hz / frequency_hz - 1) > SAME_BAND:
                raise VisinferError(
                    f"is at {frequency_hz / 1e9:.4g} GHz, "
                    f"but {coverage.name} is at {coverage.frequency_hz / 1e9:.4g} GHz"
                )
        largest_uas = self.source.theta_g_uas + _CUT_SIGMAS * self.source.theta_g_sigma_uas
        longest = 1e9 * max(coverage.length_glambda.max() for coverage in self.coverages)
        return Transform(file.images.grid, longest * max(1, largest_uas / float(file.labels["theta_g_uas"])))


def sample(transform: Transform, points: np.ndarray, geometry: Geometry, coverages: list[Coverage]) -> list[np.ndarray]:
    """For each coverage, the complex (frames, Stokes, rows) of frames that `transform` has reduced to `points`."""
    u, v = (np.concatenate([getattr(coverage, axis) for coverage in coverages]) for axis in "uv")
    values = observe_turned(transform, points, u, v, turn_deg=geometry.turn_deg, scale=geometry.scale)
    return np.split(values, np.cumsum([len(coverage) for coverage in coverages])[:-1], axis=-1)
