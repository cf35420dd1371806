"""On a problem whose posterior is known: θ ~ N(0, 1) and x ~ N(θ, σ²), with σ different for each observation."""

import numpy as np
import pytest
from scipy.special import ndtri

from visinfer.analysis.calibration import Calibration, coverage_curve, stretch
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS
from visinfer.diagnostics.metrics import jackknife, summarise

RNG = np.random.default_rng(0)
TRUTH, SIGMA = RNG.normal(size=(20_000, 1)), RNG.uniform(0.1, 2, (20_000, 1))
MEAN, WIDTH = (TRUTH + SIGMA * RNG.normal(size=TRUTH.shape)) / (1 + SIGMA**2), SIGMA / np.hypot(1, SIGMA)
SIMULATIONS = (np.arange(len(TRUTH)) % 10).astype(str)
ALIKE = np.ones(len(TRUTH))


def posterior(confidence=1, levels=INTERVAL_LEVELS):
    return MEAN[..., None] + (WIDTH / confidence)[..., None] * ndtri(levels)


def coverage(intervals):
    figures = summarise(MEAN[:, 0], TRUTH[:, 0], SIMULATIONS, ALIKE, intervals[:, 0])
    return figures["coverage"], figures["coverage_error"]


def test_the_exact_posterior_passes_and_is_left_alone():
    achieved, error = coverage(posterior())
    assert abs(achieved - 0.9) < 3 * error < 0.015
    curve = coverage_curve(posterior(levels=LEVELS), TRUTH, ALIKE)
    np.testing.assert_allclose(curve["achieved"][0], curve["stated"], atol=0.012)
    assert Calibration.fit(posterior(), TRUTH, SIMULATIONS, ALIKE).factors == pytest.approx(1, abs=0.02)


def test_an_overconfident_posterior_fails_and_is_mended():
    achieved, error = coverage(posterior(3))
    assert achieved == pytest.approx(0.4165, abs=0.01)
    assert achieved < 0.9 - 20 * error
    factors = Calibration.fit(posterior(3), TRUTH, SIMULATIONS, ALIKE).factors_for(SIMULATIONS)
    np.testing.assert_allclose(stretch(posterior(3), factors), posterior(), atol=0.04)


def test_a_simulation_does_not_set_its_own_calibration():
    odd = Calibration.fit(posterior(), TRUTH + 9 * (SIMULATIONS == "3")[:, None], SIMULATIONS, ALIKE)
    assert odd.without["3"] == Calibration.fit(posterior(), TRUTH, SIMULATIONS, ALIKE).without["3"]
    assert odd.without["4"] > 3


def test_a_simulation_counts_by_its_weight_and_not_by_its_frames():
    rows = np.concatenate([np.flatnonzero(SIMULATIONS != "0"), np.flatnonzero(SIMULATIONS == "0").repeat(100)])
    truth = np.where((SIMULATIONS == "0")[:, None], MEAN, TRUTH)
    weights = np.where(SIMULATIONS[rows] == "0", 0.01, 1)
    repeated = Calibration.fit(posterior()[rows], truth[rows], SIMULATIONS[rows], weights)
    assert repeated.factors == pytest.approx(Calibration.fit(posterior(), truth, SIMULATIONS, ALIKE).factors, rel=1e-3)


def test_three_simulations_give_no_calibration():
    assert Calibration.fit(posterior(), TRUTH, np.arange(len(TRUTH)) % 3, ALIKE) is None


def test_errors_count_simulations_and_not_frames():
    offsets = RNG.normal(size=10)
    values = offsets[SIMULATIONS.astype(int)]
    assert jackknife(lambda rows: values[rows].mean(), SIMULATIONS)[1] == pytest.approx(
        offsets.std(ddof=1) / np.sqrt(10)
    )
