"""A real PostgreSQL as MLflow's store."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import mlflow
import pytest

from devkit.inputs import command
from devkit.services import Service, trial_runs, wait_for
from tests.platform.clusters import output_of, short_folder
from visinfer.cluster.slurm import free_port

INITDB = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not INITDB, reason="PostgreSQL is not installed")]


@pytest.fixture
def uri():
    # PostgreSQL refuses to run as root.
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []
    with short_folder() as name:
        folder, port, programs = Path(name), free_port(), Path(INITDB).resolve().parent
        (folder / "password").write_text("hunter2")
        if user:
            shutil.chown(folder, "nobody")
        create = [programs / "initdb", "-D", "data", "-U", "team", "--pwfile=password", "--auth=scram-sha-256", "-N"]
        subprocess.run([*user, *create], cwd=folder, check=True, capture_output=True)
        serve = [*user, programs / "postgres", "-D", "data", "-p", port, "-h", "127.0.0.1", "-k", folder]
        with Service(serve, folder / "log", port=port) as server:
            wait_for(lambda: "ready to accept" in server.output())
            yield f"postgresql://team:hunter2@127.0.0.1:{port}/postgres"


def test_two_sweeps_at_once_then_an_ensemble_and_infer(uri, dataset, tiny_space, mock_file, tmp_path):
    def start(place, *arguments):
        """Each has its own current folder and temporary folder, as on another machine."""
        (folder := tmp_path / place).mkdir()
        environment = {"MLFLOW_TRACKING_URI": uri, "VISINFER_STORAGE": str(tmp_path / "shared")}
        environment |= {"VISINFER_HOME": str(folder), "TMPDIR": str(folder)}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command(*arguments), cwd=folder, env=os.environ | environment, **options)

    arguments = "sweep", tiny_space, "--data", dataset.location, "--name", "team", "--trials", 1
    outputs = [output_of(job) for job in [start(f"seed{seed}", *arguments, "--seed", seed) for seed in (0, 1)]]
    outputs.append(output_of(start("ensemble", "ensemble", "team", "--configs", 1, "--seeds", 2)))
    for place in ("seed0", "seed1", "ensemble"):
        shutil.rmtree(tmp_path / place)
    outputs.append(output_of(start("infer", "infer", "team/3", mock_file, "--json")))
    assert json.loads(outputs[-1])["observations"][0]["parameters"]["spin"]["lower"] >= -1
    assert "hunter2" not in "".join(outputs)

    client = mlflow.MlflowClient(uri, uri)
    first, second = trial_runs(client, "team")
    parents = [client.get_run(run.data.tags["mlflow.parentRunId"]).info for run in (first, second)]
    assert max(run.start_time for run in parents) < min(run.end_time for run in parents)
    scores = {int(version.version): float(version.tags["search_score"]) for version in client.search_model_versions()}
    assert sorted(scores) == [1, 2, 3]
    assert int(client.get_model_version_by_alias("team", "champion").version) == min(scores, key=scores.get)
    assert len(list((tmp_path / "shared/artifacts/team").rglob("model.npz"))) == 3
