"""Faults of the machine end in one line."""

import os
import socket
import subprocess
import time

import psutil
import pytest

from devkit.inputs import command
from tests.support import cli, needs_mounts
from visinfer.cluster.slurm import free_port


def on_a_small_disk(folder, size, *arguments, **environment):
    """The last lines of a command's errors, and the files that it leaves in `folder`, which holds `size`."""
    done = cli(
        *arguments, env=environment, mount=f"-t tmpfs -o size={size} none {folder}", then=f"find {folder} -type f"
    )
    assert done.returncode == 1, done.stderr
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: no space is left on the disk"), done.stderr
    return [name for name in done.stdout.split() if name.endswith((".tmp", ".part", ".parquet"))]


@needs_mounts
def test_a_report_on_a_full_disk(swept, mock_file, tmp_path):
    assert on_a_small_disk(tmp_path, "32k", "infer", "tiny/1", mock_file, "--out", tmp_path) == []


@needs_mounts
def test_a_dataset_on_a_full_disk(library, tmp_path):
    assert on_a_small_disk(tmp_path, "256k", "observe", library, "--coverage", "eht-2017", "--out", tmp_path) == []


@needs_mounts
@pytest.mark.parametrize("size", ["128k", pytest.param("1300k", marks=pytest.mark.slow)], ids=["store", "checkpoint"])
def test_a_sweep_on_a_full_disk(dataset, tmp_path, size):
    arguments = "sweep", "fixed", "--data", dataset.location, "--name", "m"
    assert on_a_small_disk(tmp_path, size, *arguments, VISINFER_HOME=str(tmp_path)) == []


def test_infer_starts_no_process_that_could_outlive_it(swept, mock_file):
    children = set()
    with subprocess.Popen(command("infer", "tiny/1", mock_file, "--no-report"), stdout=subprocess.DEVNULL) as infer:
        process = psutil.Process(infer.pid)
        while infer.poll() is None:
            now = set(process.children())
            assert not now & children  # libraries run `uname` and the like, which end at once
            children = now
            time.sleep(0.3)
    assert infer.returncode == 0


@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_a_tracking_server_that_is_down_is_named_and_not_waited_for(mock_file, listens):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1] if listens else free_port()}"
        environment = os.environ | {"MLFLOW_TRACKING_URI": uri}
        done = subprocess.run(command("infer", "m", mock_file), env=environment, capture_output=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.decode().startswith(f"Error: the MLflow server at {uri} does not answer")
