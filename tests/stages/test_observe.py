from pathlib import Path

import pytest
import ray

import visinfer
from tests.support import build
from visinfer.tables.dataset import Dataset


def shards(dataset):
    return {name: Path((dataset.location / name).path).read_bytes() for name in dataset.description["sizes"]}


def test_many_workers_write_the_same_bytes_as_one(cluster, library, tmp_path):
    result = visinfer.observe(library, "eht-2017", tmp_path / "many é", draws=2, seed=5)
    many = Dataset.open(result.dataset)
    assert (result.frames, result.simulations) == (450, 5)
    assert shards(many) == shards(build(library, many.recipe, tmp_path / "one"))
    assert visinfer.inspect(result.dataset)[0]["seed"] == 5


def test_polarisation_needs_a_polarised_observation(library, mock_file, tmp_path):
    with pytest.raises(visinfer.VisinferError, match="holds Stokes I only"):
        visinfer.observe(library, mock_file, tmp_path / "out", stokes="IQU")


def test_it_gives_up_when_other_work_holds_the_cpus(cluster, library, tmp_path, monkeypatch):
    monkeypatch.setattr("visinfer.cluster.waiting._START_S", 3)
    other = ray.remote(num_cpus=ray.cluster_resources()["CPU"])(type("Other", (), {})).remote()
    try:
        ray.get(other.__ray_ready__.remote())
        with pytest.raises(visinfer.VisinferError, match=r"gave up after 0\.05 minutes .* which other work holds"):
            visinfer.observe(library, "eht-2017", tmp_path / "out", wait_minutes=0.01)
    finally:
        ray.kill(other)
