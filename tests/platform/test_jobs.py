"""Three Ray nodes with declared GPUs, an MLflow server and an S3 store, used through `ray job submit`."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import mlflow
import psutil
import pytest

from tests.platform.services import BIN, Service, free_port, kill_tree, mlflow_server, trial_runs, wait_for
from tests.support import ROOT, TINY_MLP, write_yaml
from visinfer.io.location import Location
from visinfer.runtime.environment import private_environment

pytestmark = pytest.mark.slow
CAN_HIDE_A_FOLDER = subprocess.run("unshare --mount true", shell=True, capture_output=True).returncode == 0
KEYS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
}


@pytest.fixture(scope="module")
def site(library, mock_file):
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="vj", dir="/tmp", ignore_cleanup_errors=True))
        )
        s3_port, mlflow_port, ray_port, dashboard_port = (free_port() for _ in range(4))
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
        environment = private_environment(folder) | {
            "MLFLOW_TRACKING_URI": tracking,
            "VISINFER_STORAGE": str(bucket / "storage"),
        }
        start = [BIN / "ray", "start", "--block", "--object-store-memory=300000000"]
        head = [
            "--head",
            f"--port={ray_port}",
            f"--dashboard-port={dashboard_port}",
            f"--temp-dir={folder}",
            "--num-cpus=0",
        ]
        environment["VISINFER_DEBUG"] = "1"
        environment["PATH"] = f"{BIN}:{os.environ['PATH']}"

        def node(name, command, port=None):
            service = stack.enter_context(Service(command, folder / f"{name}.log", environment, port))
            wait_for(lambda: "Ray runtime started" in (folder / f"{name}.log").read_text(), 90)
            return service

        ports = [f"--{name}-port={free_port()}" for name in ("ray-client-server", "dashboard-agent-listen")]
        node("head", [*start, *head, *ports, "--min-worker-port=0", "--max-worker-port=0"], dashboard_port)
        (folder / "disk").mkdir()
        hide = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {folder}/disk && exec "$@"', "-"]
        worker = [sys.executable, Path(__file__).with_name("node.py"), f"127.0.0.1:{ray_port}"]
        node("big", [*worker, folder / "b", 2, 2])
        small = node("small", [*hide * CAN_HIDE_A_FOLDER, *worker, folder / "s", 1, 1])

        def submit(stage, *arguments):
            command = [
                BIN / "ray",
                "job",
                "submit",
                f"--address=http://127.0.0.1:{dashboard_port}",
                "--runtime-env",
                "jobs/runtime_env.yaml",
            ]
            command += ["--", "python", f"jobs/{stage}.py", *map(str, arguments)]
            return subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )

        yield SimpleNamespace(
            submit=submit, bucket=bucket, folder=folder, small=small, client=mlflow.MlflowClient(tracking, tracking)
        )


def succeeds(job):
    output = job.communicate(timeout=900)[0]
    assert job.returncode == 0, output
    return output


def space(site, name, **config):
    rates = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}}
    (site.bucket / name).write(write_yaml(site.folder / name, families={"mlp": TINY_MLP | rates | config}).read_bytes())
    return site.bucket / name


@pytest.fixture(scope="module")
def data(site):
    succeeds(
        site.submit(
            "observe", site.bucket / "library", "--coverage", "eht-2017", "--draws", 2, "--out", site.bucket / "data"
        )
    )
    return site.bucket / "data"


def test_every_stage_runs_as_a_job_and_concurrent_trials_hold_different_gpus(site, data, mock_file):
    succeeds(site.submit("sweep", space(site, "a.yaml", epochs=40), "--data", data, "--name", "jobs", "--trials", 3))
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
    assert "Trained 20 members" in succeeds(job)

    succeeds(site.submit("infer", "jobs/2", site.bucket / mock_file.name, "--out", site.bucket / "inferred"))
    assert (
        json.loads((site.bucket / "inferred/result.json").read())["observations"][0]["parameters"]["spin"]["lower"]
        >= -1
    )
    succeeds(site.submit("attribute", "jobs"))
    succeeds(site.submit("evaluate", "jobs", "--no-baselines"))
    stored = site.bucket.files()
    assert sum(name.startswith("storage/reports/") and name.endswith("report.html") for name in stored) == 2
    assert sum(name.startswith("artifacts/") and name.endswith("model.npz") for name in stored) == 2


def cmdline(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_a_set_up_that_would_lose_results_is_refused(site):
    targets = {"relative": "temporary folder"} | (
        {site.folder / "disk/data": "workers cannot see it"} if CAN_HIDE_A_FOLDER else {}
    )
    for out, cause in targets.items():
        job = site.submit("observe", site.bucket / "library", "--coverage", "eht-2017", "--out", out)
        assert cause in job.communicate(timeout=300)[0]
        assert job.returncode


def test_a_lost_node_costs_no_trial(site, data):
    job = site.submit("sweep", space(site, "b.yaml", epochs=1500), "--data", data, "--name", "lost", "--trials", 3)
    wait_for(lambda: len({run.data.tags.get("worker.node") for run in trial_runs(site.client, "lost")} - {None}) == 2)
    kill_tree(site.small.process.pid)
    succeeds(job)
    runs = trial_runs(site.client, "lost")
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert len({run.data.tags["worker.node"] for run in runs}) == 1
