from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import visinfer
from devkit.inputs import SPINS, build, small_library, write_yaml
from tests.support import TINY_MLP
from visinfer.diagnostics.evaluation import Predictions
from visinfer.diagnostics.held_out import HeldOut


def test_a_sweeps_own_frames_give_a_search_score_beside_baselines(swept):
    result = visinfer.evaluate("tiny/1")
    assert (result.kind, result.split, result.noise, result.frames) == ("search score", "simulation", "realistic", 450)
    assert result.parameters["spin"]["rmse"] == pytest.approx(swept.registered[0].scores["rmse_spin"])
    # Leaving a spin out moves the mean of the others away from it.
    assert result.baselines["constant"]["spin"]["rmse"] == pytest.approx(1.25 * np.std([-0.94, -0.5, 0, 0.5, 0.94]))
    assert result.parameters["spin"]["rmse"] < 0.9 * result.baselines["constant"]["spin"]["rmse"]
    assert list(result.simulations) == ["Sa-0.94", "Sa-0.5", "Sa0", "Sa+0.5", "Sa+0.94"]
    assert result.withheld is None


def test_new_simulations_give_a_test_score_and_renamed_ones_are_known(swept, dataset, tmp_path):
    library = small_library(tmp_path / "new", {"Sa-0.75": -0.75, "Sa+0.75": 0.75})
    result = visinfer.evaluate(
        "tiny/1", data=build(library, dataset.recipe, tmp_path / "data").location, baselines=False
    )
    assert (result.kind, result.frames) == ("test score", 180)
    assert result.parameters["spin"]["coverage"] > 0.8
    assert result.withheld < 0.05

    renamed = replace(dataset, frames=dataset.frames.assign(simulation="run " + dataset.frames["simulation"]))
    assert (HeldOut.of(visinfer.load_model("tiny/1")[0], renamed).allowed[0].sum(axis=0) == 1).all()


def test_simulations_kept_out_of_the_sweep_give_a_test_score_beside_the_others(cluster, dataset, tmp_path):
    space = write_yaml(tmp_path / "space.yaml", families={"mlp": TINY_MLP})
    visinfer.sweep(space, dataset.location, "without", exclude=["Sa+0.5"])
    result = visinfer.evaluate("without", baselines=False)
    assert (result.frames, result.excluded["frames"], list(result.excluded["simulations"])) == (360, 90, ["Sa+0.5"])
    alone = build(small_library(tmp_path / "alone", {"Sa+0.5": 0.5}), dataset.recipe, tmp_path / "data")
    assert (
        result.excluded["parameters"] == visinfer.evaluate("without", data=alone.location, baselines=False).parameters
    )
    assert "Test: excluded Sa+0.5" in Path(result.report).read_text()


@pytest.mark.slow
def test_nested_evaluation_scores_each_fold_with_a_search_that_never_saw_it(cluster, dataset, tmp_path, monkeypatch):
    """The recorded search is changed so that the worse family has won on all the simulations."""
    families = {"mlp": TINY_MLP | {"epochs": 24, "learning_rate": 0.01}, "complex-mlp": TINY_MLP}
    visinfer.sweep(write_yaml(tmp_path / "space.yaml", families=families), dataset.location, "nested")
    loaded = visinfer.load_model("nested@best-complex-mlp")
    for trial in loaded[0].metadata.search.trials:
        trial.scores["score"] = float(trial.config["family"] == "mlp")

    scoring, predictions_of = [], Predictions.of
    monkeypatch.setattr(Predictions, "of", lambda held_out: scoring.append(held_out) or predictions_of(held_out))
    result = visinfer.evaluate(loaded, nested=True, baselines=False)
    assert [set(each.simulations) for each in scoring] == [{name} for name in SPINS]
    for each in scoring:
        assert {name for pack in each.model.packs for seen in pack.seen for name in seen} == set(SPINS) - set(
            each.simulations
        )
        assert set(each.model.calibrations["eht-2017"].without) == set(SPINS) - set(each.simulations)
    assert "mlp" in {each.model.family.name for each in scoring}
    assert (result.kind, result.frames) == ("nested score", 450)
    assert result.withheld < 0.1
    assert 0.6 < result.parameters["spin"]["coverage"] <= 1


@pytest.mark.parametrize(
    ("options", "groups"), [({"equalise_snr": True}, 11), ({"by": "station", "method": "keep"}, 7)]
)
def test_attribution_reports_every_group_with_errors(swept, options, groups):
    result = visinfer.attribute("tiny/1", **options)
    assert [group["number"] for group in result.groups] == list(range(1, groups + 1))
    assert all(group["error"]["spin"] > 0 for group in result.groups if group["rows_used"])


@pytest.mark.slow
def test_attribution_by_retraining_differs_from_masking(swept):
    masked, retrained = (
        visinfer.attribute("tiny/1", coverage="high", by="station", method=method) for method in ("mask", "retrain")
    )
    assert masked.mse == retrained.mse
    assert all(a["delta_mse"] != b["delta_mse"] for a, b in zip(masked.groups, retrained.groups, strict=True))
