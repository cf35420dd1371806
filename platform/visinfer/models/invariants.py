"""Inputs that station phases cannot change: amplitudes, closure phases and polarisation fractions.

Each baseline and each closure triangle is a token, which is pooled onto fixed anchors in the Fourier plane by a
Gaussian kernel and its own precision (a set convolution; Gordon et al. 2020). The result has the same size and meaning
for any coverage, in any order, with any rows missing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from visinfer.arrays.complex import Complex
from visinfer.arrays.ops import Array, ops_of
from visinfer.errors import VisinferError
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track, as_track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.closure import triangles
from visinfer.vlbi.coverage import Coverage

Anchors = dict[str, np.ndarray]

_MAX_TRIANGLES = 100_000
# Stored with the anchors, and read from there, so that a change here cannot change a trained model's features.
_CONSTANTS = {
    "kernel_width": 0.5,
    # Thermal noise at which a token's weight halves.
    "baseline_noise_jy": 0.015,
    "triangle_noise_jy": 0.03,
    # Floors that keep the inputs smooth near the nulls of Stokes I.
    "amplitude_floor_jy": 0.02,
    "fraction_floor_jy": 0.05,
    "fraction_scale": 4.0,
    "log_typical": -2.0,
    "log_scale": 1.5,
    # The weight at which a mean is halved, so that an empty anchor reads zero; and at which an anchor reads half empty.
    "damping": 0.05,
    "half_weight": 0.5,
}


class Measured(NamedTuple):
    """Some quantities, and whether they were measured, each (..., tokens)."""

    quantities: list[Array]
    present: Array


class Pooled(NamedTuple):
    """The weighted means of some quantities, (..., quantities, anchors), and their weight, (..., 1, anchors)."""

    means: Array
    weight: Array


def _tokens(coverage: Coverage, simulator: Simulator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Baselines (rows, 2) and triangles (triangles, 4) in Gλ, and the rows of each triangle."""
    rows = triangles(coverage, simulator.usable(coverage))
    if rows.shape[1] > _MAX_TRIANGLES:
        raise VisinferError(f"{coverage.name}: has {rows.shape[1]:,} triangles, over the limit of {_MAX_TRIANGLES:,}")
    uv = np.column_stack([coverage.u, coverage.v]) / 1e9
    return uv, np.hstack([uv[rows[0]], uv[rows[1]]]), rows


def _spread(points: np.ndarray, spacing: float) -> np.ndarray:
    """The centres of groups of points, each within `spacing` of its first member."""
    centres = []
    while len(points):
        near = np.linalg.norm(points - points[0], axis=1) <= spacing
        centres.append(points[near].mean(axis=0))
        points = points[~near]
    return np.reshape(centres, (-1, points.shape[1]))


def require_triangles(coverages: Sequence[Coverage], simulator: Simulator) -> None:
    if not sum(_tokens(coverage, simulator)[2].size for coverage in coverages):
        raise VisinferError(f"{coverages[0].name}: has no closure triangle of three separate sites")


def place_anchors(coverages: Sequence[Coverage], simulator: Simulator, spacing_glambda: float) -> Anchors:
    require_triangles(coverages, simulator)
    tokens = [_tokens(coverage, simulator) for coverage in coverages]
    baselines = np.vstack([uv[simulator.usable(each)] for (uv, _, _), each in zip(tokens, coverages, strict=True)])
    closures = np.vstack([closure for _, closure, _ in tokens])
    return {
        "baselines": _spread(baselines, spacing_glambda),
        "triangles": _spread(closures, spacing_glambda * np.sqrt(2)),
        "spacing_glambda": np.array(spacing_glambda),
    } | {name: np.array([value]) for name, value in _CONSTANTS.items()}


def pooling_arrays(coverage: Coverage, simulator: Simulator, anchors: Anchors) -> Track:
    uv, closure, rows = _tokens(coverage, simulator)
    width = anchors["kernel_width"].item() * float(anchors["spacing_glambda"])

    def kernel(points: np.ndarray, centres: np.ndarray, width: float, variance: np.ndarray) -> np.ndarray:
        distance = cdist(points, centres, "sqeuclidean") / width**2
        return np.where(distance < 25, np.exp(-np.minimum(distance, 25) / 2), 0) / (1 + variance[:, None])

    closure_variance = (coverage.sigma_jy[rows] ** 2).sum(axis=0) / anchors["triangle_noise_jy"] ** 2
    baseline_variance = (coverage.sigma_jy / anchors["baseline_noise_jy"]) ** 2
    arrays = {
        "triangle_rows": rows,
        "baseline_pool": kernel(uv, anchors["baselines"], width, baseline_variance),
        "triangle_pool": kernel(closure, anchors["triangles"], width * np.sqrt(2), closure_variance),
    }
    return as_track(arrays | constants_of(anchors))


def constants_of(anchors: Anchors) -> Anchors:
    return {name: anchors[name] for name in _CONSTANTS}


def invariants_of(visibilities: Visibilities, track: Track) -> dict[str, Measured]:
    """Amplitudes and polarisation fractions for each row, and closure phases for each triangle."""
    ops = ops_of(visibilities.present)
    intensity, present = visibilities.values[..., 0, :], visibilities.present[..., 0, :]
    amplitude = ops.sqrt(intensity.power() + 1e-12)
    phasor = intensity * (1 / amplitude)
    ab, bc, ac = (track["triangle_rows"][side] for side in range(3))
    closure = phasor.take(ab) * phasor.take(bc) * phasor.take(ac).conj()
    closed = ops.take(present, ab, axis=-1) * ops.take(present, bc, axis=-1) * ops.take(present, ac, axis=-1)
    log_amplitude = track["log_scale"] * (ops.log(amplitude + track["amplitude_floor_jy"]) - track["log_typical"])
    found = {"amplitude": Measured([log_amplitude], present), "closure": Measured([closure.real, closure.imag], closed)}
    if (planes := visibilities.present.shape[-2]) > 1:
        scale = phasor.conj() * (track["fraction_scale"] / (amplitude + track["fraction_floor_jy"]))
        fractions: list[Complex] = [visibilities.values[..., index, :] * scale for index in range(1, planes)]
        parts = [ops.tanh(part) for fraction in fractions for part in (fraction.real, fraction.imag)]
        found["polarisation"] = Measured(parts, visibilities.present[..., 1, :])
    return found


def pool_invariants(visibilities: Visibilities, track: Track) -> dict[str, Pooled]:
    return {
        name: weighted_means(*each, track["triangle_pool" if name == "closure" else "baseline_pool"], track["damping"])
        for name, each in invariants_of(visibilities, track).items()
    }


def weighted_means(quantities: list[Array], present: Array, kernel: Array, damping: Array) -> Pooled:
    ops = ops_of(present)
    tokens = ops.stack([present, *(quantity * present for quantity in quantities)], axis=-2)
    flat = ops.reshape(tokens, (int(np.prod(tokens.shape[:-1])), tokens.shape[-1]))
    sums = ops.reshape(ops.matmul(flat, kernel), (*tokens.shape[:-1], kernel.shape[-1]))
    weight = sums[..., :1, :]
    return Pooled(sums[..., 1:, :] / (weight + damping), weight)


def invariant_features(visibilities: Visibilities, track: Track) -> Array:
    """(..., features): the pooled means, and how much data stands behind each."""
    ops = ops_of(visibilities.present)
    pooled = pool_invariants(visibilities, track).values()
    half = track["half_weight"]
    parts = [part for means, weight in pooled for part in (means, half / (weight + half))]
    return ops.concatenate([ops.reshape(part, (*part.shape[:-2], -1)) for part in parts], axis=-1)


def amplitude_jy(feature: np.ndarray, anchors: Anchors) -> np.ndarray:
    return np.exp(feature / anchors["log_scale"] + anchors["log_typical"]) - anchors["amplitude_floor_jy"]
