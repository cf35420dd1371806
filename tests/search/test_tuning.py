import time
from functools import partial

import pytest
from ray import tune

from devkit.inputs import write_yaml
from tests.support import TINY_MLP
from visinfer.cluster import internals
from visinfer.cluster.launcher import Launcher
from visinfer.cluster.slots import Slot
from visinfer.io.location import Location
from visinfer.runtime.request import Request
from visinfer.search.proposals import Searcher
from visinfer.search.space import load_space
from visinfer.search.trial import Trials
from visinfer.search.tuning import search
from visinfer.tables.setup import Setup


@pytest.fixture
def search_with_outages(cluster, dataset, tmp_path):
    """The storage fails the first `outages` times that a trial reads it."""

    def source(outages, names, simulator):
        if (count := len(list(tmp_path.glob("outage*")))) < outages:
            (tmp_path / f"outage{count}").touch()
            raise OSError("Stale file handle")
        return dataset.chunks(names, simulator)

    def run(outages):
        space = load_space(write_yaml(tmp_path / "space.yaml", trials=1, families={"mlp": TINY_MLP}))
        setup = Setup(dataset, space.protocol, space.protocol.find_targets(dataset.frames), "eht-2017")
        setup.source, launcher = partial(source, outages), Launcher(Request(gpus=0))
        launcher.feed.provide = list
        return search(setup, space, launcher, Location.of(tmp_path / "work"), 0)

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


def test_a_trial_is_held_back_while_another_trains_the_autoencoder_that_they_share(dataset, tmp_path):
    space = load_space({"families": {"static": {"epochs": [1, 2, 3]}, "sequential": {"window": 3}, "mlp": None}})
    setup = Setup(dataset, space.protocol, space.protocol.find_targets(dataset.frames), "eht-2017")
    trials = Trials(setup, space, 0, Location.of(tmp_path), Slot({}, 3, Request()))
    searcher = Searcher(trials, 3)
    static, mlp, nothing = map(searcher.suggest, "abc")
    assert (static["number"], mlp["number"], nothing) == (0, 2, None)
    trials.job(static["config"]).shared.write(b"")
    assert searcher.suggest("d")["config"]["family"] == "sequential"
