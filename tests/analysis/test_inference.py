"""What a result says, given what the members answer."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri

import visinfer
from visinfer.analysis.calibration import Calibration
from visinfer.analysis.parameters import parameters_of
from visinfer.analysis.pooling import pool
from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import LEVELS
from visinfer.reports.inference import density
from visinfer.reports.outputs import to_json
from visinfer.tables.targets import Target
from visinfer.vlbi.groups import station_groups
from visinfer.vlbi.reading import read_observation


@pytest.fixture(scope="module")
def model(swept):
    return visinfer.load_model("tiny/1")[0]


@pytest.fixture(scope="module")
def observation(mock_file):
    return read_observation(mock_file)


@pytest.fixture(scope="module")
def found(model, observation):
    return visinfer.infer((model, "m"), observation).observations[0]


def gaussian(spin, r_high=0.5, sigma=0.1):
    return np.array([[spin], [r_high]]) + sigma * ndtri(LEVELS)


def pooled(model, found, observation, *posteriors):
    posteriors = [Posterior(each, model.targets) for each in posteriors]
    estimates = [replace(found, posterior=each, parameters=parameters_of(each, model)) for each in posteriors]
    return pool(model, estimates, [observation] * len(estimates))


def spin_from_members(model, observation, *spins):
    """From members that are each sure of their own spin, whatever they see."""
    pack, sure = model.packs[0], np.full(len(spins), -4)
    bias = np.column_stack([2 * np.arctanh(np.array(spins) / 0.998), sure, 0 * sure, sure])
    shape = pack.weights["output.bias"].shape
    weights = {"output.kernel": 0 * pack.weights["output.kernel"], "output.bias": bias.reshape(shape)}
    calibrations = dict.fromkeys(model.calibrations, Calibration(np.ones(2), {}))
    made_up = replace(model, packs=[replace(pack, weights=pack.weights | weights)], calibrations=calibrations)
    return visinfer.infer((made_up, "m"), observation).observations[0].parameters["spin"]


def test_an_interval_is_as_wide_as_the_members_disagree_on_this_observation(model, observation):
    agreed = spin_from_members(model, observation, *[-0.5] * 5)
    assert (agreed.lower, agreed.median, agreed.upper) == pytest.approx((-0.536, -0.5, -0.464), abs=0.002)
    split = spin_from_members(model, observation, -0.9, -0.9, -0.9, -0.2, 0.4)
    assert split.lower < -0.9 < 0.4 < split.upper


def test_observations_that_conflict_pool_to_an_interval_that_holds_both(model, found, observation):
    posterior, notes = pooled(model, found, observation, gaussian(-0.7), gaussian(0.7))
    spin = parameters_of(posterior, model)["spin"]
    assert (spin.lower, spin.upper) == pytest.approx((-0.828, 0.828), abs=0.005)
    assert notes == ["The observations conflict: their intervals for spin do not all overlap."]


def test_observations_that_agree_pool_to_no_narrower_an_interval(model, found, observation):
    posterior, notes = pooled(model, found, observation, *(gaussian(spin) for spin in (0.28, 0.29, 0.31, 0.32)))
    spin = parameters_of(posterior, model)["spin"]
    assert (spin.lower, spin.median, spin.upper) == pytest.approx((0.3 - 0.1665, 0.3, 0.3 + 0.1665), abs=0.002)
    assert notes == []


def test_the_librarys_edge_makes_no_peak(model, found, observation):
    wide = (gaussian(0, r_high, sigma=0.4) for r_high in (0.5, 0.6, 0.7, 0.8))
    middles, heights = density(pooled(model, found, observation, *wide).posterior.quantiles[1], np.linspace(0, 1, 21))
    assert 0.5 < middles[heights.argmax()] < 0.8
    assert heights[-1] < heights[-3]


def test_mocks_pool_only_if_they_are_of_one_truth(model, library, mock_file, tmp_path):
    def beside(spin):
        (file,) = visinfer.mock(
            library, "eht-2017", tmp_path / f"{spin}.uvfits", labels={"spin": spin, "r_high": 20}
        ).files
        return visinfer.infer((model, "m"), [mock_file, file])

    assert beside(0.5).pooled["spin"].lower < 0.5
    other = beside(-0.5)
    assert (other.pooled, other.notes[-1]) == (None, "No pooled result: the mocks are of different truths.")


def informed(model, *targets):
    scores = {f"r2_{target.name}": 0.5 for target in targets}
    return replace(model, targets=list(targets), metadata=model.metadata.model_copy(update={"scores": scores}))


def test_an_interval_is_judged_against_the_librarys_own_prior(model):
    spins = np.array([0, 0.25, 0.5])
    prograde = informed(model, Target.of("spin", spins).with_prior(spins, np.ones(3)))
    wide, narrow = (
        parameters_of(Posterior(gaussian(0.25, sigma=sigma)[:1], prograde.targets), prograde)["spin"]
        for sigma in (0.3, 0.1)
    )
    assert (wide.lower, wide.upper, wide.constrained, narrow.constrained) == (-0.125, 0.625, False, True)


@pytest.mark.parametrize(("chance", "prior", "constrained"), [(0.47, 0.5, False), (0.9, 0.5, True), (0.9, 0.88, False)])
def test_a_class_is_constrained_only_where_the_data_move_its_odds(model, chance, prior, constrained):
    state = Target.of("state", np.array(["MAD", "SANE"])).with_prior(np.array([0.0, 1]), np.array([prior, 1 - prior]))
    found = parameters_of(Posterior(gaussian(0.5 - 0.1 * ndtri(chance))[:1], [state]), informed(model, state))["state"]
    assert (found.probabilities["MAD"], found.constrained) == (pytest.approx(chance, abs=0.005), constrained)
    assert str(found).endswith("unconstrained") != constrained


def test_the_json_says_what_dropping_each_station_does(model, found, observation):
    shifts = json.loads(to_json(found))["station_shifts"]
    assert sorted(shifts) == sorted(observation.coverage.stations)
    kept = ~station_groups(observation.coverage)["LM"]
    lacking = replace(
        observation, coverage=observation.coverage.select(kept), visibilities=observation.visibilities[:, kept]
    )
    moved = visinfer.infer((model, "m"), lacking).observations[0].posterior.median() - found.posterior.median()
    assert list(shifts["LM"].values()) == pytest.approx(moved, abs=1e-5)
    assert np.abs(moved).max() > 1e-3
