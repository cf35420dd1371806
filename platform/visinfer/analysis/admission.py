"""Whether a model can take an observation, and the observation as that model's input."""

import shlex
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from visinfer.analysis.model import Model
from visinfer.errors import VisinferError
from visinfer.models.visibilities import Complex, Visibilities
from visinfer.tables.recipe import SAME_BAND
from visinfer.vlbi.closure import triangles
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.matching import RowMatch, match_rows
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.sources import require_target

# The 2017 bands are 0.9% apart, and the four of 2018 span 7%.
_SAME_FREQUENCY, _ANY_COVERAGE_FREQUENCY = 0.006, 0.1
# Shares of the file's rows that must be known to the model, and of a trained coverage that the file must still have.
_MIN_KNOWN, _MIN_KEPT = 0.9, 0.4
_MAX_NOISE_RATIO = 3.0
_NEAR_GLAMBDA = 0.4


class Admitted(NamedTuple):
    """`visibilities`, (1, Stokes, rows), lie on `coverage`: a trained one, or the file's own."""

    coverage: Coverage
    visibilities: Visibilities


def admit(model: Model, observation: Observation, *, allow_uncalibrated: bool) -> Admitted:
    observed, label = observation.coverage, observation.label
    require_target(model.source, observed, label)
    if (
        model.protocol.noise != "realistic"
        and not allow_uncalibrated
        and observation.mock_noise not in ("none", "thermal")
    ):
        raise VisinferError(
            f"{label}: the model was trained with {model.protocol.noise!r} noise and no station phases, so on real "
            "data it would read the atmosphere. Train with `noise: realistic`, or pass --allow-uncalibrated for the "
            "paper's numbers"
        )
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
        coverage, match = observed, RowMatch(np.arange(len(observed)), np.arange(len(observed)))
    else:
        coverage, match = _best_match(model, observation, candidates)

    values, present = np.zeros((1, planes, len(coverage)), complex), np.zeros((1, planes, len(coverage)), np.float32)
    values[..., match.trained] = observation.visibilities[:planes, match.observed]
    present[0, 0, match.trained] = 1
    present[0, 1:, match.trained] = (observed.polarised[match.observed] & coverage.polarised[match.trained])[:, None]
    return Admitted(coverage, Visibilities(Complex.of(values), present * model.instrument.usable(coverage)))


def _refusal(model: Model, label: str, cause: str, library: str | None = None) -> VisinferError:
    """`library` stands in for the model's own where that would not do."""
    library, stokes = library or shlex.quote(model.about["library"]), model.protocol.stokes
    options = f" --stokes {stokes}" if stokes != "I" else ""
    return VisinferError(
        f"{label}: {cause}. Train for it with `visinfer observe {library} --coverage {shlex.quote(label)}{options} "
        f"--out new-data && visinfer sweep {'polarised' if options else 'default'} --data new-data --name new-model`"
    )


def _best_match(model: Model, observation: Observation, candidates: list[Coverage]) -> tuple[Coverage, RowMatch]:
    observed = observation.coverage

    def fit(pair: tuple[Coverage, RowMatch]) -> tuple[bool, float, float]:
        trained, match = pair
        known, kept = len(match.observed) / len(observed), (match.trained >= 0).sum() / len(trained)
        return known >= _MIN_KNOWN, known * kept, -abs(trained.frequency_hz - observed.frequency_hz)

    trained, match = max(((each, match_rows(observed, each)) for each in candidates), key=fit)
    if len(match.observed) < _MIN_KNOWN * len(observed):
        cause = (
            f"only {len(match.observed)} of its {len(observed)} rows lie on a coverage that the model was trained for"
        )
        raise _refusal(model, observation.label, cause)
    match = RowMatch(*(rows[match.trained >= 0] for rows in match))
    match = _without_noisy_rows(model, observation, trained, match)
    if len(match.trained) < _MIN_KEPT * len(trained):
        cause = f"has only {len(match.trained)} of the {len(trained)} rows of the trained coverage {trained.name}"
        raise _refusal(model, observation.label, cause)
    return trained, match


def _without_noisy_rows(model: Model, observation: Observation, trained: Coverage, match: RowMatch) -> RowMatch:
    """The model weighs each row by the noise that it was trained with. A far noisier one counts as flagged."""
    observed = observation.coverage
    ratio = observed.sigma_jy[match.observed] / trained.sigma_jy[match.trained]
    if len(model.protocol.stokes) > 1:
        cross = trained.sigma_cross_jy[match.trained]
        ratio = np.maximum(ratio, observed.sigma_cross_jy[match.observed] / np.where(cross, cross, np.inf))
    _require_noise(model, observation, np.median(ratio))
    for number, station in enumerate(trained.stations):
        if (own := (trained.station1[match.trained] == number) | (trained.station2[match.trained] == number)).any():
            _require_noise(model, observation, np.median(ratio[own]), f" at {station}")
    return RowMatch(*(rows[ratio <= _MAX_NOISE_RATIO] for rows in match))


def _require_noise(model: Model, observation: Observation, ratio: float, where: str = "") -> None:
    if ratio > _MAX_NOISE_RATIO:
        raise _refusal(
            model, observation.label, f"its thermal noise{where} is {ratio:.1f} times what the model was trained with"
        )


def _require_familiar(model: Model, observation: Observation) -> None:
    observed, usable = observation.coverage, model.instrument.usable(observation.coverage)
    baselines, fewest_triangles, most_noise_jy = model.envelope
    uv = np.column_stack([observed.u, observed.v])[usable] / 1e9
    known = int((cdist(uv, baselines).min(axis=1) <= _NEAR_GLAMBDA).sum())
    if known < _MIN_KNOWN * len(uv):
        cause = f"only {known} of its {len(uv)} baselines lie near one that the model was trained on"
        raise _refusal(model, observation.label, cause)
    if (count := triangles(observed, usable).shape[1]) < _MIN_KEPT * fewest_triangles:
        cause = f"has {count} closure triangles, and the sparsest training track had {fewest_triangles}"
        raise _refusal(model, observation.label, cause)
    _require_noise(model, observation, np.median(observed.sigma_jy) / most_noise_jy)
