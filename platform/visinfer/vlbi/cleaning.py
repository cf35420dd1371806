"""From a file's rows to those that can be averaged: each measured once, between two of the array's stations."""

from dataclasses import replace

import numpy as np

from visinfer.errors import VisinferError
from visinfer.vlbi.geometry import MERGED, with_bands_found
from visinfer.vlbi.rows import RawRows
from visinfer.vlbi.stations import BY_CODE, built_in, station_code

MAX_STATIONS = 64
MAX_BANDS, _WIDEST_BANDS = 256, 0.1
# A larger share of rows that repeat another with a different value is no accident.
_MAX_CONFLICTS = 0.02


def cleaned(raw: RawRows) -> RawRows:
    """Stations are in order of longitude and under their standard names, and `station1 < station2`."""
    numbers = np.isfinite(raw.visibilities[0]) & np.isfinite(raw.u + raw.v + raw.time_h)
    raw = raw.without(~numbers, "with a missing value")
    raw = raw.without(raw.weights[0] == 0, "without weight")
    raw = raw.without(raw.station1 == raw.station2, "autocorrelations")
    require_rows(raw)
    raw = _with_standard_stations(with_bands_found(_located(raw)))
    bands_hz = np.unique(raw.frequency_hz)
    if len(bands_hz) > MAX_BANDS or bands_hz[-1] > bands_hz[0] * (1 + _WIDEST_BANDS):
        raise VisinferError(
            f"holds {len(bands_hz):,} bands from {bands_hz[0] / 1e9:.4g} to {bands_hz[-1] / 1e9:.4g} GHz; up to "
            f"{MAX_BANDS} within {_WIDEST_BANDS:.0%} can be averaged, so split it by frequency"
        )
    return _without_repeats(raw)


def require_rows(raw: RawRows) -> None:
    if not len(raw):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in raw.flagged.items())
        raise VisinferError(f"has no usable visibilities ({reasons or 'no rows'})")


def _located(raw: RawRows) -> RawRows:
    """Without the stations that have no rows. A built-in one may lack its position."""
    used, ends = np.unique([raw.station1, raw.station2], return_inverse=True)
    if len(used) > MAX_STATIONS * 8:  # subarrays list a station again
        raise VisinferError(f"has {len(used):,} stations, over the limit of {MAX_STATIONS}")
    names, positions_m = [raw.stations[index] for index in used], raw.positions_m[used].astype(float)
    for name, position in zip(names, positions_m, strict=True):
        if not position.any() and station_code(name) in BY_CODE:
            position[:] = BY_CODE[station_code(name)].position_m
        if not np.abs(position).max() < 1e10:
            raise VisinferError(f"the position of the station {name!r} is not a place")
    return replace(raw, stations=names, positions_m=positions_m, station1=ends[0], station2=ends[1])


def _with_standard_stations(raw: RawRows) -> RawRows:
    """Entries for one station become one, unless they observe together, as SMA and its reference antenna can."""
    known = built_in(raw.stations, raw.positions_m)
    entries: dict[str, list[int]] = {}

    def times(numbers: list[int]) -> np.ndarray:
        return raw.time_h[np.isin(raw.station1, numbers) | np.isin(raw.station2, numbers)]

    for number in sorted(range(len(known)), key=lambda n: (raw.stations[n].upper() not in BY_CODE, raw.stations[n])):
        station, own = known[number], raw.stations[number]
        name = station.code if station else own
        if station and own != raw.stations[entries.get(name, [number])[0]]:
            name = f"{name}/{own}" if np.isin(times([number]), times(entries[name])).any() else name
        entries.setdefault(name, []).append(number)
    if len(entries) > MAX_STATIONS:
        raise VisinferError(f"has {len(entries)} stations, over the limit of {MAX_STATIONS}")

    def longitude(name: str) -> float:
        station = known[entries[name][0]]
        x, y, _ = station.position_m if station else raw.positions_m[entries[name][0]]
        return float(np.arctan2(y, x))

    names, rank = sorted(entries, key=longitude), np.zeros(len(known), int)
    for number, name in enumerate(names):
        rank[entries[name]] = number
    first, second = rank[raw.station1], rank[raw.station2]
    sign = np.where(first < second, 1, -1)
    raw = replace(
        raw,
        stations=names,
        positions_m=raw.positions_m[[entries[name][0] for name in names]],
        station1=np.minimum(first, second),
        station2=np.maximum(first, second),
        u=sign * raw.u,
        v=sign * raw.v,
        visibilities=np.where(sign > 0, raw.visibilities, raw.visibilities.conj()),
    ).without(first == second, "autocorrelations")
    require_rows(raw)
    return raw


def _without_repeats(raw: RawRows) -> RawRows:
    """A row that repeats a time, baseline and band is not a second measurement."""
    keys = np.stack([raw.time_h, raw.station1 * len(raw.stations) + raw.station2, raw.frequency_hz])
    order = np.lexsort(keys)
    repeats = ~np.diff(keys[:, order]).any(axis=0)
    differs = np.abs(np.diff(raw.visibilities[0, order])) ** 2 * raw.weights[0, order[1:]] > 0.01
    if (count := int((repeats & differs).sum())) > _MAX_CONFLICTS * len(raw):
        raise VisinferError(
            f"{count:,} of its rows repeat a time and a baseline with another value, as in merged bands that have "
            f"lost their frequencies, or in rounded times; {MERGED}, and every digit of the times"
        )
    return raw.without(np.isin(np.arange(len(raw)), order[1:][repeats]), "repeats of another row")
