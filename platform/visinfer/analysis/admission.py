"""Whether a model can take an observation, and the observation as that model's input."""

import shlex
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from visinfer.analysis.model import Model
from visinfer.arrays.complex import Complex
from visinfer.errors import VisinferError
from visinfer.simulation.sampling import SAME_BAND
from visinfer.simulation.source import require_target
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.closure import triangles, twin_closures
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.geometry import MERGED
from visinfer.vlbi.groups import station_groups
from visinfer.vlbi.matching import Placed, RowMatch, match_rows
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.rows import RowCounts, too_short

# The 2017 bands are 0.9% apart, and the four of 2018 span 7%.
_SAME_FREQUENCY, _ANY_COVERAGE_FREQUENCY = 0.006, 0.1
# Shares of the file's rows that must be known to the model, and of a trained coverage that the file must still have.
_MIN_KNOWN, _MIN_KEPT = 0.9, 0.4
_MAX_NOISE_RATIO = 3.0
_NEAR_GLAMBDA = 0.4
# Beyond their noise, the releases' twin closures stay within this. Once bands are averaged unaligned, over half do not.
_CLOSES_WITHIN, _MAX_UNCLOSED, _FEW_UNCLOSED = 0.15, 0.4, 4


class Admitted(NamedTuple):
    """`visibilities`, (1, Stokes, rows), lie on `coverage`: a trained one, or the file's own."""

    coverage: Coverage
    visibilities: Visibilities
    counts: RowCounts


def admit(model: Model, observation: Observation, *, allow_uncalibrated: bool) -> Admitted:
    observed, label = observation.coverage, observation.label
    require_target(model.source, observed, label)
    if (
        not model.simulator.is_like_real_data
        and not allow_uncalibrated
        and observation.mock_noise not in ("none", "thermal")
    ):
        raise VisinferError(
            f"{label}: the model was trained with {model.protocol.noise!r} noise and no station phases, so on real "
            "data it would read the atmosphere. Train with `noise: realistic`, or pass --allow-uncalibrated for the "
            "paper's numbers"
        )
    _require_closure(observation)
    planes = len(model.protocol.stokes)
    if planes > 1 and not observed.polarised.any():
        raise VisinferError(
            f"{label}: holds Stokes I only (its cross-hands are missing or dummies), but the model needs "
            f"{model.protocol.stokes}; use a polarised release, or a Stokes I model"
        )
    tolerance = _ANY_COVERAGE_FREQUENCY if model.family.any_coverage else _SAME_FREQUENCY
    candidates = [c for c in model.coverages.values() if abs(observed.frequency_hz / c.frequency_hz - 1) <= tolerance]
    if not candidates:
        trained = ", ".join(sorted({f"{each.frequency_hz / 1e9:.2f}" for each in model.coverages.values()}))
        near = any(abs(observed.frequency_hz / each.frequency_hz - 1) < SAME_BAND for each in model.coverages.values())
        cause = f"is at {observed.frequency_hz / 1e9:.2f} GHz, but the model was trained at {trained} GHz"
        raise _refusal(model, label, cause, None if near else "LIBRARY_AT_THAT_FREQUENCY")
    if model.family.any_coverage:
        _require_familiar(model, observation)
        sigma_jy = np.array([observed.sigma_jy, observed.sigma_cross_jy])
        coverage, placed, unused = observed, Placed(observation.visibilities, sigma_jy, {}), {}
    else:
        match = _best_match(model, observation, candidates)
        coverage, placed = match.trained, match.place(observation)
        unused = match.reasons() | placed.untied

    measured, usable = placed.sigma_jy[0] > 0, model.simulator.usable(coverage)
    merged = len(observed) - sum(unused.values()) - int(measured.sum())
    kept = measured & ~_too_noisy(model, observation, coverage, placed.sigma_jy)
    if kept.sum() < _MIN_KEPT * len(coverage):
        raise _refusal(model, label, _too_few(coverage, kept))
    short = coverage.length_glambda < model.source.min_baseline_glambda
    left_out = {
        f"over {_MAX_NOISE_RATIO:g} times as noisy as in training": measured & ~kept,
        too_short(model.source.min_baseline_glambda): kept & ~usable & short,
        "on baselines that the model was trained without": kept & ~usable & ~short,
    }
    unused |= {reason: int(rows.sum()) for reason, rows in left_out.items() if rows.any()}
    polarised = (placed.sigma_jy[1] > 0) & coverage.polarised
    present = np.array([[kept, *[kept & polarised] * (planes - 1)]], np.float32) * usable
    counts = replace(observation.counts, merged=observation.counts.merged + merged, unused=unused)
    return Admitted(coverage, Visibilities(Complex.of(placed.visibilities[None, :planes] * kept), present), counts)


def _require_closure(observation: Observation) -> None:
    closures, errors = twin_closures(observation.coverage, observation.visibilities[0])
    unclosed = int((np.abs(closures) > _CLOSES_WITHIN + 3 * errors).sum())
    if unclosed > max(_MAX_UNCLOSED * len(closures), _FEW_UNCLOSED):
        raise VisinferError(
            f"{observation.label}: two dishes of one site disagree in {unclosed} of {len(closures)} closure amplitudes "
            "that must be 1, so its baselines have lost amplitude. That happens when merged bands are averaged with "
            f"their station phases unaligned, as ehtim does on loading several IFs; {MERGED}, as they were before"
        )


def _refusal(model: Model, label: str, cause: str, library: str | None = None, first: str = "") -> VisinferError:
    """`library` stands in for the model's own where that would not do. `first` is what to try before training."""
    library, stokes = library or shlex.quote(model.metadata.library), model.protocol.stokes
    options = f" --stokes {stokes}" if stokes != "I" else ""
    return VisinferError(
        f"{label}: {cause}. {f'{first}; otherwise train' if first else 'Train'} for it with "
        f"`visinfer observe {library} --coverage {shlex.quote(label)}{options} --out new-data && "
        f"visinfer sweep {'polarised' if options else 'default'} --data new-data --name new-model`"
    )


def _best_match(model: Model, observation: Observation, candidates: list[Coverage]) -> RowMatch:
    observed = observation.coverage

    def fit(match: RowMatch) -> tuple[bool, float, float]:
        placed = match.row[match.row >= 0]
        known, kept = len(placed) / len(observed), np.count_nonzero(np.bincount(placed)) / len(match.trained)
        return known >= _MIN_KNOWN, round(known * kept, 6), -abs(match.trained.frequency_hz - observed.frequency_hz)

    match = max((match_rows(observed, each) for each in candidates), key=fit)
    if (lacking := int((match.row < 0).sum())) > (1 - _MIN_KNOWN) * len(observed):
        reasons = "; ".join(f"{count} {reason}" for reason, count in match.reasons().items())
        cause = f"{lacking} of its {len(observed)} rows are not on the nearest trained coverage, {match.trained.name}"
        first = ""
        if (span_h := np.ptp(observed.scan_times_h)) > 20:
            first = f"It spans {span_h:.0f} hours, so give each night as a file of its own"
        elif observed.mjd == match.trained.mjd and (match.station >= 0).all():
            first = "It is of the same night, so if it was averaged over more than 10 minutes, give it unaveraged"
        raise _refusal(model, observation.label, f"{cause} ({reasons})", first=first)
    return match


def _too_few(trained: Coverage, kept: np.ndarray) -> str:
    stations = [name for name, rows in station_groups(trained).items() if not kept[rows].any()]
    scans = len(trained.scan_times_h)
    lacks = [f"the station(s) {', '.join(stations)}"] * bool(stations)
    lacks += [f"{absent} of the {scans} scans"] if (absent := scans - len(set(trained.scan[kept].tolist()))) else []
    cause = f"has only {kept.sum()} of the {len(trained)} rows of the trained coverage {trained.name}"
    return f"{cause}: it lacks {' and '.join(lacks)}" if lacks else cause


def _too_noisy(model: Model, observation: Observation, trained: Coverage, sigma_jy: np.ndarray) -> np.ndarray:
    """The model weighs each row by the noise that it was trained with. A far noisier one counts as flagged."""
    ratio = sigma_jy[0] / trained.sigma_jy
    if len(model.protocol.stokes) > 1:
        ratio = np.maximum(ratio, sigma_jy[1] / np.where(trained.polarised, trained.sigma_cross_jy, np.inf))
    if (noisy := ratio > _MAX_NOISE_RATIO).any():
        _require_noise(model, observation, np.median(ratio[ratio > 0]))
        for station, rows in station_groups(trained).items():
            if (noisy & rows).any():
                _require_noise(model, observation, np.median(ratio[rows & (ratio > 0)]), f" at {station}")
    return noisy


def _require_noise(model: Model, observation: Observation, ratio: float, where: str = "") -> None:
    if ratio > _MAX_NOISE_RATIO:
        cause = f"its thermal noise{where} is {ratio:.1f} times what the model was trained with"
        first = "If a systematic error budget was added to it, give the file without"
        raise _refusal(model, observation.label, cause, first=first)


def _require_familiar(model: Model, observation: Observation) -> None:
    observed, usable = observation.coverage, model.simulator.usable(observation.coverage)
    baselines, fewest_triangles, most_noise_jy = model.envelope
    uv = np.column_stack([observed.u, observed.v])[usable] / 1e9
    known = cdist(uv, baselines).min(axis=1) <= _NEAR_GLAMBDA
    if known.sum() < _MIN_KNOWN * len(uv):
        strange = {name: np.count_nonzero(rows[usable] & ~known) for name, rows in station_groups(observed).items()}
        cause = (
            f"only {known.sum()} of its {len(uv)} baselines lie near one that the model was trained on; "
            f"{max(strange.values())} of the others are to the station {max(strange, key=strange.__getitem__)}"
        )
        raise _refusal(model, observation.label, cause)
    if (count := triangles(observed, usable).shape[1]) < _MIN_KEPT * fewest_triangles:
        cause = f"has {count} closure triangles, and the sparsest training track had {fewest_triangles}"
        raise _refusal(model, observation.label, cause)
    _require_noise(model, observation, np.median(observed.sigma_jy) / most_noise_jy)
