from dataclasses import replace
from unittest.mock import patch

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from visinfer.arrays.complex import Complex
from visinfer.arrays.noise import Noise, keys_of
from visinfer.models.families import from_config
from visinfer.models.mlp import Mlp
from visinfer.simulation.effects.effect import Draws
from visinfer.simulation.effects.polarisation import Feeds, MixPolarisation, measure
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import stack_tracks
from visinfer.simulation.visibilities import Visibilities
from visinfer.tables.chunks import window_ends
from visinfer.tables.samples import draw_samples
from visinfer.training.problem import Problem
from visinfer.vlbi.ehtim_bridge import quiet_ehtim, to_obsdata
from visinfer.vlbi.observation import Observation


def random_complex(rng, *shape):
    return 0.1 * (rng.normal(size=shape) + 1j * rng.normal(size=shape))


def corrupted(track, simulator, count=4000):
    clean = Complex.of(np.ones((count, 1, len(track)), complex))
    values, present = simulator.corrupt(clean, simulator.track(track), Noise(keys_of(np.arange(count))))
    return (values.real + 1j * values.imag)[:, 0], present[:, 0]


def test_noise_is_normal_uncorrelated_and_the_same_on_the_backend():
    keys = keys_of(np.arange(2000))
    noise = Noise(keys)
    first, second = noise.normal(50), noise.normal(50)
    assert stats.kstest(first.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack([first, second, np.roll(first, 1, 0)]).T) - np.eye(150)).max() < 0.11
    np.testing.assert_allclose(Noise(keras.ops.convert_to_tensor(keys)).normal(50), first, atol=1e-4)


def test_thermal_noise_has_the_observations_sigmas(track, source):
    values, present = corrupted(track, Simulator.of(source, "thermal"))
    np.testing.assert_allclose(values.imag.std(axis=0), track.sigma_jy, rtol=0.06)
    assert present.all()


@pytest.mark.parametrize(("baseline", "gains"), [("AA-PV", [0.1, 0.05] * 2), ("AA-LM", [0.1, 0.05, 0.2, 0.3])])
def test_realistic_noise_has_the_stated_error_budget(track, source, baseline, gains):
    values, present = corrupted(track, Simulator.of(source, "realistic"))
    row = values[:, np.argmax(track.baselines == baseline)]
    assert np.log(np.abs(row)).std() == pytest.approx(np.linalg.norm([*gains, 0.25, 0.02]), rel=0.04)
    assert abs(np.mean(row / np.abs(row))) < 0.05
    assert not present[:, track.length_glambda < 0.1].any()
    assert 0.7 < present[:, track.length_glambda > 0.1].mean() < 0.9


@given(seed=st.integers(0, 2**32), stokes=st.sampled_from(["I", "IQU", "IQUV"]))
def test_features_ignore_station_phases_and_missing_rows_values(track, source, seed, stokes):
    rng, family, simulator = np.random.default_rng(seed), Mlp(), Simulator.of(source, "realistic", stokes)
    arrays = family.track(track, simulator, family.anchors([track], simulator))
    values = random_complex(rng, 1, len(stokes), len(track))
    present = (arrays["usable"] * (rng.random(len(track)) > 0.2))[None]
    phase = rng.uniform(0, 7, (len(track.scan_times_h), len(track.stations)))
    turned = values * np.exp(1j * (phase[track.scan, track.station1] - phase[track.scan, track.station2]))

    def features(given):
        return family.features(Visibilities(Complex.of(given), present), arrays)

    np.testing.assert_allclose(features(np.where(present, turned, 9)), features(values), atol=2e-5)
    assert np.abs(features(values.conj()) - features(values)).max() > 0.1
    assert np.abs(features(values * np.array([0, 1, 1, 1])[: len(stokes), None])).max() < 3


def test_the_sources_flux_holds_along_a_series_and_the_gains_do_not(dataset, track):
    simulator, frames = Simulator.of(dataset.recipe.source, "realistic"), dataset.frames
    chunk = dataset.chunks(["eht-2017"], simulator)[0]()
    chunk = replace(chunk, values=Complex.of(np.ones(chunk.values.real.shape, complex)))
    ends = window_ends(np.ones(len(frames), bool), frames["run"].to_numpy(), 10)
    scored = draw_samples([lambda: chunk], frames, ends, track, simulator, window=10)
    family = from_config({"family": "attention", "window": 10})
    tracks = stack_tracks([simulator.track(track)])
    problem = Problem(family, simulator, [], tracks, [], np.zeros((len(frames), 1)), None, None, [0])
    step = {"index": np.full((1, 400), 9), "key": keys_of(np.arange(400))[None], "track": 0, "weight": None}
    with patch.object(type(family), "features", lambda _, visibilities, __: visibilities.values):
        trained = problem.batch(family.phases()[0], problem.arrays(chunk), step).inputs[0]
    for values in (scored.visibilities.values[scored.windows], trained):
        log_flux = np.log(values.power()).mean(axis=(-1, -2)) / 2
        assert log_flux.mean(axis=1).std() == pytest.approx(0.25, rel=0.25)
        assert 0.05 < log_flux.std(axis=1).mean() < 0.13


def test_gain_ratios_equal_jones_matrices(track, source):
    rng, count = np.random.default_rng(0), len(track.stations)
    i, q, u, v = stokes = random_complex(rng, 4, len(track))
    right, left = 1 + 3 * random_complex(rng, 2, count)
    jones = np.array([np.diag(gains) for gains in zip(right, left, strict=True)])
    sky = np.array([[i + v, q + 1j * u], [q - 1j * u, i - v]]).transpose(2, 0, 1)
    (rr, rl), (lr, ll) = (jones[track.station1] @ sky @ jones[track.station2].conj().mT).transpose(1, 2, 0)
    feeds = Feeds(*(Complex.of(each) for each in (np.zeros(count), np.zeros(count), right, left)))
    arrays = Simulator.of(source, "realistic", "IQUV").track(track)
    ours = measure(Complex.of(stokes), arrays, feeds, Complex.of(np.ones(1)))
    expected = np.array([rr + ll, rl + lr, 1j * (lr - rl), rr - ll]) / 2
    assert np.abs(expected - stokes).max() > 0.1
    np.testing.assert_allclose(ours.real + 1j * ours.imag, expected, atol=1e-6)


def test_the_drawn_gain_ratios_have_their_stated_sizes(track, source):
    errors = source.station_errors.model_copy(update={"leakage": 0})
    source = source.model_copy(update={"station_errors": errors, "stations": {}})
    clean = Complex.of(np.ones((4000, 4, len(track))) * np.eye(4, 1))
    arrays, noise = Simulator.of(source, "realistic", "IQUV").track(track), Noise(keys_of(np.arange(4000)))
    values = MixPolarisation(source).apply(Visibilities(clean, 1), arrays, Draws(noise, noise)).values[..., 0]
    i, _, _, v = (values.real + 1j * values.imag).T
    ratio = np.log((i + v) / (i - v)) / np.sqrt(2)
    assert (ratio.real.std(), np.degrees(ratio.imag.std())) == pytest.approx((0.03, 3), rel=0.05)


def test_the_leakage_of_each_station_is_the_size_of_its_terms_in_2017(source):
    fitted = {
        "AA": (0.5 - 5.6j, -1.0 - 4.9j),
        "AP": (-8.0 + 2.8j, 5.0 + 4.5j),
        "AZ": (1.7 + 9.5j, -3.1 + 10.4j),
        "SM": (4.5 + 0.4j, -7.8 + 0.8j),
        "LM": (2.7 + 4.1j, -1.3 - 0.2j),
        "PV": (-13.4 + 3.6j, 15.4 + 0.7j),
    }
    # A station that was not fitted gets the size of them all.
    for code, terms in (fitted | {"JC": sum(fitted.values(), ())}).items():
        per_cent = np.sqrt(np.mean(np.abs(terms) ** 2) / 2)
        assert 100 * source.errors_of(code).leakage == pytest.approx(per_cent, abs=0.06)


def test_leakage_equals_ehtims_jones_matrices(track, source):
    rng = np.random.default_rng(0)
    stokes = random_complex(rng, 4, len(track))
    obsdata = to_obsdata(Observation(track, stokes))
    obsdata.tarr["fr_par"], obsdata.tarr["sefdr"], obsdata.tarr["sefdl"] = 1, 1, 1
    obsdata.tarr["fr_elev"] = [{"AP": 1, "AZ": 1, "SM": -1, "LM": -1, "PV": -1}.get(code, 0) for code in track.stations]
    obsdata.tarr["fr_off"] = [45 * (code == "SM") for code in track.stations]
    obsdata.tarr["dr"], obsdata.tarr["dl"] = random_complex(rng, 2, len(track.stations)) / 2
    with quiet_ehtim() as ehtim:
        data = ehtim.observing.obs_simulate.add_jones_and_noise(
            obsdata, add_th_noise=False, dcal=False, frcal=True, dterm_offset=0, verbose=False
        )
    index = {code: number for number, code in enumerate(track.stations)}
    scan = np.searchsorted(track.scan_times_h, data["time"] - 1e-6)
    rows = track.row_lookup[scan, [index[code] for code in data["t1"]], [index[code] for code in data["t2"]]]
    assert sorted(rows) == list(range(len(track)))

    # ehtim turns the Earth by UT1, which was 0.46 s ahead of UTC that night.
    in_ut1 = replace(track, scan_times_h=track.scan_times_h + 0.46 / 3600)
    one, arrays = Complex.of(np.ones(len(track.stations))), Simulator.of(source, "realistic", "IQUV").track(in_ut1)
    feeds = Feeds(Complex.of(obsdata.tarr["dr"]), Complex.of(obsdata.tarr["dl"]), one, one)
    ours = measure(Complex.of(stokes), arrays, feeds, Complex.of(np.ones(1)))
    theirs = np.array([data[name] for name in ("vis", "qvis", "uvis", "vvis")])
    assert np.abs(theirs - stokes[:, rows]).max() > 0.01
    assert np.abs((ours.real + 1j * ours.imag)[:, rows] - theirs).max() < 1e-5 * 0.5


def test_a_faraday_screen_turns_the_evpa_by_its_prior(track, source):
    errors = source.station_errors.model_copy(update={"leakage": 0, "ratio_phase_deg": 0})
    simulator = Simulator.of(
        source.model_copy(update={"station_errors": errors, "stations": {}, "non_closing": 0}), "realistic", "IQU"
    )
    quiet = replace(track, sigma_jy=track.sigma_jy * 1e-6, sigma_cross_jy=track.sigma_jy * 1e-6)
    clean = Complex.of(np.ones((3000, 3, len(track))) * np.array([1, 0.2, 0])[:, None])
    values = simulator.corrupt(clean, simulator.track(quiet), Noise(keys_of(np.arange(3000)))).values[..., 0]
    i, q, u = (values.real + 1j * values.imag).T
    assert np.degrees(np.angle((q + 1j * u) / i)).std() / 2 == pytest.approx(source.evpa_sigma_deg, rel=0.05)
