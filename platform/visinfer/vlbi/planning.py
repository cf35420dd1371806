"""Coverage that has not been observed: a schedule for an array, or random tracks."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from visinfer.errors import VisinferError, reading
from visinfer.io.location import Location
from visinfer.io.settings import Settings, read_yaml, unknown
from visinfer.vlbi.averaging import MAX_AVERAGED_ROWS, average_scans
from visinfer.vlbi.catalogue import Pointing
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.ehtim_bridge import quiet_ehtim, raw_rows
from visinfer.vlbi.stations import STATIONS, station_code

BUILT_IN_PLANS = {"eht-2017": Path(__file__).parent / "data" / "eht-2017.yaml"}
_RANDOM_SCANS = (8, 28)
_FULL_TRACK_STEP = 7


class Schedule(Settings):
    """Evenly spaced scans, by the stations of an ehtim `array` file or of the built-in table."""

    array: str | None = None
    stations: tuple[str, ...] | None = None
    mjd: int = Field(ge=40_000, le=90_000)
    frequency_ghz: PositiveFloat
    bandwidth_ghz: PositiveFloat = 2
    start_h: float = Field(0, ge=0, le=24)
    stop_h: float = Field(24, gt=0, le=48)
    cadence_s: float = Field(ge=60)
    integration_s: PositiveFloat

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.array or self.stations):
            raise ValueError("give an ehtim `array` file, or `stations` of the built-in table")
        if self.stop_h <= self.start_h:
            raise ValueError("stop_h must be after start_h; past midnight, count on from 24")
        return self


def read_plan(location: Location, source: Pointing) -> Coverage:
    if "families" in (document := read_yaml(location)):
        raise VisinferError("is a search space, not the schedule of an observation")
    schedule = Schedule.checked(document)
    if schedule.array:
        schedule = schedule.model_copy(update={"array": str(location.parent / schedule.array)})
    return plan_track(schedule, source, location.stem)


def plan_track(schedule: Schedule, source: Pointing, name: str) -> Coverage:
    with quiet_ehtim() as ehtim:
        array = _array(ehtim, schedule)
        scans = (schedule.stop_h - schedule.start_h) * 3600 / schedule.cadence_s
        if scans * len(array.tarr) * (len(array.tarr) - 1) / 2 > 10 * MAX_AVERAGED_ROWS:
            raise VisinferError(f"would give more rows than the limit of {MAX_AVERAGED_ROWS:,}; raise cadence_s")
        band = schedule.frequency_ghz * 1e9, schedule.bandwidth_ghz * 1e9
        times = schedule.integration_s, schedule.cadence_s, schedule.start_h, schedule.stop_h
        obsdata = array.obsdata(source.ra_hours, source.dec_deg, *band, *times, mjd=schedule.mjd)
    obsdata.data["qvis"] = 1  # planned stations record both hands
    return average_scans(replace(raw_rows(obsdata), source=source.name), name, scan_per_time=True).coverage


def _array(ehtim: Any, schedule: Schedule) -> Any:
    if schedule.array:
        with reading(schedule.array, "an ehtim array file"), tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(Location.of(schedule.array).read(1_000_000))
            table = ehtim.array.load_txt(copy.name).tarr
        rows = {station_code(str(name)): index for index, name in enumerate(table["site"])}
    else:
        table = np.zeros(len(STATIONS), ehtim.const_def.DTARR)
        table["site"] = [station.code for station in STATIONS]
        table["x"], table["y"], table["z"] = np.array([station.position_m for station in STATIONS]).T
        table["sefdr"] = table["sefdl"] = [station.sefd_jy for station in STATIONS]
        rows = {station.code: index for index, station in enumerate(STATIONS)}
    for name in schedule.stations or ():
        if station_code(name) not in rows:
            raise VisinferError(unknown("station", name, rows))
    return ehtim.array.Array(table[sorted({rows[station_code(name)] for name in schedule.stations or rows})])


def random_tracks(count: int, source: Pointing, like: Coverage, seed: int) -> list[Coverage]:
    """Tracks of the built-in stations near the frequency of `like`.

    The first has every station for as long as the source is up. The others vary in stations, hours and sensitivity.
    """
    first_h = (source.ra_hours - like.sidereal_times_h[0] + like.scan_times_h[0] - 6) % 24
    schedule = Schedule(
        stations=tuple(station.code for station in STATIONS),
        mjd=like.mjd,
        frequency_ghz=like.frequency_hz / 1e9,
        start_h=first_h,
        stop_h=first_h + 24,
        cadence_s=240,
        integration_s=240,
    )
    dense = plan_track(schedule, source, "random-0")
    busy = np.flatnonzero(np.bincount(dense.scan) >= 3)
    tracks = [_keep(dense, np.isin(dense.scan, busy[::_FULL_TRACK_STEP]))]
    rng = np.random.default_rng(seed)
    while len(tracks) < count:
        start, stop = np.sort(rng.beta(0.3, 0.3, 2) * len(busy)).astype(int)
        scans = rng.permutation(busy[start:stop])[: rng.integers(*_RANDOM_SCANS)]
        active = rng.random(len(dense.stations)) < 0.88
        rows = np.isin(dense.scan, scans) & active[dense.station1] & active[dense.station2]
        if stop - start < len(busy) / 3 or rows.sum() < 40:
            continue
        noise = rng.lognormal(0.1, 0.35, len(dense.stations))
        sigma = dense.sigma_jy * noise[dense.station1] * noise[dense.station2]
        track = replace(dense, name=f"random-{len(tracks)}", sigma_jy=sigma, sigma_cross_jy=sigma)
        tracks.append(_keep(track, rows))
    return tracks[:count]


def _keep(coverage: Coverage, rows: np.ndarray) -> Coverage:
    kept = coverage.select(rows)
    scans, scan = np.unique(kept.scan, return_inverse=True)
    return replace(kept, scan=scan, scan_times_h=kept.scan_times_h[scans])
