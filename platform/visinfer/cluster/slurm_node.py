"""`python -m visinfer.cluster.slurm_node HEAD` is a Slurm task that runs a Ray node until its standard input ends."""

import os
import select
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from visinfer.cluster.slurm import free_port
from visinfer.runtime.environment import private_environment
from visinfer.runtime.interruption import end_children

_OBJECT_STORE_SHARE = 0.25
# The system chooses each of these, since another job on the node may hold Ray's usual ones.
_PORTS = ("min-worker", "max-worker", "dashboard-agent-listen")


def resource_options(job: Mapping[str, str]) -> list[str]:
    """From the job's environment. Left to itself, Ray counts the whole node, and Slurm would kill the job."""
    cpus = int(job.get("SLURM_CPUS_PER_TASK") or job["SLURM_CPUS_ON_NODE"])
    gpus = int(job.get("SLURM_GPUS_ON_NODE", 0))
    per = {"SLURM_MEM_PER_NODE": 1, "SLURM_MEM_PER_CPU": cpus, "SLURM_MEM_PER_GPU": gpus}
    memory = 2**20 * max(int(job.get(name, 0)) * count for name, count in per.items())
    options = [f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
    if memory:  # 0 means all that the node has
        store = int(min(_OBJECT_STORE_SHARE * memory, 0.9 * shutil.disk_usage("/dev/shm").free))
        options += [f"--object-store-memory={store}", f"--memory={memory - store}"]
    return options


def serve(head: str) -> int:
    folder, address = Path(os.environ["VISINFER_NODE_FOLDER"]), os.environ["RAY_ADDRESS"]
    home = folder / os.environ["SLURM_NODEID"]
    folder.mkdir(0o700, exist_ok=True)
    home.mkdir()
    host, _, port = address.rpartition(":")
    command = [str(Path(sys.executable).with_name("ray")), "start", "--block", f"--temp-dir={home}"]
    command += [*resource_options(os.environ), *(f"--{name}-port=0" for name in _PORTS)]
    if os.environ["SLURMD_NODENAME"] == head:
        command += ["--head", f"--port={port}", "--include-dashboard=false", f"--ray-client-server-port={free_port()}"]
    else:
        command.append(f"--address={address}")
        while not _input_has_ended(0.5):
            with suppress(OSError), socket.create_connection((host, int(port)), 5):
                break

    environment = private_environment(home) | {"PYTHONUNBUFFERED": "1"}
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    node = subprocess.Popen(command, env=os.environ | environment, stdin=subprocess.DEVNULL)
    while node.poll() is None:
        if _input_has_ended(0.2):
            end_children()
            return 0
    for log in sorted(home.glob("session_latest/logs/*.err")):
        print(*(f"{log.name}: {line}" for line in log.read_text(errors="replace").splitlines()[-3:]), sep="\n")
    return node.returncode


def _input_has_ended(wait_s: float) -> bool:
    return bool(select.select([sys.stdin], [], [], wait_s)[0])


if __name__ == "__main__":
    sys.exit(serve(sys.argv[1]))
