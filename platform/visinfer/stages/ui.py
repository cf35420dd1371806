"""`ui`: the MLflow UI for the store, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from visinfer.errors import VisinferError
from visinfer.registry.store import client, tracking_uri, using_store

_HOST = "127.0.0.1"


@contextmanager
def ui(port: int = 5000) -> Iterator[str]:
    """Serve the MLflow UI on loopback, for as long as a `with` block lasts.

    A store that is a server already has its own UI.

    Args:
        port: A free one.

    Returns:
        A context that gives the UI's address.

    Example:
        >>> with visinfer.ui(5000) as address: input(address)
    """
    if tracking_uri().startswith("http"):
        yield tracking_uri()
        return
    if not 0 < port < 2**16 or _listening(port):
        raise VisinferError(f"port {port} is not free; choose another with --port")
    with using_store(writes=False):
        client()
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += ["--host", _HOST, "--port", str(port), "--workers", "1"]
    # MLflow's job runners take a dozen processes, and serve nothing that is used here.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment["MLFLOW_BACKEND_STORE_URI"] = tracking_uri()  # on a command line, others could read its password
    with (
        using_store(writes=False),
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            while not _listening(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise VisinferError(f"MLflow did not start: {' '.join(log.read().splitlines()[-1:])}")
                time.sleep(0.1)
            yield f"http://{_HOST}:{port}"
        finally:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(server.pid).children(recursive=True)
                for process in children:
                    process.send_signal(signal.SIGTERM)
                psutil.wait_procs(children, timeout=10)
            server.terminate()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
