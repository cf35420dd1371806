"""Thermal noise."""

from dataclasses import dataclass

from visinfer.arrays.complex import Complex
from visinfer.arrays.ops import ops_of
from visinfer.simulation.effects.effect import Draws, Effect
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities


@dataclass(frozen=True)
class AddThermalNoise(Effect):
    """At each row's own sigma, with a `non_closing` share of its amplitude in quadrature."""

    non_closing: float = 0

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        values, shape = visibilities.values, tuple(visibilities.present.shape[-2:])
        variance = track["sigma_jy"] ** 2 + self.non_closing**2 * values.power()
        noise = Complex(draws.night.normal(*shape), draws.night.normal(*shape))
        return visibilities._replace(values=values + noise * ops_of(variance).sqrt(variance))
