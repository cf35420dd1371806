"""`python -m visinfer.cluster.slurm COMMAND...` runs a command on a Ray cluster made of the Slurm allocation."""

import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from visinfer.errors import VisinferError
from visinfer.runtime.interruption import ending_on_signals

_START_S, _STOP_S = 300, 15
_STARTED = "Ray runtime started"
_LOG_LINES = 15


def run(command: list[str]) -> int:
    """On the node of the batch script, which becomes the head."""
    count = int(os.environ["SLURM_JOB_NUM_NODES"])
    # Nodes are shared, so the folder, the port and the token are this job's own. Ray's sockets need a short path.
    folder = f"/tmp/visinfer-{os.environ['SLURM_JOB_ID']}-{secrets.token_hex(4)}"
    own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    own["RAY_ADDRESS"] = f"{_head_address() if count > 1 else '127.0.0.1'}:{free_port()}"
    own["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = str(int(count > 1))  # 0 keeps a single node on loopback
    srun = ["srun", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1", "--export=ALL", "--label"]
    srun += ["--kill-on-bad-exit=1", f"--task-epilog={Path(__file__).with_name('slurm_epilog.sh')}"]
    if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
        srun.append(f"--cpus-per-task={cpus}")  # Slurm 22.05 to 23.11 does not pass it on
    srun += [sys.executable, "-m", "visinfer.cluster.slurm_node", os.environ["SLURMD_NODENAME"]]

    with tempfile.NamedTemporaryFile(prefix="visinfer-") as file:
        environment = os.environ | own | {"VISINFER_NODE_FOLDER": folder}
        nodes = subprocess.Popen(srun, env=environment, stdin=subprocess.PIPE, stdout=file, stderr=file)
        try:
            _await_nodes(nodes, Path(file.name), count)
            return _drive(command, os.environ | own, nodes, Path(file.name))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            try:
                nodes.communicate(timeout=_STOP_S)  # each node ends when its input does
            except subprocess.TimeoutExpired:
                nodes.terminate()
            shutil.rmtree(folder, ignore_errors=True)


def _head_address() -> str:
    node = subprocess.check_output(["scontrol", "show", "node", os.environ["SLURMD_NODENAME"]], text=True)
    return str(re.findall(r"NodeAddr=(\S+)", node)[0])


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _await_nodes(nodes: subprocess.Popen[bytes], log: Path, count: int) -> None:
    deadline = time.monotonic() + _START_S
    while (started := log.read_text(errors="replace").count(_STARTED)) < count:
        if nodes.poll() is not None or time.monotonic() > deadline:
            when = "" if nodes.poll() is not None else f" within {_START_S} s"
            raise VisinferError(f"Ray started on {started} of {count} nodes{when}. They said:\n{_tail(log)}")
        time.sleep(0.2)


def _drive(command: list[str], environment: Mapping[str, str], nodes: subprocess.Popen[bytes], log: Path) -> int:
    """Slurm may signal this process alone, as before a time limit, or the nodes alone, as before pre-emption."""
    driver, stopped = subprocess.Popen(command, env=environment), []

    def stop(*_: object) -> None:
        stopped.append(True)
        driver.terminate()

    signal.signal(signal.SIGTERM, stop)
    while driver.poll() is None:
        time.sleep(0.2)
        if nodes.poll() is not None and not stopped:
            print(f"Ray's nodes have ended. They said:\n{_tail(log)}", file=sys.stderr, flush=True)
            stop()
    return driver.returncode if driver.returncode >= 0 else 128 - driver.returncode


def _tail(log: Path) -> str:
    return "\n".join([line for line in log.read_text(errors="replace").splitlines() if line.strip()][-_LOG_LINES:])


if __name__ == "__main__":
    try:
        with ending_on_signals([*shlex.split(os.environ.get("VISINFER_LAUNCHER", sys.argv[1])), *sys.argv[2:]]):
            status = run(sys.argv[1:])
    except VisinferError as error:
        sys.exit(f"Error: {error}")
    sys.exit(status)
