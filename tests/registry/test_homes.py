"""A home is self-contained, wherever it is put."""

import json
import shutil

import pytest

import visinfer
from devkit.inputs import write_yaml
from tests.support import TINY_MLP, cli, needs_mounts
from visinfer.registry.models import register
from visinfer.registry.store import Run, experiment_id, using_store


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def original(swept, tmp_path, monkeypatch):
    model, _ = visinfer.load_model("tiny/1")
    monkeypatch.setenv("VISINFER_HOME", str(tmp_path / "cluster/a%20home?"))
    with using_store():
        register(model, "m", Run.create(experiment_id("m"), "sweep", {"stage": "sweep"}), {}, contends=True)
    return tmp_path / "cluster/a%20home?"


def test_a_moved_home_keeps_its_models_and_a_sweep_stays_inside_it(original, dataset, mock_file, tmp_path, monkeypatch):
    before = visinfer.infer("m", mock_file).observations[0].parameters
    monkeypatch.setenv("VISINFER_HOME", str(original.rename(tmp_path / "my #1 50%41 é?")))
    assert visinfer.infer("m", mock_file).observations[0].parameters == before
    visinfer.sweep(write_yaml(tmp_path / "s.yaml", families={"mlp": TINY_MLP}), dataset.location, "m", promote=True)
    assert not original.exists()
    assert len(list((tmp_path / "my #1 50%41 é?").rglob("model.npz"))) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"cluster", "my #1 50%41 é?", "s.yaml"}
    assert visinfer.infer("m", mock_file, report=True).model == "m/2"


def test_a_copy_never_writes_into_the_original(original, mock_file, tmp_path, monkeypatch):
    before = contents(original)
    monkeypatch.setenv("VISINFER_HOME", str(shutil.copytree(original, tmp_path / "copy")))
    visinfer.infer("m", mock_file, report=True)
    assert contents(original) == before
    assert len(list((tmp_path / "copy/artifacts").rglob("report.html"))) == 1


@needs_mounts
def test_a_moved_home_that_is_read_only_serves_infer_and_refuses_a_sweep(original, dataset, mock_file, tmp_path):
    home = original.rename(tmp_path / "archive")
    options = {"env": {"VISINFER_HOME": str(home)}, "mount": f"--bind -o ro {home} {home}"}
    plain = cli("infer", "m", mock_file, "--json", **options)
    assert "the home is read-only" in json.loads(plain.stdout)["notes"][-1]
    assert cli("infer", "m", mock_file, "--out", tmp_path / "out", **options).returncode == 0
    assert (tmp_path / "out/report.html").exists()
    refused = cli("sweep", "fixed", "--data", dataset.location, "--name", "m", **options)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "is read-only" in refused.stderr


@pytest.mark.slow
def test_a_tilde_means_the_users_home_while_ray_runs(library, tiny_space, tmp_path):
    environment = {"HOME": str(tmp_path), "VISINFER_HOME": "~/state"}
    for arguments in (
        ("observe", library, "--coverage", "eht-2017", "--draws", 1, "--out", "~/data"),
        ("sweep", tiny_space, "--data", "~/data", "--name", "m", "--trials", 1),
        ("inspect", "m"),
    ):
        done = cli(*arguments, env=environment, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "state").rglob("model.npz"))) == 1
    assert not (tmp_path / "~").exists()
