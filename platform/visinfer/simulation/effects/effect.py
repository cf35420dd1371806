"""What an effect defines."""

from typing import NamedTuple

import numpy as np

from visinfer.arrays.noise import Noise
from visinfer.arrays.ops import Array, ops_of
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.coverage import Coverage


class Draws(NamedTuple):
    """Random numbers for each sample. What belongs to the `source` is shared by the epochs of a series."""

    source: Noise
    night: Noise


class Effect:
    """One thing that happens to visibilities. It is written against `ops_of`, so that it runs in the compiled step."""

    def arrays(self, coverage: Coverage) -> dict[str, np.ndarray]:
        """What it adds to the track. Padding is zero."""
        return {}

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        """Values are (..., Stokes, rows), and `draws` have a key for each leading entry."""
        raise NotImplementedError


def at_ends(by_station: Array, track: Track) -> tuple[Array, Array]:
    """From (..., 1 or scans, stations) to (..., 1, rows) at each row's first and second station."""
    ops, (*samples, scans, stations) = ops_of(by_station), by_station.shape
    flat, start = ops.reshape(by_station, (*samples, 1, scans * stations)), track["scan"] * stations * (scans > 1)
    return ops.take(flat, start + track["station1"], axis=-1), ops.take(flat, start + track["station2"], axis=-1)


def scans_and_stations(track: Track) -> tuple[int, int]:
    scans, stations = track["field_rotation_rad"].shape
    return scans, stations
