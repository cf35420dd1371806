"""The error of the source's compact flux."""

from dataclasses import dataclass

from visinfer.arrays.ops import ops_of
from visinfer.simulation.effects.effect import Draws, Effect
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities


@dataclass(frozen=True)
class ScaleFlux(Effect):
    log_sigma: float

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        log_flux = draws.source.normal(1, 1) * self.log_sigma
        return visibilities._replace(values=visibilities.values * ops_of(log_flux).exp(log_flux))
