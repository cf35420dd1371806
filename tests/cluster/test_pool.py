import os

import pytest
import ray

import visinfer
from tests.support import cli
from visinfer.cluster.launcher import Launcher
from visinfer.cluster.pool import run_each
from visinfer.cluster.session import worker_fault
from visinfer.io.location import Location
from visinfer.runtime.request import Request


def test_a_process_on_cpus_sees_no_card_and_is_replaced_after_ten_pieces(cluster):
    slot = Launcher(Request(cpus=int(ray.cluster_resources()["CPU"]), gpus=0)).slot(12)
    seen = list(run_each(lambda _: (os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]), range(12), slot))
    assert [seen.count(each) for each in dict.fromkeys(seen)] == [10, 2]
    assert {cards for _, cards in seen} == {""}


def test_a_piece_whose_worker_dies_starts_again(cluster, tmp_path):
    def die_once(file):
        if not file.exists():
            file.touch()
            os._exit(1)
        return file.name

    assert list(run_each(die_once, [tmp_path / "a"], Launcher(Request(gpus=0)).slot(1))) == ["a"]


def test_a_worker_that_joins_without_the_storage_does_no_work(cluster, tmp_path):
    slot = Launcher(Request(gpus=0), (Location.of(tmp_path / "elsewhere"),)).slot(1)
    with pytest.raises(visinfer.VisinferError, match="elsewhere: the workers cannot see it"), worker_fault():
        list(run_each(lambda file: file.touch(), [tmp_path / "done"], slot))
    assert not (tmp_path / "done").exists()


@pytest.mark.slow
def test_a_workstations_unusable_card_is_left_out_unless_it_was_asked_for(dataset, tiny_space, tmp_path):
    environment = {"VISINFER_HOME": str(tmp_path), "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    arguments = "sweep", tiny_space, "--data", dataset.location, "--name", "x", "--trials", 1
    asked, default = cli(*arguments, "--gpus-per-trial", 1, env=environment), cli(*arguments, env=environment)
    assert (asked.returncode, default.returncode) == (1, 0)
    assert "`gpu` extra is not installed" in asked.stderr.splitlines()[-1]
    assert "This machine's GPU is left out" in default.stderr
    assert "Training on CPUs" in default.stderr


def test_a_passing_storage_error_costs_no_piece_and_a_lasting_one_is_named(cluster, tmp_path):
    def fail_once(file):
        if not file.exists():
            file.touch()
            raise OSError("Stale file handle")
        return file.name

    slot = Launcher(Request(gpus=0)).slot(1)
    assert list(run_each(fail_once, [tmp_path / "a"], slot, trains=False)) == ["a"]
    with pytest.raises(FileNotFoundError, match="gone"), worker_fault():
        list(run_each(fail_once, [tmp_path / "gone/a"], slot, trains=False))
