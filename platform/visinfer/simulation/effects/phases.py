"""The atmosphere's phase at each station."""

import math
from dataclasses import dataclass

from visinfer.arrays.complex import Complex
from visinfer.simulation.effects.effect import Draws, Effect, at_ends, scans_and_stations
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities


@dataclass(frozen=True)
class TurnStationPhases(Effect):
    """Uniform, for each scan."""

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        first, second = at_ends(draws.night.uniform(*scans_and_stations(track)) * (2 * math.pi), track)
        return visibilities._replace(values=visibilities.values * Complex.turn(first - second))
