import time
from functools import partial

import pytest
from ray import tune

from tests.support import TINY_MLP, write_yaml
from visinfer.analysis.study import Study
from visinfer.cluster import internals
from visinfer.cluster.launcher import Launcher
from visinfer.io.location import Location
from visinfer.runtime.request import Request
from visinfer.search.space import load_space
from visinfer.search.tuning import search


@pytest.fixture
def search_with_outages(cluster, dataset, tmp_path):
    """The storage fails the first `outages` times that a trial reads it."""

    def source(outages, names, instrument):
        if (count := len(list(tmp_path.glob("outage*")))) < outages:
            (tmp_path / f"outage{count}").touch()
            raise OSError("Stale file handle")
        return dataset.chunks(names, instrument)

    def run(outages):
        space = load_space(write_yaml(tmp_path / "space.yaml", trials=1, families={"mlp": TINY_MLP}))
        study = Study(dataset, space.protocol, space.protocol.find_targets(dataset.frames), "eht-2017")
        study.source = partial(source, outages)
        return search(study, space, Launcher(Request(gpus=0)).slot(1), Location.of(tmp_path / "work"), 0)

    return run


def test_a_passing_storage_error_costs_no_trial(search_with_outages):
    assert [record.status for record in search_with_outages(1)] == ["finished"]


@pytest.mark.slow
def test_a_lasting_one_stops_the_search_and_leaves_the_trial_to_resume(search_with_outages):
    with pytest.raises(OSError, match="Stale file handle"):
        search_with_outages(100)
    assert [record.status for record in search_with_outages(0)] == ["finished"]


@pytest.mark.slow
def test_a_worker_that_is_starting_is_not_discarded_for_a_free_one(cluster, tmp_path):
    class Quick(tune.Trainable):
        def setup(self, config):
            time.sleep(config["start_s"])

        def reset_config(self, config):
            return True

        def step(self):
            time.sleep(0.5)
            return {"done": True}

    settings = tune.TuneConfig(reuse_actors=True)
    run = tune.RunConfig(
        storage_path=str(tmp_path), verbose=0, checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False)
    )
    with internals.keeping_starting_workers():
        results = tune.Tuner(
            Quick, param_space={"start_s": tune.grid_search([0, 4])}, tune_config=settings, run_config=run
        ).fit()
    assert len({result.metrics["pid"] for result in results}) == 2
