"""From a file's raw rows to one visibility for each baseline and scan."""

from dataclasses import replace

import numpy as np

from visinfer.errors import VisinferError
from visinfer.vlbi.alignment import align, complex_sums
from visinfer.vlbi.cleaning import cleaned, require_rows
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.rows import RawRows
from visinfer.vlbi.scans import find_scans

MAX_AVERAGED_ROWS = 20_000
UNTIED = "whose station phases cannot be tied to the rest of their scan"
# The share of a baseline's power that its phases must cancel, before a scan's records are aligned.
_DECOHERED = 0.2


def average_scans(raw: RawRows, name: str, *, scan_per_time: bool = False) -> Observation:
    """The inverse-variance mean over each scan and over the bands. A plan or a mock has one time for each scan."""
    read = len(raw) + sum(raw.flagged.values())
    raw = cleaned(raw)
    baseline = raw.station1 * len(raw.stations) + raw.station2
    scan = np.unique(raw.time_h, return_inverse=True)[1] if scan_per_time else find_scans(raw.time_h, baseline)
    if (count := len(np.unique(scan * len(raw.stations) ** 2 + baseline))) > MAX_AVERAGED_ROWS:
        raise VisinferError(f"has {count:,} rows after scan averaging, over the limit of {MAX_AVERAGED_ROWS:,}")
    raw, scan = _aligned(raw, scan)

    shape = (int(scan.max()) + 1, len(raw.stations), len(raw.stations))
    cells, row = np.unique(np.ravel_multi_index((scan, raw.station1, raw.station2), shape), return_inverse=True)
    row_scan, station1, station2 = np.unravel_index(cells, shape)
    values, sigma_jy = weighted_means(row, raw.visibilities, raw.weights, len(cells))
    u, v = (np.bincount(row, raw.weights[0] * each) * sigma_jy[0] ** 2 for each in (raw.u, raw.v))
    coverage = Coverage(
        name=name,
        source=raw.source,
        ra_hours=raw.ra_hours,
        dec_deg=raw.dec_deg,
        frequency_hz=float(np.unique(raw.frequency_hz).mean()),
        mjd=raw.mjd,
        stations=tuple(raw.stations),
        positions_m=raw.positions_m,
        scan_times_h=np.bincount(scan, raw.time_h) / np.bincount(scan),
        scan=row_scan,
        station1=station1,
        station2=station2,
        u=u,
        v=v,
        sigma_jy=sigma_jy[0],
        sigma_cross_jy=sigma_jy[1],
    )
    return Observation(coverage, values, rows_read=read, flagged=raw.flagged)


def weighted_means(
    row: np.ndarray, values: np.ndarray, weights: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sigma of each of `size` rows, from (Stokes, parts). Both are 0 where there is no weight."""
    totals = np.array([np.bincount(row, each, size) for each in weights])
    variance = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    return np.array([complex_sums(row, each, size) for each in weights * values]) * variance, np.sqrt(variance)


def _aligned(raw: RawRows, scan: np.ndarray) -> tuple[RawRows, np.ndarray]:
    """First the records of each band's scan, where they would cancel, and then the bands."""
    bands, band = np.unique(raw.frequency_hz, return_inverse=True)
    turn, lost = np.ones(len(raw), complex), np.zeros(len(raw), bool)

    def apply(rows: np.ndarray, group: np.ndarray, layer: np.ndarray) -> None:
        ends = raw.station1[rows], raw.station2[rows]
        found = align(raw.visibilities[0, rows] * turn[rows], raw.weights[0, rows], group, layer, ends)
        turn[rows], lost[rows] = turn[rows] * found.turn, found.lost

    group = scan * len(bands) + band
    if (rows := np.isin(group, _decohered(raw, group))).any():
        record = np.unique(raw.time_h[rows], return_inverse=True)[1]
        first = np.full(group.max() + 1, record.max())
        np.minimum.at(first, group[rows], record)
        apply(rows, group[rows], record - first[group[rows]])
    if len(bands) > 1:
        apply(~lost, scan[~lost], band[~lost])
    raw = replace(raw, visibilities=raw.visibilities * turn).without(lost, UNTIED)
    require_rows(raw)
    return raw, np.unique(scan[~lost], return_inverse=True)[1]


def _decohered(raw: RawRows, group: np.ndarray) -> np.ndarray:
    """The groups in which some baseline's phases scatter far beyond its noise."""
    pairs = len(raw.stations) ** 2
    cells, cell = np.unique(group * pairs + raw.station1 * len(raw.stations) + raw.station2, return_inverse=True)
    values, weights = raw.visibilities[0], raw.weights[0]
    total, freedom = np.bincount(cell, weights), 2 * (np.bincount(cell) - 1)
    incoherent = np.bincount(cell, weights * np.abs(values)) ** 2 / total
    cancelled = incoherent - np.abs(complex_sums(cell, weights * values, len(cells))) ** 2 / total
    return cells[cancelled - 3 * freedom - 30 > _DECOHERED * incoherent] // pairs
