"""Where, when and how precisely an array sampled the Fourier plane."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Self

import numpy as np

from visinfer.vlbi.sky import sidereal_time_h
from visinfer.vlbi.stations import BY_CODE

ROW_FIELDS = ("scan", "station1", "station2", "u", "v", "sigma_jy", "sigma_cross_jy")


@dataclass(frozen=True, eq=False)
class Coverage:
    """One row for each baseline and scan.

    Stations are in order of longitude, `station1 < station2`, and rows are sorted by scan and baseline. `u` and `v` are
    in wavelengths. Sigmas are per real component; `sigma_cross_jy`, of Q and U, is 0 where those were not measured.
    """

    name: str
    source: str
    ra_hours: float
    dec_deg: float
    frequency_hz: float
    mjd: int
    stations: tuple[str, ...]
    positions_m: np.ndarray
    scan_times_h: np.ndarray
    scan: np.ndarray
    station1: np.ndarray
    station2: np.ndarray
    u: np.ndarray
    v: np.ndarray
    sigma_jy: np.ndarray
    sigma_cross_jy: np.ndarray

    def __len__(self) -> int:
        return len(self.u)

    @property
    def length_glambda(self) -> np.ndarray:
        return np.hypot(self.u, self.v) / 1e9

    @cached_property
    def baselines(self) -> np.ndarray:
        """Each row's name, such as "AA-LM", with the stations in alphabetical order."""
        pairs = np.sort(np.array(self.stations)[[self.station1, self.station2]], axis=0)
        return pairs[0] + "-" + pairs[1]

    @property
    def polarised(self) -> np.ndarray:
        return self.sigma_cross_jy > 0

    @property
    def start_h(self) -> float:
        """The first scan's time, in hours since MJD 0."""
        return 24 * self.mjd + float(self.scan_times_h[0])

    @cached_property
    def sidereal_times_h(self) -> np.ndarray:
        return sidereal_time_h(self.mjd, self.scan_times_h)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for coverages that give a model the same inputs, whatever their names."""
        arrays = [self.positions_m, self.scan_times_h, *(getattr(self, name) for name in ROW_FIELDS)]
        scalars = [self.ra_hours, self.dec_deg, self.frequency_hz, self.mjd]
        return sha256(np.concatenate([np.ravel(array) for array in (scalars, *arrays)]).data).hexdigest()[:16]

    def is_like(self, other: "Coverage") -> bool:
        """The same rows and noise up to rounding, as when two versions have read one file."""
        names = (*ROW_FIELDS, "scan_times_h", "frequency_hz", "ra_hours", "dec_deg", "mjd")
        pairs = [(np.ravel(getattr(self, name)), np.ravel(getattr(other, name))) for name in names]
        return all(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-5 * np.abs(a).max()) for a, b in pairs)

    @cached_property
    def row_lookup(self) -> np.ndarray:
        """(scan, station1, station2) to row, or -1."""
        lookup = np.full((len(self.scan_times_h), len(self.stations), len(self.stations)), -1)
        lookup[self.scan, self.station1, self.station2] = np.arange(len(self))
        return lookup

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ROW_FIELDS})

    def field_rotation_rad(self) -> np.ndarray:
        """(scan, station): the feeds' angle on the sky. Stations outside the built-in table count as Cassegrain."""
        x, y, z = self.positions_m.T
        latitude, dec = np.arctan2(z, np.hypot(x, y)), np.radians(self.dec_deg)
        hour = np.radians(15 * (self.sidereal_times_h[:, None] - self.ra_hours)) + np.arctan2(y, x)
        elevation = np.arcsin(np.sin(latitude) * np.sin(dec) + np.cos(latitude) * np.cos(dec) * np.cos(hour))
        parallactic = np.arctan2(np.sin(hour), np.tan(latitude) * np.cos(dec) - np.sin(dec) * np.cos(hour))
        mounts = np.array([BY_CODE[code].mount if code in BY_CODE else (1, 0, 0) for code in self.stations]).T
        return mounts[0] * parallactic + mounts[1] * elevation + np.radians(mounts[2])

    def to_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in values.items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        arrays: dict[str, Any] = {name: np.array(values[name]) for name in (*ROW_FIELDS, "positions_m", "scan_times_h")}
        arrays["stations"] = tuple(values["stations"])
        return cls(**values | arrays)
