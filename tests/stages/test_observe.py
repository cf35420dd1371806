import threading
from pathlib import Path

import pytest
import ray

import visinfer
from devkit.inputs import blobs, build, write_manifest, write_movie
from devkit.services import wait_for
from visinfer.tables.dataset import Dataset


def shards(dataset):
    return {name: Path((dataset.location / name).path).read_bytes() for name in dataset.description.sizes}


def test_many_workers_write_the_same_bytes_as_one(cluster, library, tmp_path):
    result = visinfer.observe(library, "eht-2017", tmp_path / "many é", draws=2, seed=5)
    many = Dataset.open(result.dataset)
    assert (result.frames, result.simulations) == (450, 5)
    assert shards(many) == shards(build(library, many.recipe, tmp_path / "one"))
    assert visinfer.inspect(result.dataset)[0]["seed"] == 5


def test_polarisation_needs_a_polarised_observation(library, mock_file, tmp_path):
    with pytest.raises(visinfer.VisinferError, match="holds Stokes I only"):
        visinfer.observe(library, mock_file, tmp_path / "out", stokes="IQU")


def test_it_says_which_simulations_it_has_merged_and_which_contradict_each_other(cluster, tmp_path):
    rows = [
        {"path": write_movie(tmp_path / f"{name}.hdf5", blobs(0)).name, "simulation": name, "spin": spin, "r_high": 1}
        for name, spin in (("a", 0.5), ("b", 0.5), ("typo", -0.5))
    ]
    merged, contradicted = visinfer.observe(write_manifest(tmp_path, rows), "eht-2017", tmp_path / "out").notes
    assert merged.endswith("one simulation: b as a.")
    assert contradicted.startswith("Check the labels of a, typo:")


def test_it_gives_up_when_other_work_holds_the_cpus(cluster, library, tmp_path, monkeypatch):
    monkeypatch.setattr("visinfer.cluster.waiting._START_S", 3)
    other = ray.remote(num_cpus=ray.cluster_resources()["CPU"])(type("Other", (), {})).remote()
    try:
        ray.get(other.__ray_ready__.remote())
        with pytest.raises(visinfer.VisinferError, match=r"gave up after 0\.05 minutes .* which other work holds"):
            visinfer.observe(library, "eht-2017", tmp_path / "out", wait_minutes=0.01)
        wait_for(lambda: not [each for each in threading.enumerate() if "StreamingExecutor" in each.name], 20)
    finally:
        ray.kill(other)
