"""What version 0.1.0 stored, opened from another folder than the one in which it was made."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import visinfer
from devkit.inputs import write_yaml
from tests.released.make import FAMILIES, MOCKS, MODELS, raw_outputs
from tests.support import TINY_MLP, cli
from visinfer.analysis.model import Model
from visinfer.analysis.posterior import Posterior
from visinfer.io.arrays import read_document, write_document
from visinfer.io.location import Location
from visinfer.models import invariants
from visinfer.registry.store import client
from visinfer.tables.dataset import Dataset


@pytest.fixture
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("VISINFER_HOME", str(tmp_path / "visinfer-home"))
    return tmp_path


def mocks(folder, model):
    return [folder / name for name in MOCKS[: model.family.frames]]


def answered(folder, name):
    return json.loads((folder / "estimates.json").read_text())[name]


@pytest.mark.parametrize("name", MODELS)
def test_its_members_and_its_verdict_are_unchanged_whatever_todays_constants(released, monkeypatch, name):
    monkeypatch.setattr(invariants, "_CONSTANTS", dict.fromkeys(invariants._CONSTANTS, 0.3))
    loaded = visinfer.load_model(MODELS[name])
    files = mocks(released, loaded[0])
    np.testing.assert_allclose(raw_outputs(loaded[0], files), np.load(released / "outputs.npz")[name], atol=1e-5)
    (found,), before = visinfer.infer(loaded, files).observations, answered(released, name)
    assert (found.verdict, found.p_value, found.rows_used) == (
        before["verdict"],
        before["p_value"],
        before["rows_used"],
    )


@pytest.mark.parametrize("name", MODELS)
def test_an_estimate_changes_only_by_its_members_disagreement(released, name):
    """With one member in place of all, the mixture is the mean that the release took."""
    model, _ = visinfer.load_model(MODELS[name])
    (found,) = visinfer.infer((model, _), mocks(released, model)).observations
    members = [
        model.posterior(found.admitted, [np.arange(len(model.packs[0]))[:, None] == member]).quantiles
        for member in range(len(model.packs[0]))
    ]
    for target, ours in zip(
        model.targets, Posterior(np.mean(members, axis=0), model.targets).bounded()[0], strict=True
    ):
        before = answered(released, name)["parameters"][target.name]
        assert target.to_physical(ours) == pytest.approx(
            [before[key] for key in ("lower", "median", "upper")], abs=2e-3
        )


def test_a_new_model_keeps_the_constants_that_it_was_trained_with(swept, mock_file, monkeypatch):
    before = visinfer.infer("tiny/1", mock_file).observations[0]
    monkeypatch.setattr(invariants, "_CONSTANTS", dict.fromkeys(invariants._CONSTANTS, 0.3))
    after = visinfer.infer("tiny/1", mock_file).observations[0]
    assert (after.parameters, after.p_value) == (before.parameters, before.p_value)


def test_the_command_and_mlflows_own_loader_open_them_and_the_old_report_is_replaced(released):
    done = cli("infer", "old@best-mlp", MOCKS[0], "--out", "report", "--json", cwd=released)
    assert done.returncode == 0, done.stderr
    assert not (released / "report/agreement.pdf").exists()
    described = json.loads(cli("inspect", *MODELS.values(), "data", "--json", cwd=released).stdout)
    assert [each["format_version"] for each in described] == [1] * (len(MODELS) + 1)

    code = "import json, sys, mlflow\nfor name, files in json.loads(sys.argv[1]).items():\n"
    code += "    print(mlflow.pyfunc.load_model(f'models:/{name}').predict(files)['spin_median'][0])"
    models = {name if "@" in name else f"{name}@champion": visinfer.load_model(name) for name in MODELS.values()}
    files = {name: list(map(str, mocks(released, model))) for name, (model, _) in models.items()}
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{released}/visinfer-home/mlflow.db"}
    served = subprocess.check_output([sys.executable, "-c", code, json.dumps(files)], env=environment, cwd=released)
    medians = [visinfer.infer(models[name], files[name]).observations[0].parameters["spin"].median for name in models]
    assert list(map(float, served.split())) == pytest.approx(medians)
    assert json.loads(done.stdout)["observations"][0]["parameters"]["spin"]["median"] == pytest.approx(medians[0])


def test_its_home_migrates_whole_and_finds_its_dataset(released):
    assert visinfer.evaluate("old@best-static", baselines=False).frames == 108
    assert set(client().get_registered_model("old").aliases) == {"champion", *(f"best-{name}" for name in FAMILIES)}
    runs = client().search_runs([client().get_experiment_by_name(name).experiment_id for name in ("old", "polarised")])
    assert len([run for run in runs if "trial" in run.data.tags]) == len(MODELS)
    for place in [
        *(run.info.artifact_uri for run in runs),
        *(each.source for each in client().search_model_versions()),
    ]:
        assert place.startswith(f"{released}/visinfer-home/")
    (inferred,) = [run for run in runs if run.data.tags.get("stage") == "infer"]
    assert "report.html" in [file.path for file in client().list_artifacts(inferred.info.run_id)]


def test_its_dataset_is_swept_and_its_model_is_extended(cluster, released):
    assert len(pd.read_parquet(released / "data")) == 2 * len(Dataset.open(released / "data").frames) == 216
    result = visinfer.sweep(write_yaml(released / "space.yaml", families={"mlp": TINY_MLP}), released / "data", "old")
    assert result.registered[0].version == len(FAMILIES) + 1
    assert visinfer.infer(f"old/{len(FAMILIES) + 1}", released / MOCKS[0]).observations[0].rows_used == 50
    assert visinfer.ensemble("polarised", configs=1, seeds=1).members == 4


def test_a_model_of_two_folds_that_had_scored_its_own_training_loses_its_intervals(released):
    """Version 0.1.0 trained three members for `folds: 2`, and calibrated them as two."""
    file = Location.of(shutil.copy(next(released.rglob("model-static/artifacts/model.npz")), released))
    document = read_document(file)
    document["protocol"]["folds"] = 2
    write_document(file, document)
    result = visinfer.infer((Model.load(file), "two"), released / MOCKS[0])
    assert result.observations[0].parameters["spin"].lower is None
    assert "set on simulations that it had seen. Sweep again" in result.notes[0]
