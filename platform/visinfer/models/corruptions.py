"""What the atmosphere, the stations and flagging do to clean visibilities."""

import math

from visinfer.models.noise import Noise
from visinfer.models.ops import Array, ops_of
from visinfer.models.polarisation import corrupt_polarisation
from visinfer.models.tracks import Instrument, Track
from visinfer.models.visibilities import Complex, Visibilities

# The chance of losing each, in the worst-flagged samples. Most samples lose far less.
_LOSE_ROW, _LOSE_SCAN, _LOSE_STATION, _LOSE_TRACK_END = 0.2, 0.3, 0.15, 0.3


def corrupt(
    clean: Complex,
    track: Track,
    instrument: Instrument,
    noise: Noise,
    *,
    source: Noise | None = None,
    flag: bool = True,
    phases: bool = True,
) -> Visibilities:
    """`clean` is (..., Stokes, rows), and `noise` has a key for each of its leading entries.

    What belongs to the source, and not to the night, is drawn from `source`, whose keys the epochs of a series share.
    Thermal noise is circular, so leaving out station `phases` does not change the distribution of any gain invariant.
    """
    ops = ops_of(clean.real)
    shape = tuple(clean.real.shape[-2:])
    present = ops.broadcast_to(track["usable"], clean.real.shape)
    if instrument.noise == "none":
        return Visibilities(clean, present)
    variance = track["sigma_jy"] ** 2
    if instrument.noise == "realistic":
        if shape[0] > 1:
            clean = corrupt_polarisation(clean, track, instrument.source, noise)
        clean = _apply_gains(clean, track, instrument.source.flux_log_sigma, noise, source or noise, phases=phases)
        variance = variance + instrument.source.non_closing**2 * clean.power()
        if flag:
            present = present * _unflagged(track, noise)[..., None, :]
    return Visibilities(clean + Complex(noise.normal(*shape), noise.normal(*shape)) * ops.sqrt(variance), present)


def _apply_gains(
    clean: Complex, track: Track, flux_log_sigma: float, noise: Noise, source: Noise, *, phases: bool
) -> Complex:
    """g₁ g₂* V, with the error of the compact flux."""
    ops = ops_of(noise.keys)
    scans, stations = track["field_rotation_rad"].shape
    first, second = (track["scan"] * stations + track[end] for end in ("station1", "station2"))

    def on_rows(by_station: Array, sign: int) -> Array:
        flat = ops.reshape(by_station, (*noise.keys.shape, 1, scans * stations))
        return ops.take(flat, first, axis=-1) + sign * ops.take(flat, second, axis=-1)

    log_gain = noise.normal(1, stations) * track["gain_per_track"] + source.normal(1, 1) * (flux_log_sigma / 2)
    scaled = clean * ops.exp(on_rows(log_gain + noise.normal(scans, stations) * track["gain_per_scan"], 1))
    phase = noise.uniform(scans, stations) * (2 * math.pi)
    return scaled * Complex.turn(on_rows(phase, -1)) if phases else scaled


def _unflagged(track: Track, noise: Noise) -> Array:
    ops = ops_of(noise.keys)
    scans, stations = track["field_rotation_rad"].shape
    severity = noise.uniform(1) ** 3

    def kept(count: int, chance: float) -> Array:
        return ops.cast(noise.uniform(count) > chance * severity, "float32")

    first, last = (noise.uniform(1) * severity * _LOSE_TRACK_END for _ in range(2))
    within = ops.cast(ops.minimum(track["scan_position"] - first, 1 - last - track["scan_position"]) > 0, "float32")
    station = kept(stations, _LOSE_STATION)
    rows = kept(track["scan"].shape[0], _LOSE_ROW) * ops.take(kept(scans, _LOSE_SCAN) * within, track["scan"], axis=-1)
    return rows * ops.take(station, track["station1"], axis=-1) * ops.take(station, track["station2"], axis=-1)
