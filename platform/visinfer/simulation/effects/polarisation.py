"""The measurement equation for circular feeds (Hamaker, Bregman & Sault 1996), less the gain common to both hands."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.arrays.ops import ops_of
from visinfer.simulation.effects.effect import Draws, Effect, scans_and_stations
from visinfer.simulation.source import Source
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.coverage import Coverage


class Feeds(NamedTuple):
    """Leakage into each hand, and each hand's gain, as (..., stations)."""

    leak_right: Complex
    leak_left: Complex
    gain_right: Complex
    gain_left: Complex


@dataclass(frozen=True)
class MixPolarisation(Effect):
    """A Faraday screen's overall rotation, then leakage and R/L gain ratios that hold for the whole track."""

    source: Source

    def arrays(self, coverage: Coverage) -> dict[str, np.ndarray]:
        return self.source.errors_at(coverage.stations, "leakage", "ratio_phase_deg", "ratio_log_amplitude")

    def apply(self, visibilities: Visibilities, track: Track, draws: Draws) -> Visibilities:
        noise, (_, stations) = draws.night, scans_and_stations(track)
        leaks = [Complex(noise.normal(stations), noise.normal(stations)) * track["leakage"] for _ in "RL"]
        half_turn = Complex.turn(noise.normal(stations) * track["ratio_phase_deg"] * (math.pi / 360))
        half_ratio = ops_of(noise.keys).exp(noise.normal(stations) * track["ratio_log_amplitude"] / 2)
        feeds = Feeds(leaks[0], leaks[1], half_turn * half_ratio, half_turn.conj() * (1 / half_ratio))
        screen = Complex.turn(noise.normal(1) * (2 * math.radians(self.source.evpa_sigma_deg)))
        return visibilities._replace(values=measure(visibilities.values, track, feeds, screen))


def measure(stokes: Complex, track: Track, feeds: Feeds, screen: Complex) -> Complex:
    """J₁ B J₂ᴴ on (..., Stokes, rows), in the sky's frame, where leakage turns by twice the field rotation.

    `screen` is exp(2iΔχ) for a rotation of the EVPA by Δχ.
    """
    ops = ops_of(stokes.real)
    i, q, u = (stokes[..., index, :] for index in range(3))
    circular = stokes.real.shape[-2] == 4
    rr, ll = (i + stokes[..., 3, :], i - stokes[..., 3, :]) if circular else (i, i)
    rl, lr = (q + u.times_i()) * screen, (q - u.times_i()) * screen.conj()

    def at(end: str) -> Feeds:
        angles = track["field_rotation_rad"]
        turn = Complex.turn(2 * ops.take(ops.reshape(angles, (-1,)), track["scan"] * angles.shape[1] + track[end]))
        leak_right, leak_left, gain_right, gain_left = (term.take(track[end]) for term in feeds)
        return Feeds(leak_right * turn, leak_left * turn.conj(), gain_right, gain_left)

    one, two = at("station1"), Feeds(*(term.conj() for term in at("station2")))
    rr, rl, lr, ll = (
        rr + one.leak_right * lr,
        rl + one.leak_right * ll,
        lr + one.leak_left * rr,
        ll + one.leak_left * rl,
    )
    rr, rl, lr, ll = (
        rr + two.leak_right * rl,
        rl + two.leak_left * rr,
        lr + two.leak_right * ll,
        ll + two.leak_left * lr,
    )
    rr, rl = rr * (one.gain_right * two.gain_right), rl * (one.gain_right * two.gain_left)
    lr, ll = lr * (one.gain_left * two.gain_right), ll * (one.gain_left * two.gain_left)
    return Complex.stack([rr + ll, rl + lr, (lr - rl).times_i(), *([rr - ll] if circular else [])], -2) * 0.5
