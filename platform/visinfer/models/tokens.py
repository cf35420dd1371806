"""Gain-invariant inputs before any pooling: one token for each baseline, and then one for each closure triangle.

A token's channels are, in order: whether it is present; whether it is a triangle; u and v of its first and of its
second side, in units of 8 Gλ; its scan's place in the track, from −1 to 1; its log thermal noise; its log amplitude;
the cosine and sine of its closure phase; and with polarisation, the real and imaginary parts of each fraction. What
does not apply is zero, and so is all of a token that is missing.
"""

import numpy as np

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.invariants import Anchors, constants_of, invariants_of
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track, as_track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.closure import triangles
from visinfer.vlbi.coverage import Coverage

_LONG_GLAMBDA, _TYPICAL_SIGMA_JY = 8, 0.01


def token_arrays(coverage: Coverage, simulator: Simulator, anchors: Anchors) -> Track:
    rows, sides = np.flatnonzero(simulator.usable(coverage)), triangles(coverage, simulator.usable(coverage))
    uv = np.column_stack([coverage.u, coverage.v]) / (1e9 * _LONG_GLAMBDA)
    times = coverage.scan_times_h - coverage.scan_times_h[0]
    place, variance = (2 * times / max(times[-1], 1e-9) - 1)[coverage.scan], coverage.sigma_jy**2

    def described(is_triangle: bool, first: np.ndarray, second: np.ndarray, variance: np.ndarray) -> np.ndarray:
        kind = np.tile([1, is_triangle], (len(first), 1))
        return np.column_stack([kind, uv[first], second, place[first], np.log(variance / _TYPICAL_SIGMA_JY**2) / 2])

    baselines = described(False, rows, 0 * uv[rows], variance[rows])
    closures = described(True, sides[0], uv[sides[1]], variance[sides].sum(axis=0))
    arrays = {"token_rows": rows, "triangle_rows": sides, "token_places": np.vstack([baselines, closures])}
    return as_track(arrays | constants_of(anchors))


def token_features(visibilities: Visibilities, track: Track) -> Array:
    """(..., tokens, channels)."""
    ops, found = ops_of(visibilities.present), invariants_of(visibilities, track)
    rows, triangle_zeros = track["token_rows"], 0 * found["closure"].present

    def on_baselines(values: Array) -> Array:
        return ops.concatenate([ops.take(values, rows, axis=-1), triangle_zeros], axis=-1)

    def on_triangles(values: Array) -> Array:
        return ops.concatenate([0 * ops.take(found["amplitude"].present, rows, axis=-1), values], axis=-1)

    channels = [
        (on_triangles if name == "closure" else on_baselines)(quantity * present)
        for name, (quantities, present) in found.items()
        for quantity in quantities
    ]
    present = on_baselines(found["amplitude"].present) + on_triangles(found["closure"].present)
    return ops.concatenate([present[..., None] * track["token_places"], ops.stack(channels, axis=-1)], axis=-1)
