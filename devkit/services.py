"""Real services on loopback, each ended by its own process id."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent


def wait_for(condition, seconds=240, *, during=None):
    """`during` is a process that must not end first."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        assert not during or during.poll() is None, during.communicate()[0]
        time.sleep(0.3)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cmdline(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family, timeout=5)


class Service:
    def __init__(self, command, log, environment=None, port=None):
        self._command, self._log, self._port = [str(word) for word in command], log, port
        self._environment = os.environ | (environment or {})
        self.start()

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._environment, cwd=self._log.parent
            )
        if self._port:
            wait_for(lambda: listening(self._port) or self.process.poll() is not None)
            assert self.process.poll() is None, self._log.read_text()

    def output(self):
        return self._log.read_text()

    def kill(self):
        kill_tree(self.process.pid)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def mlflow_server(folder, port, artifacts, environment=None):
    command = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{folder}/server.db", "--artifacts-destination", artifacts]
    return Service(
        command, folder / "mlflow.log", {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | (environment or {}), port
    )


def trial_runs(client, name):
    experiment = client.get_experiment_by_name(name)
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    return [run for run in runs if "trial" in run.data.tags]
