"""Rows that an observer would have flagged."""

from dataclasses import dataclass

import numpy as np

from visinfer.arrays.ops import Array, ops_of
from visinfer.simulation.effects.effect import Draws, Effect, at_ends, scans_and_stations
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.coverage import Coverage

# The chance of losing each, in the worst-flagged samples. Most samples lose far less.
_LOSE_ROW, _LOSE_SCAN, _LOSE_STATION, _LOSE_TRACK_END = 0.2, 0.3, 0.15, 0.3


@dataclass(frozen=True)
class FlagRows(Effect):
    def arrays(self, coverage: Coverage) -> dict[str, np.ndarray]:
        scans = len(coverage.scan_times_h)
        return {"scan_position": (np.arange(scans) + 0.5) / scans}

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        ops, (scans, stations) = ops_of(draws.night.keys), scans_and_stations(track)
        severity = draws.night.uniform(1) ** 3

        def kept(count: int, chance: float) -> Array:
            return ops.cast(draws.night.uniform(count) > chance * severity, "float32")

        start, end = (draws.night.uniform(1) * severity * _LOSE_TRACK_END for _ in range(2))
        within = ops.cast(ops.minimum(track["scan_position"] - start, 1 - end - track["scan_position"]) > 0, "float32")
        first, second = at_ends(kept(stations, _LOSE_STATION)[..., None, :], track)
        rows = kept(track["scan"].shape[0], _LOSE_ROW) * ops.take(kept(scans, _LOSE_SCAN) * within, track["scan"], -1)
        return visibilities._replace(present=visibilities.present * rows[..., None, :] * first * second)
