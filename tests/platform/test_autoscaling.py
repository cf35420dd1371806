"""Ray's real autoscaler, with cluster.yaml's own types of node, starting from the head alone."""

import pytest

from devkit.inputs import write_yaml
from devkit.services import kill_tree, trial_runs, wait_for
from tests.platform.clusters import cloud, output_of
from tests.support import TINY_MLP

pytestmark = pytest.mark.slow
RATES = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}}


def sweep(site, data, name, *options, epochs=4, **how):
    space = write_yaml(site.folder / f"{name}.yaml", families={"mlp": TINY_MLP | RATES | {"epochs": epochs}})
    return site.submit("sweep", space, "--data", data, "--name", name, *options, **how)


def places(site, name):
    """The node and the card of each trial that has reported."""
    tags = [run.data.tags for run in trial_runs(site.client, name)]
    return {(each["worker.node"], each["worker.gpus"]) for each in tags if "worker.node" in each}


@pytest.fixture(scope="module")
def aws():
    with cloud("cluster.yaml") as site:
        yield site


@pytest.fixture(scope="module")
def observed(aws, library):
    with aws.from_zero() as kinds:
        options = "--coverage", "eht-2017", "--draws", 2, "--out", aws.folder / "data"
        output = output_of(aws.submit("observe", library, *options))
    return output, kinds


@pytest.fixture(scope="module")
def data(aws, observed):
    return aws.folder / "data"


@pytest.fixture(scope="module")
def swept(aws, data):
    """The cloud grants one node, then a second, and then takes one away."""
    with aws.from_zero() as kinds:
        aws.set_quota(a100=1)
        job = sweep(aws, data, "m", "--trials", 5, "--max-gpus", 4, epochs=250)
        wait_for(lambda: (aws.folder / "home/artifacts/m").exists() and places(aws, "m"), during=job)
        (first,) = aws.running()
        aws.set_quota()
        wait_for(lambda: len(aws.running()) == 2, during=job)
        kill_tree(first["pid"])
        output = output_of(job)
    return output, kinds


def test_observe_rents_the_cpu_worker_that_it_fills_and_no_gpu(observed):
    output, kinds = observed
    assert "Observing on CPUs, 3 at a time" in output  # of four blocks
    assert kinds == ["cpu"]


def test_a_sweep_says_what_it_rents_and_why_it_waits(swept):
    output, _ = swept
    assert "Training on GPUs, 4 at a time, each with 1 A100 GPU and 1 CPU: 4 GPUs in all" in output
    assert "It rents up to 2 a100 nodes" in output
    assert "Waiting for a node with 1 A100 GPU and 1 CPU" in output
    assert "Max spot instance count exceeded" in output


def test_a_killed_node_is_replaced_and_costs_no_trial(aws, swept):
    assert swept[1] == ["a100"] * 3
    assert [run.info.status for run in trial_runs(aws.client, "m")] == ["FINISHED"] * 5


def test_each_trial_holds_one_card(aws, swept):
    runs = trial_runs(aws.client, "m")
    assert {card for _, card in places(aws, "m")} == {"0", "1"}
    assert len({node for node, _ in places(aws, "m")}) > 1
    assert {run.data.tags["device"] for run in runs} == {"CPU"}  # what really trained, and not what was declared


def test_an_ensemble_rents_only_what_it_fills(aws, swept):
    with aws.from_zero() as kinds:
        output = output_of(aws.submit("ensemble", "m", "--configs", 1, "--seeds", 4))
    assert "Trained 20 members" in output
    assert "Training on GPUs, 2 at a time" in output  # of three packs to train
    assert kinds == ["a100"]


def test_attribution_shares_cards_within_the_limit_and_its_node_goes_afterwards(aws, data):
    output_of(sweep(aws, data, "quick", "--trials", 1, "--max-gpus", 0))
    options = "--method", "retrain", "--by", "station", "--gpus-per-trial", 0.5, "--max-gpus", 1
    with aws.from_zero() as kinds:
        output = output_of(aws.submit("attribute", "quick", *options))
    assert "2 at a time, each with 0.5 A100 GPUs" in output
    assert kinds == ["a100"]
    wait_for(lambda: not aws.running(), 90)


def test_a_trial_refuses_a_gpu_that_is_not_there(aws, data):
    output = output_of(sweep(aws, data, "absent", "--trials", 50, "--max-gpus", 1, stand_in=False), fails=True)
    assert "tensorflow cannot see it" in output
    assert "NVIDIA driver" in output
    (run,) = trial_runs(aws.client, "absent")
    assert run.info.status == "FAILED"


def test_doctor_visits_each_kind_of_node(aws):
    lines = [" ".join(line.split()) for line in output_of(aws.submit("doctor", stand_in=False), fails=True).split("\n")]
    for start in ("the driver MLflow passed", "cpu (2 CPUs) training step passed", "cpu (2 CPUs) storage passed"):
        assert any(line.startswith(start) for line in lines), lines
    (fault,) = {line for line in lines if " failed " in line and "GPU" in line}
    assert "(2 A100 GPUs and 2 CPUs) GPU failed" in fault


@pytest.mark.parametrize("stage", [("ensemble", "m"), ("attribute", "m", "--method", "retrain")], ids=lambda s: s[0])
def test_a_stage_gives_up_with_the_clouds_reason_and_withdraws_its_request(aws, swept, stage):
    with aws.from_zero() as kinds:
        aws.set_quota(a100=0)
        output = output_of(aws.submit(*stage, "--wait-minutes", 0.2), fails=True)
        wait_for(lambda: not aws.demand(), 30)
    (error,) = [line for line in output.splitlines() if line.startswith("Error: gave up after 0.2 minutes")][:1]
    assert "MaxSpotInstanceCountExceeded" in error
    assert kinds == []


def test_a_stopped_job_says_how_to_go_on(aws, data):
    job = sweep(aws, data, "stopped", "--trials", 2, "--max-gpus", 0, epochs=300, job_id="stopped")
    wait_for(lambda: places(aws, "stopped"), during=job)
    output_of(aws.ray_job("stop", "stopped"))
    said = [line for line in output_of(job).splitlines() if "SIGTERM" in line or "@" in line]
    assert len(said) == 1
    assert said[0].startswith("Stopped by SIGTERM. To go on: ray job submit --runtime-env jobs/runtime_env.yaml -- ")
    assert said[0].endswith("--max-gpus 0 --resume")
    assert "RUNNING" not in {run.info.status for run in trial_runs(aws.client, "stopped")}
