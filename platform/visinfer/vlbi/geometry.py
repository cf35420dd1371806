"""What a file's u and v say beside its stations and times: their unit, their direction, and each row's frequency."""

from dataclasses import replace
from typing import NamedTuple

import erfa
import numpy as np

from visinfer.errors import VisinferError
from visinfer.vlbi.rows import RawRows
from visinfer.vlbi.scans import record_step_h
from visinfer.vlbi.sky import LIGHT_M_PER_S, SIDEREAL_DAY_H, sidereal_time_h

# How well u and v follow from a file's own positions, as a share of the baseline and in metres.
_SHARE, _POSITION_M = 2e-4, 300
# Shares of the frequency: the error of a row that counts as known, and the least gap between bands. 2017's is 0.009.
_KNOWN, _BETWEEN_BANDS = 7e-4, 4e-3
_LONGEST_RECORD_H = 1 / 6
MERGED = "keep each band in a file or an IF of its own"


class _Fit(NamedTuple):
    """Each row's `scale` on the predicted baseline, that scale's `error`, and the `misfit` left, in its own errors."""

    scale: np.ndarray
    error: np.ndarray
    misfit: np.ndarray

    @property
    def holds(self) -> bool:
        return bool(np.quantile(self.misfit, 0.95) < 3 and (self.error < _KNOWN).any())


def with_bands_found(raw: RawRows) -> RawRows:
    """Bands merged under one frequency show in u and v, which stay in each band's own wavelengths."""
    apart_m = raw.positions_m[raw.station1] - raw.positions_m[raw.station2]
    longest = np.hypot(raw.u, raw.v).max()
    expected = (np.linalg.norm(apart_m, axis=1) * raw.frequency_hz).max() / LIGHT_M_PER_S
    # Projection shortens a baseline, but not by the factor of a wrong unit.
    if not expected / 100 < longest < expected * 100:
        raise VisinferError(f"u and v reach {longest:.3g}, but its stations are {expected:.3g} wavelengths apart")
    # The EHT's files and ehtim's leave out precession, and a correlator's do not.
    frames = np.eye(3), erfa.pmat06(2400000.5, raw.mjd)
    step_h = record_step_h(raw.time_h, raw.station1 * len(raw.stations) + raw.station2, at_most=_LONGEST_RECORD_H)
    fits = [_fit(raw, apart_m, frame, step_h) for frame in frames]
    if np.mean(np.abs(fits[0].scale + 1) < 0.1) > 0.9:
        raise VisinferError(
            "its u and v point from station 1 to station 2, against the standard, so the sky may be turned by 180°; "
            "negate them, and conjugate the visibilities if their phases follow the EHT's sign"
        )
    # Bands that were averaged by scan can have times of their own, which pass for short records.
    if not any(each.holds for each in fits):
        fits = [_fit(raw, apart_m, frame, _LONGEST_RECORD_H) for frame in frames]
    fits = [each for each in fits if each.holds]
    if not fits or any(np.ptp(each.scale[each.error < _KNOWN]) < _BETWEEN_BANDS for each in fits):
        return raw
    return _split(raw, min(fits, key=lambda each: each.misfit.mean()))


def _fit(raw: RawRows, apart_m: np.ndarray, precession: np.ndarray, step_h: float) -> _Fit:
    """A row's time is uncertain by half a record, so it may lie that far along its baseline's track."""
    ra, dec = np.radians([15 * raw.ra_hours, raw.dec_deg])
    east, north = (-np.sin(ra), np.cos(ra), 0), (-np.sin(dec) * np.cos(ra), -np.sin(dec) * np.sin(ra), np.cos(dec))
    x, y, z = precession @ east + 1j * (precession @ north)
    turned = (apart_m[:, 0] + 1j * apart_m[:, 1]) * np.exp(2j * np.pi / 24 * sidereal_time_h(raw.mjd, raw.time_h))
    predicted = x * turned.real + y * turned.imag + z * apart_m[:, 2]
    drift = (y * turned.real - x * turned.imag) * (np.pi * step_h / SIDEREAL_DAY_H)
    with np.errstate(all="ignore"):
        # As shares of the prediction: the real part lies along it, and the imaginary part across.
        ratio, drift = (raw.u + 1j * raw.v) * LIGHT_M_PER_S / raw.frequency_hz / predicted, drift / predicted
        floor = (_SHARE + _POSITION_M / np.abs(predicted)) ** 2
        across = floor + drift.imag**2
        scale = ratio.real - ratio.imag * drift.real * drift.imag / across
        misfit = np.abs(ratio.imag) / np.sqrt(across)
        return _Fit(np.nan_to_num(scale, nan=1), np.sqrt(floor * (1 + drift.real**2 / across)), np.nan_to_num(misfit))


def _split(raw: RawRows, fit: _Fit) -> RawRows:
    known = np.sort(fit.scale[fit.error < _KNOWN])
    bands = np.split(known, np.flatnonzero(np.diff(known) > _BETWEEN_BANDS) + 1)
    scales = np.array([np.median(band) for band in bands])
    band = np.searchsorted((scales[1:] + scales[:-1]) / 2, fit.scale)
    baseline = np.minimum(raw.station1, raw.station2) * len(raw.stations) + np.maximum(raw.station1, raw.station2)
    # A station's wrong position, or a wrong clock, moves each baseline's rows together and smoothly.
    order = np.flatnonzero(fit.error < _KNOWN)
    order = order[np.lexsort((raw.time_h[order], baseline[order]))]
    neighbours = (np.diff(baseline[order]) == 0) & (np.diff(raw.time_h[order]) < 1)
    jumps = neighbours & (np.abs(np.diff(fit.scale[order])) > _BETWEEN_BANDS)
    if not jumps.any():
        return raw
    twins = neighbours & (np.diff(raw.time_h[order]) < 1 / 3600) & (np.diff(band[order]) != 0)
    if len(bands) < 2 or max(map(np.ptp, bands)) > _BETWEEN_BANDS or 2 * twins.sum() < min(map(len, bands)):
        ghz = raw.frequency_hz.mean() * known[[0, -1]] / 1e9
        raise VisinferError(
            f"holds merged bands, at {ghz[0]:.1f} and {ghz[1]:.1f} GHz by its u and v, with only one row for each "
            f"time and baseline, so their station phases cannot be aligned; {MERGED}"
        )
    return replace(raw, frequency_hz=raw.frequency_hz * scales.round(4)[band])
