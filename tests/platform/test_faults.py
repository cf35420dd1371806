"""Each test causes its fault."""

import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import mlflow
import psutil
import pytest

from devkit.inputs import command, write_yaml
from devkit.services import cmdline, mlflow_server, trial_runs, wait_for
from tests.support import TINY_MLP
from visinfer.cluster.slurm import free_port

pytestmark = pytest.mark.slow
RATES = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}}


@pytest.fixture
def sweep(dataset, tmp_path):
    """Gives the arguments of a sweep with a store of its own."""

    def arguments(name="x", trials=4, **config):
        space = write_yaml(tmp_path / f"{name}.yaml", families={"any-coverage": TINY_MLP | RATES | config})
        return "sweep", space, "--data", dataset.location, "--name", name, "--trials", trials

    return arguments


def start(arguments, home, **environment):
    environment = os.environ | {"VISINFER_HOME": str(home)} | environment
    return subprocess.Popen(
        command(*arguments), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def store(home):
    wait_for(lambda: list(home.rglob("journal/*.json")) or list(home.glob("artifacts")))
    return mlflow.MlflowClient(*[f"sqlite:///{home}/mlflow.db"] * 2)


def finishes(process):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output


def assert_logged_once(client, trials):
    runs = trial_runs(client, "x")
    assert sorted(int(run.data.tags["trial"]) for run in runs) == list(range(trials))
    assert {run.info.status for run in client.search_runs([runs[0].info.experiment_id])} == {"FINISHED"}
    assert len({run.data.tags["mlflow.parentRunId"] for run in runs}) == 1
    assert len({run.data.params["learning_rate"] for run in runs}) == trials
    for run in runs:
        steps = [metric.step for metric in client.get_metric_history(run.info.run_id, "score")]
        assert len(steps) == len(set(steps)) >= 2


def test_a_sweep_resumes_after_kill_9_with_exactly_its_trials(sweep, tmp_path):
    arguments = sweep(trials=5, epochs=100)
    driver = start(arguments, tmp_path)
    client = store(tmp_path)
    wait_for(lambda: {"FINISHED", "RUNNING"} <= {run.info.status for run in trial_runs(client, "x")})
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    wait_for(lambda: not [p for p in psutil.wait_procs(children, timeout=1)[1] if p.status() != psutil.STATUS_ZOMBIE])
    finishes(start([*arguments, "--resume"], tmp_path))
    assert_logged_once(client, 5)


def test_a_killed_worker_goes_on_from_its_checkpoint(sweep, tmp_path):
    driver = start(sweep(trials=1, epochs=1200), tmp_path)
    client = store(tmp_path)
    pid = wait_for(
        lambda: [run.data.tags["worker.pid"] for run in trial_runs(client, "x") if "worker.pid" in run.data.tags]
    )[0]
    os.kill(int(pid), signal.SIGKILL)
    finishes(driver)
    assert_logged_once(client, 1)
    assert trial_runs(client, "x")[0].data.tags["worker.pid"] != pid


def test_a_trial_that_runs_out_of_memory_fails_alone(sweep, tmp_path):
    space = {"mlp": TINY_MLP, "attention": {"width": 256, "heads": 64, "window": 30, "batch_size": 2048, "depth": 1}}
    arguments = sweep(trials=2)
    write_yaml(arguments[1], families=space)
    # Ray's memory monitor is set to act 5 GB above what is in use now, well before the machine is full.
    memory = psutil.virtual_memory()
    finishes(
        start(arguments, tmp_path, RAY_memory_usage_threshold=f"{1 - (memory.available - 5e9) / memory.total:.2f}")
    )
    outcomes = {run.data.params["family"]: run for run in trial_runs(store(tmp_path), "x")}
    assert (outcomes["mlp"].info.status, outcomes["attention"].info.status) == ("FINISHED", "FAILED")
    assert "out of memory" in outcomes["attention"].data.tags["outcome"]


def test_two_sweeps_can_start_together_on_an_empty_store(sweep, tmp_path):
    for process in [start(arguments, tmp_path) for arguments in [sweep(trials=1)] * 2]:
        finishes(process)
    assert sorted(int(version.version) for version in store(tmp_path).search_model_versions()) == [1, 2]


def test_a_brief_mlflow_outage_loses_no_result(sweep, tmp_path):
    port = free_port()
    with mlflow_server(tmp_path, port, tmp_path / "served") as server:
        client = mlflow.MlflowClient(*[f"http://127.0.0.1:{port}"] * 2)
        driver = start(sweep(trials=3, epochs=100), tmp_path, MLFLOW_TRACKING_URI=client.tracking_uri)
        wait_for(lambda: any("score" in run.data.metrics for run in trial_runs(client, "x")))
        server.kill()
        time.sleep(5)
        server.start()
        finishes(driver)
        assert_logged_once(client, 3)
        assert client.get_model_version_by_alias("x", "champion").version == "1"


def test_a_live_sweep_cannot_be_resumed(sweep, tmp_path):
    arguments = sweep(trials=1, epochs=100_000)
    first = start(arguments, tmp_path)
    try:
        store(tmp_path)
        second = start([*arguments, "--resume"], tmp_path)
        assert f"this sweep is still running, in process {first.pid}" in second.communicate(timeout=120)[0]
        assert (second.returncode, first.poll()) == (1, None)
    finally:
        first.terminate()
        first.communicate()


@pytest.mark.parametrize(("stage", "signal_to"), [("sweep", "all"), ("ensemble", "driver"), ("observe", "all")])
def test_sigterm_ends_a_stage_in_one_line_and_leaves_nothing(stage, signal_to, sweep, swept, home, tmp_path):
    """A batch system signals every process at once, so Ray may be gone before the driver has cleaned up."""
    arguments, busy = {
        "sweep": (sweep(trials=1, epochs=100_000), "Trainable.train"),
        "ensemble": (["ensemble", "tiny/1", "--seeds", 9], "RayTrainWorker"),
        "observe": (["observe", "bundled", "--coverage", "eht-2017", "--draws", 200, "--out", tmp_path / "d"], "Map"),
    }[stage]
    driver = start(arguments, home if stage == "ensemble" else tmp_path)
    family = psutil.Process(driver.pid)
    wait_for(lambda: any(busy in "".join(cmdline(each)) for each in family.children(recursive=True)))
    time.sleep(2)
    children = family.children(recursive=True)
    (folder,) = {found for each in children for found in re.findall(r"=(/tmp/vi\w+)/session", " ".join(cmdline(each)))}
    for process in [*(children if signal_to == "all" else []), family]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    lines = [line for line in driver.communicate(timeout=15)[0].splitlines() if not re.search(r"\d+/\d+ in ", line)]
    again = shlex.join(["visinfer", *map(str, arguments), *["--resume"] * (stage == "sweep")])
    assert (driver.returncode, lines[1:]) == (143, [f"Stopped by SIGTERM. To go on: {again}"])
    assert not [p for p in psutil.wait_procs(children, timeout=3)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert not Path(folder).exists()
