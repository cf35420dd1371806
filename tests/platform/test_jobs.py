"""Three Ray nodes with declared GPUs, an MLflow server and an S3 store, used through `ray job submit`."""

import json
import os
import sys
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import mlflow
import psutil
import pytest

from devkit.inputs import ROOT, write_yaml
from devkit.services import Service, cmdline, kill_tree, mlflow_server, trial_runs, wait_for
from tests.platform.clusters import Cluster, output_of, short_folder
from tests.support import CAN_MOUNT, OWN_MOUNTS, TINY_MLP
from visinfer.cluster.slurm import free_port
from visinfer.io.location import Location

pytestmark = pytest.mark.slow
KEYS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
}


@pytest.fixture(scope="module")
def site(library, mock_file):
    with ExitStack() as stack:
        folder, s3_port, mlflow_port = Path(stack.enter_context(short_folder())), free_port(), free_port()
        stack.enter_context(patch.dict(os.environ, KEYS))
        stack.enter_context(
            Service(
                [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", s3_port], folder / "s3.log", port=s3_port
            )
        )
        bucket = Location.of(
            f"s3://bucket?endpoint_override=127.0.0.1:{s3_port}&scheme=http&region=us-east-1&allow_bucket_creation=true"
        )
        bucket.filesystem.create_dir("bucket")
        for file in [*library.iterdir(), mock_file]:
            (bucket / ("library" if file != mock_file else "") / file.name).write(file.read_bytes())
        endpoint = {"MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}"}
        stack.enter_context(mlflow_server(folder, mlflow_port, "s3://bucket/artifacts", endpoint))

        tracking = f"http://127.0.0.1:{mlflow_port}"
        site = Cluster(folder, {"MLFLOW_TRACKING_URI": tracking, "VISINFER_STORAGE": str(bucket / "storage")})
        stack.enter_context(site.start_head("--num-cpus=0"))
        (folder / "disk").mkdir()
        hide = [*OWN_MOUNTS, "sh", "-c", f'mount -t tmpfs none {folder}/disk && exec "$@"', "-"]
        worker = [sys.executable, Path(__file__).with_name("node.py"), site.address]
        stack.enter_context(site.start("big", [*worker, folder / "b", 2, 2]))
        small = site.start("small", [*hide * CAN_MOUNT, *worker, folder / "s", 1, 1])
        site.small, site.bucket = stack.enter_context(small), bucket
        site.client = mlflow.MlflowClient(tracking, tracking)
        yield site


def space(site, name, **config):
    rates = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}}
    (site.bucket / name).write(write_yaml(site.folder / name, families={"mlp": TINY_MLP | rates | config}).read_bytes())
    return site.bucket / name


@pytest.fixture(scope="module")
def data(site):
    output_of(
        site.submit(
            "observe", site.bucket / "library", "--coverage", "eht-2017", "--draws", 2, "--out", site.bucket / "data"
        )
    )
    return site.bucket / "data"


def test_every_stage_runs_as_a_job_and_concurrent_trials_hold_different_gpus(site, data, mock_file):
    output_of(site.submit("sweep", space(site, "a.yaml", epochs=40), "--data", data, "--name", "jobs", "--trials", 3))
    runs = trial_runs(site.client, "jobs")
    together = [
        (a, b)
        for a, b in combinations(runs, 2)
        if a.info.start_time < b.info.end_time and b.info.start_time < a.info.end_time
    ]
    assert together
    for pair in together:
        assert len({(run.data.tags["worker.node"], run.data.tags["worker.gpus"]) for run in pair}) == 2
    assert {run.data.tags["worker.gpus"] for run in runs} == {"0", "1"}

    job = site.submit("ensemble", "jobs", "--configs", 2, "--seeds", 2, "--workers", 2)
    worker = wait_for(
        lambda: [p for p in psutil.Process().children(recursive=True) if "RayTrainWorker" in "".join(cmdline(p))]
    )[0]
    wait_for(lambda: worker.memory_info().rss > 600e6)
    worker.kill()
    assert "Trained 20 members" in output_of(job)

    output_of(site.submit("infer", "jobs/2", site.bucket / mock_file.name, "--out", site.bucket / "inferred"))
    assert (
        json.loads((site.bucket / "inferred/result.json").read())["observations"][0]["parameters"]["spin"]["lower"]
        >= -1
    )
    output_of(site.submit("attribute", "jobs"))
    output_of(site.submit("evaluate", "jobs", "--no-baselines"))
    stored = site.bucket.files()
    assert sum(name.startswith("storage/reports/") and name.endswith("report.html") for name in stored) == 2
    assert sum(name.startswith("artifacts/") and name.endswith("model.npz") for name in stored) == 2


def test_a_set_up_that_would_lose_results_is_refused(site):
    targets = {"relative": "temporary folder"} | (
        {site.folder / "disk/data": "workers cannot see it"} if CAN_MOUNT else {}
    )
    for out, cause in targets.items():
        job = site.submit("observe", site.bucket / "library", "--coverage", "eht-2017", "--out", out)
        assert cause in job.communicate(timeout=300)[0]
        assert job.returncode


def test_a_relative_input_is_explained(site):
    job = site.submit("sweep", "fixed", "--data", "m87-data", "--name", "x")
    assert "m87-data: no such dataset. A job uploads only the code" in output_of(job, fails=True)


def test_an_impossible_request_fails_at_once_on_a_static_cluster(site, data):
    job = site.submit("sweep", "fixed", "--data", data, "--name", "x", "--gpus-per-trial", 4)
    assert "no node can give a trial 4 A100 GPUs" in output_of(job, fails=True)


def test_a_users_own_network_reaches_the_workers(site, data, mock_file):
    own = {"build": "attention.py:build", "inputs": "tokens", "width": 4, "epochs": 1}
    (site.bucket / "attention.py").write((ROOT / "examples/attention.py").read_bytes())
    file = write_yaml(site.folder / "own.yaml", families={"queries": own, "mlp": TINY_MLP})
    (site.bucket / "own.yaml").write(file.read_bytes())
    output_of(site.submit("sweep", site.bucket / "own.yaml", "--data", data, "--name", "own"))
    assert [run.info.status for run in trial_runs(site.client, "own")] == ["FINISHED"] * 2
    (site.bucket / "attention.py").delete()
    assert "spin" in output_of(site.submit("infer", "own@best-queries", site.bucket / mock_file.name, "--trust-code"))


def test_a_lost_node_costs_no_trial(site, data):
    job = site.submit("sweep", space(site, "b.yaml", epochs=1500), "--data", data, "--name", "lost", "--trials", 3)
    wait_for(lambda: len({run.data.tags.get("worker.node") for run in trial_runs(site.client, "lost")} - {None}) == 2)
    kill_tree(site.small.process.pid)
    output_of(job)
    runs = trial_runs(site.client, "lost")
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert len({run.data.tags["worker.node"] for run in runs}) == 1
