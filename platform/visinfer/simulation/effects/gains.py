"""Errors of the stations' amplitudes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from visinfer.arrays.ops import ops_of
from visinfer.simulation.effects.effect import Draws, Effect, at_ends, scans_and_stations
from visinfer.simulation.source import Source
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.coverage import Coverage


@dataclass(frozen=True)
class ApplyGains(Effect):
    """A lognormal gain for each station, drawn `per` track or scan."""

    source: Source
    per: Literal["track", "scan"]

    def arrays(self, coverage: Coverage) -> dict[str, np.ndarray]:
        return self.source.errors_at(coverage.stations, f"gain_per_{self.per}")

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        scans, stations = scans_and_stations(track)
        log_gain = draws.night.normal(scans if self.per == "scan" else 1, stations) * track[f"gain_per_{self.per}"]
        first, second = at_ends(ops_of(log_gain).exp(log_gain), track)
        return visibilities._replace(values=visibilities.values * (first * second))
