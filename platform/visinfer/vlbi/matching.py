"""Placing an observation's rows on a coverage that a model was trained for."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visinfer.vlbi.alignment import align
from visinfer.vlbi.averaging import UNTIED, weighted_means
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.stations import match_stations, station_code

# Averaging to 10 minutes moves a row's time by up to 5, and flagging part of a long scan by up to 4 more.
SAME_SCAN_H = 9 / 60
SAME_BASELINE_FRACTION = 0.025
_SHORT_GLAMBDA = 4
_SAME_NIGHT_H = 12


class Placed(NamedTuple):
    """(Stokes, trained rows), and 0 where nothing was measured. `untied` observed rows had to be left out."""

    visibilities: np.ndarray
    sigma_jy: np.ndarray
    untied: dict[str, int]


@dataclass(frozen=True)
class RowMatch:
    """`row` is each observed row's trained row, or -1. `station` and `scan` likewise place its stations and scans."""

    observed: Coverage
    trained: Coverage
    row: np.ndarray
    station: np.ndarray
    scan: np.ndarray

    def place(self, observation: Observation) -> Placed:
        """Observed scans that are parts of one trained scan are averaged, with their station phases aligned."""
        observed, kept = self.observed, np.flatnonzero(self.row >= 0)
        row, values, untied = self.row[kept], observation.visibilities[:, kept], {}
        is_reversed = self.station[observed.station1[kept]] > self.station[observed.station2[kept]]
        values = np.where(is_reversed, values.conj(), values)
        sigma = np.array([observed.sigma_jy, *[observed.sigma_cross_jy] * 3])[:, kept]
        weights = np.divide(1, sigma**2, out=np.zeros_like(sigma), where=sigma > 0)
        placed = self.scan[self.scan >= 0]
        if len(set(placed.tolist())) < len(placed):
            layer = observed.scan[kept] - np.argmax(self.scan == self.scan[:, None], axis=1)[observed.scan[kept]]
            ends = self.trained.station1[row], self.trained.station2[row]
            turn, lost = align(values[0], weights[0], self.trained.scan[row], layer, ends)
            values, weights, untied = values * turn, weights * ~lost, {UNTIED: int(lost.sum())} if lost.any() else {}
        return Placed(*weighted_means(row, values, weights, len(self.trained)), untied)

    def reasons(self) -> dict[str, int]:
        """Why rows have no place, commonest first."""
        observed, found = self.observed, Counter[str]()
        lacking = self.row < 0
        for number in np.flatnonzero(self.station < 0).tolist():
            own = lacking & ((observed.station1 == number) | (observed.station2 == number))
            found[self._stranger(number)] += int(own.sum())
            lacking &= ~own
        if (own := lacking & (self.scan[observed.scan] < 0)).any():
            found[f"in scans at {_clock(observed, own)}, for which the model has none"] += int(own.sum())
        if (own := lacking & ~own).any():
            names = _some(sorted(set(observed.baselines[own].tolist())))
            found[f"on {names} at {_clock(observed, own)}, where the model has no such u and v"] += int(own.sum())
        return {reason: count for reason, count in found.most_common() if count}

    def _stranger(self, number: int) -> str:
        name, codes = self.observed.stations[number], [station_code(each) for each in self.trained.stations]
        if station_code(name) not in codes:
            return f"of the station {name}, which the model lacks"
        apart_m = self.observed.positions_m[number] - self.trained.positions_m[codes.index(station_code(name))]
        return f"of the station {name}, which is {np.linalg.norm(apart_m) / 1e3:,.0f} km from the model's"


def match_rows(observed: Coverage, trained: Coverage) -> RowMatch:
    """By station, sidereal time and baseline. A scan goes whole to one of its two nearest, as u and v decide."""
    station = _stations(observed, trained)
    first, second = station[observed.station1], station[observed.station2]
    sign, ends = np.sign(second - first), (np.minimum(first, second), np.maximum(first, second))
    apart_h = np.abs((observed.sidereal_times_h[:, None] - trained.sidereal_times_h + 12) % 24 - 12)
    nearest, scans = np.argsort(apart_h, axis=1)[:, :2].T, np.arange(len(apart_h))
    is_near = apart_h[scans, nearest] <= SAME_SCAN_H
    rows = trained.row_lookup[nearest[:, observed.scan], *ends]
    reach = SAME_BASELINE_FRACTION * 1e9 * np.maximum(trained.length_glambda[rows], _SHORT_GLAMBDA)
    offsets = np.hypot(sign * observed.u - trained.u[rows], sign * observed.v - trained.v[rows]) / reach
    offsets[(rows < 0) | (ends[0] < 0) | ~is_near[:, observed.scan]] = np.inf
    choice = np.argmin([np.bincount(observed.scan, np.minimum(each, 1), len(scans)) for each in offsets], axis=0)
    scan = _of_one_night(observed, np.where(is_near[choice, scans], nearest[choice, scans], -1), apart_h)
    chosen = choice[observed.scan], np.arange(len(observed))
    row = np.where((offsets[chosen] <= 1) & (scan[observed.scan] >= 0), rows[chosen], -1)
    return RowMatch(observed, trained, row, station, scan)


def _stations(observed: Coverage, trained: Coverage) -> np.ndarray:
    if observed.stations == trained.stations and np.allclose(observed.positions_m, trained.positions_m, rtol=0, atol=1):
        return np.arange(len(trained.stations))
    station = match_stations(observed.stations, observed.positions_m, trained.stations, trained.positions_m)
    # Two dishes of one site have gains of their own, so only the one of the trained name takes its place.
    names = np.array(trained.stations)[station]
    return np.where((np.bincount(station + 1)[station + 1] == 1) | (names == observed.stations), station, -1)


def _of_one_night(observed: Coverage, scan: np.ndarray, apart_h: np.ndarray) -> np.ndarray:
    """Sidereal times repeat each night, and the source does not. A trained scan keeps the night of its nearest."""
    nearest = np.where(scan == scan[:, None], apart_h[np.arange(len(scan)), scan], np.inf).argmin(axis=1)
    return np.where(np.abs(observed.scan_times_h - observed.scan_times_h[nearest]) < _SAME_NIGHT_H, scan, -1)


def _clock(coverage: Coverage, rows: np.ndarray) -> str:
    minutes = np.round(60 * coverage.scan_times_h[np.unique(coverage.scan[rows])]).astype(int)
    return _some([f"{each // 60 % 24:02d}:{each % 60:02d}" for each in minutes]) + " UTC"


def _some(words: list[str], shown: int = 3) -> str:
    return ", ".join(words[:shown]) + (f" and {len(words) - shown} more" if len(words) > shown else "")
