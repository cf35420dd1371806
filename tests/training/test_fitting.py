"""Every family goes through the same contract, in this process."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import visinfer
from devkit.inputs import ROOT, blobs, build, small_library, write_manifest, write_movie
from tests.support import TINY_MLP, TINY_PAPER
from visinfer.analysis.assembly import assemble
from visinfer.analysis.inference import estimate, why_no_interval
from visinfer.analysis.model import Model
from visinfer.analysis.scores import SearchScorer
from visinfer.diagnostics.attribution import importances, masked_errors
from visinfer.diagnostics.evaluation import Predictions, figures_of
from visinfer.diagnostics.held_out import HeldOut
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.models.families import FAMILIES, from_config
from visinfer.search.own import find_definition
from visinfer.tables.protocol import Protocol
from visinfer.tables.setup import Setup
from visinfer.training.fitting import Fitting, train
from visinfer.training.job import Job
from visinfer.vlbi.groups import baseline_groups
from visinfer.vlbi.planning import random_tracks
from visinfer.vlbi.reading import read_observation

QUICK = {"epochs": 30, "learning_rate": 0.01, "batch_size": 32}
CONFIGS = {
    "mlp": TINY_MLP | QUICK,
    "any-coverage": TINY_MLP | QUICK,
    "complex-mlp": TINY_MLP | QUICK,
    "attention": TINY_MLP | QUICK | {"window": 3},
    "static": TINY_PAPER | QUICK | {"autoencoder_epochs": 8},
    "sequential": TINY_PAPER | QUICK | {"autoencoder_epochs": 8, "window": 3, "pretraining_epochs": 1, "units": 8},
}


OWN = {"convolution": QUICK | {"inputs": "tokens", "filters": 2, "stride": 16, "epochs": 10}}


def job_of(dataset, work, family, config=None, **protocol):
    definition = (
        find_definition(family, f"{family}.py:build", Location.of(ROOT / "examples")) if family in OWN else None
    )
    family = from_config({"family": family} | (CONFIGS | OWN)[family] | (config or {}), definition)
    protocol = Protocol(history=family.frames, **protocol)
    setup = Setup(dataset, protocol, protocol.find_targets(dataset.frames), "eht-2017")
    return Job(setup, family, "eht-2017", 0, Location.of(work))


def model_of(job):
    train(job)
    return assemble(job.setup, [job.pack()])


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def easy(dataset, tmp_path_factory):
    """The flux gives the spin away, even through station phases."""
    folder = tmp_path_factory.mktemp("easy")
    return build(small_library(folder, hint=2), replace(dataset.recipe, stokes="I"), folder / "data")


@pytest.fixture(scope="module")
def epochs(easy):
    folder = easy.location.parent
    made = visinfer.mock(folder, "eht-2017", folder / "e.uvfits", labels={"spin": 0, "r_high": 20}, epochs=3)
    return [read_observation(file) for file in made.files]


@pytest.mark.parametrize("name", [*FAMILIES, *OWN])
def test_a_family_learns_saves_infers_and_attributes(easy, work, epochs, tmp_path, name):
    model = model_of(job_of(easy, work, name))
    assert model.metadata.scores["r2_spin"] > 0.1  # a member that learned only its training mean gives −0.56
    model.save(Location.of(tmp_path / "model.npz"))
    loaded, inputs = Model.load(Location.of(tmp_path / "model.npz")), epochs[: model.family.frames]
    (first,), (second,) = estimate(model, inputs), estimate(loaded, inputs[::-1])
    assert first.parameters == second.parameters
    assert -1 < first.parameters["spin"].lower < first.parameters["spin"].median < first.parameters["spin"].upper < 1
    assert 1 <= first.parameters["r_high"].lower < first.parameters["r_high"].upper <= 160

    held_out = HeldOut.of(loaded, easy)
    for seen, allowed in zip(model.packs[0].seen, held_out.allowed[0], strict=True):
        assert len(seen) == 4
        assert not set(seen) & set(held_out.simulations[allowed])
    groups = baseline_groups(held_out.samples.coverage)
    rises = [
        group["delta_mse"]["spin"]
        for group in importances(held_out, groups, masked_errors(held_out, groups, keep=False))["groups"]
    ]
    assert all(rises[:10])
    assert rises[10] == 0  # baselines within a site are never used with realistic noise


def test_both_pipelines_share_one_autoencoder(easy, work):
    static, sequential = (model_of(job_of(easy, work, name)).packs[0].weights for name in ("static", "sequential"))
    assert len(list(work.glob("shared/*.npz"))) == 1
    np.testing.assert_array_equal(static["encoder.conv5.kernel"], sequential["encoder.conv5.kernel"])


def test_a_sequential_model_refuses_a_wrong_count_or_cadence(easy, work, epochs):
    model = model_of(job_of(easy, work, "attention"))
    with pytest.raises(VisinferError, match="needs 3 epochs, 85 hours apart; got 2"):
        estimate(model, epochs[:2])
    with pytest.raises(VisinferError, match="got gaps of 0, 96"):
        estimate(model, [epochs[0], epochs[0], epochs[1]])


@pytest.mark.parametrize("name", ["static", "convolution"])
def test_a_left_out_simulation_cannot_reach_its_member(easy, work, tmp_path, name):
    """Not through the scalers, the autoencoder, batch statistics or early stopping."""
    honest, poisoned = job_of(easy, work, name), job_of(easy, tmp_path, name)
    chunk = honest.setup.chunks(["eht-2017"])[0]()
    left_out = honest.setup.simulations == "Sa-0.94"
    changed = replace(
        chunk, values=chunk.values * np.where(left_out[chunk.frame], 300, 1).astype(np.float32)[:, None, None]
    )
    poisoned.setup.source = lambda *_: [lambda: changed]
    poisoned.setup.labels[left_out] += 0.3
    train(honest)
    train(poisoned)
    first, second = honest.pack().weights, poisoned.pack().weights
    for key in first:
        np.testing.assert_array_equal(first[key][0], second[key][0])
    statistics = [key for key in first if key.endswith((".mean", ".variance"))]
    assert any(np.abs(second[key][1] - first[key][1]).max() > 0.01 for key in statistics)


def test_with_two_folds_a_family_that_stops_early_scores_only_what_it_never_saw(easy, tmp_path):
    job = job_of(easy, tmp_path, "static", TINY_PAPER, folds=2)
    model_of(job).save(Location.of(tmp_path / "model.npz"))
    model = Model.load(Location.of(tmp_path / "model.npz"))
    held_out, (pack,) = HeldOut.of(model, easy), model.packs
    np.testing.assert_array_equal(model.folds.roles, job.setup.folds.roles)
    assert pack.seen == (("Sa+0.5", "Sa-0.5"), ("Sa+0.94", "Sa-0.94", "Sa0"))
    assert [tuple(np.unique(held_out.simulations[own])) for own in held_out.allowed[0]] == list(pack.seen[::-1])
    with pytest.raises(AssertionError, match="on which it has trained"):
        HeldOut.of(replace(model, folds=replace(model.folds, roles=model.folds.roles[::-1])), easy)


def test_a_simulation_with_many_frames_takes_over_neither_the_training_nor_the_scores(recipe, tmp_path):
    """The frames say nothing, so the best answer is the mean of the training simulations' spins."""
    counts, frame = {-0.9: 1000, -0.45: 10, 0: 10, 0.45: 10, 0.9: 10}, blobs(0, (1, 20, 20))
    rows = [
        {"path": write_movie(tmp_path / f"{spin}.hdf5", frame.repeat(count, axis=0)).name, "spin": spin}
        for spin, count in counts.items()
    ]
    source = recipe.source.model_copy(update={"jet_angle_sigma_deg": 0, "theta_g_sigma_uas": 0})
    data = build(write_manifest(tmp_path, rows), replace(recipe, source=source), tmp_path / "data")
    model = model_of(job_of(data, tmp_path, "mlp", {"epochs": 8, "batch_size": 128}, targets=("spin",)))
    assert len(model.references["eht-2017"].null) >= 100
    held_out = HeldOut.of(model, data)
    figures = figures_of(Predictions.of(held_out), model.targets, {})
    errors = [each["spin"]["rmse"] for each in figures["simulations"].values()]
    assert errors == pytest.approx([1.25 * abs(spin) for spin in counts], abs=0.15)
    coverages = [each["spin"]["coverage"] for each in figures["simulations"].values()]
    assert figures["parameters"]["spin"]["coverage"] == pytest.approx(np.mean(coverages))
    assert figures["parameters"]["spin"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_training_resumes_exactly_and_other_settings_start_afresh(easy, work, tmp_path):
    job = job_of(easy, tmp_path, "mlp")
    reports = Fitting(job, SearchScorer(job.setup)).reports()
    before = [next(reports), next(reports)]
    after = list(Fitting(job, SearchScorer(job.setup)).reports())
    assert after[:2] == before
    assert [report.epoch for report in after] == [8, 15, 23, 30]
    for name, weight in model_of(job_of(easy, work, "mlp")).packs[0].weights.items():
        np.testing.assert_allclose(job.pack().weights[name], weight, atol=1e-6)
    others = [
        replace(job, seed=1),
        job_of(easy, tmp_path, "mlp", {"dropout": 0}),
        job_of(easy, tmp_path, "mlp", noise="thermal"),
    ]
    assert not any(other.checkpoint.exists() for other in others)


def test_polarisation_is_learned_also_from_streamed_chunks(dataset, tmp_path, mock_file):
    """In the test library Q/I is proportional to the spin."""
    job = job_of(dataset, tmp_path, "mlp", {"epochs": 40, "learning_rate": 0.01}, stokes="IQU")

    def load(pieces):
        return dataset.to_chunk([piece.read() for piece in pieces], 3)

    job.setup.source = lambda names, simulator: [partial(load, each) for each in dataset.pieces(names, simulator, 5)]
    assert len(job.setup.chunks(["eht-2017"])) == 3
    model = model_of(job)
    intensity = model_of(job_of(dataset, tmp_path, "mlp", {"epochs": 40, "learning_rate": 0.01}))
    assert model.metadata.scores["r2_spin"] > intensity.metadata.scores["r2_spin"] + 0.2
    with pytest.raises(VisinferError, match="holds Stokes I only"):
        estimate(model, [read_observation(mock_file)])


def test_a_model_without_station_phases_refuses_real_data(dataset, tmp_path, mock_file):
    model = model_of(
        job_of(dataset, tmp_path, "complex-mlp", {"epochs": 40, "learning_rate": 0.01}, noise="thermal", split="random")
    )
    real = replace(read_observation(mock_file), mock_noise=None)
    with pytest.raises(VisinferError, match="would read the atmosphere"):
        estimate(model, [real])
    assert estimate(model, [real], allow_uncalibrated=True)[0].parameters["spin"].lower is None
    assert "random split" in why_no_interval(model)
    held_out = HeldOut.of(model, dataset)
    clean, turned = (
        np.abs(held_out.quantiles(s)[:, 0, 1] - held_out.truth[:, 0]).mean()
        for s in (None, held_out.with_station_phases().samples)
    )
    assert clean < 0.1 < 0.3 < turned


def test_attribution_finds_the_one_group_that_holds_the_label(dataset, tmp_path, track):
    job = job_of(dataset, tmp_path, "mlp", {"epochs": 40, "learning_rate": 0.01}, noise="thermal")
    chunk, groups = dataset.chunks(["eht-2017"], job.setup.simulator)[0](), baseline_groups(track)
    spin = job.setup.labels[chunk.frame, :1, None]
    made_up = replace(
        chunk, values=chunk.values[np.zeros(len(spin), int)] * np.exp(spin * groups["AA/AP–PV"], dtype=np.float32)
    )
    job.setup.source = lambda *_: [lambda: made_up]
    held_out = HeldOut.of(model_of(job), dataset)
    held_out = replace(held_out, samples=job.setup.held_out("eht-2017", 1, search=False)[0])
    rises = {
        g["name"]: g["delta_mse"]["spin"]
        for g in importances(held_out, groups, masked_errors(held_out, groups, keep=False))["groups"]
    }
    assert rises.pop("AA/AP–PV") > 10 * max(rises.values())


def test_a_class_and_any_numeric_label_can_be_targets_and_three_simulations_give_no_interval(
    dataset, tmp_path, mock_file
):
    frames = dataset.frames.assign(state=np.where(dataset.frames["r_high"] > 1, "MAD", "SANE"))
    options = {"targets": ("state", "inclination_deg")}
    (found,) = estimate(
        model_of(job_of(replace(dataset, frames=frames), tmp_path, "mlp", **options)), [read_observation(mock_file)]
    )
    assert sum(found.parameters["state"].probabilities[name] for name in ("MAD", "SANE")) == pytest.approx(1)
    assert 17 <= found.parameters["inclination_deg"].median <= 163
    few = model_of(job_of(dataset, tmp_path, "mlp", only={"spin": (-0.5, 0, 0.5)}))
    assert estimate(replace(few, references={}), [read_observation(mock_file)])[0].parameters["spin"].lower is None
    assert "needs 4 simulations, and the model has 3" in why_no_interval(few)


def test_one_model_takes_a_new_track_and_refuses_a_far_one(dataset, library, tmp_path, high_band_plan):
    recipe = dataset.recipe
    recipe = replace(
        recipe,
        coverages=recipe.coverages[:1],
        stokes="I",
        tracks=random_tracks(6, recipe.source.pointing, recipe.coverages[0], 0),
    )
    model = model_of(job_of(build(library, recipe, tmp_path / "data"), tmp_path, "any-coverage"))
    new = read_observation(visinfer.mock(library, high_band_plan, tmp_path / "new.uvfits").files[0])
    assert estimate(model, [new])[0].parameters["spin"].lower is not None
    far = replace(new, coverage=replace(new.coverage, u=3 * new.coverage.u, v=3 * new.coverage.v))
    with pytest.raises(VisinferError, match="baselines lie near one"):
        estimate(model, [far])
