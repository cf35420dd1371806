"""A Ray head on loopback that takes jobs, with Ray's real autoscaler if a cluster file is given."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import mlflow
import psutil
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID
from ray.autoscaler._private.util import prepare_config

from devkit.inputs import ROOT, write_yaml
from devkit.services import BIN, Service, wait_for
from visinfer.cluster.slurm import free_port
from visinfer.runtime.environment import private_environment

STAND_INS = Path(__file__).with_name("stand_ins")
# Each node keeps its marks and its type of GPU, but has what a small machine can run.
_SCALED = {
    "head": {"CPU": 1},
    "cpu": {"CPU": 2},
    "a100-single": {"CPU": 1, "GPU": 1},
    "a100": {"CPU": 2, "GPU": 2},
}


class Cluster:
    def __init__(self, folder, environment):
        self.folder, self.environment = folder, private_environment(folder) | environment
        self.environment |= {"PATH": f"{BIN}:{os.environ['PATH']}"}
        self.address, self.dashboard_port = f"127.0.0.1:{free_port()}", free_port()

    def start_head(self, *options):
        command = [BIN / "ray", "start", "--block", "--head", "--object-store-memory=300000000", *options]
        command += [f"--port={self.address.partition(':')[2]}", f"--dashboard-port={self.dashboard_port}"]
        command += [f"--{name}-port={free_port()}" for name in ("ray-client-server", "dashboard-agent-listen")]
        command += [f"--temp-dir={self.folder}", "--min-worker-port=0", "--max-worker-port=0"]
        return self.start("head", command)

    def start(self, name, command):
        service = Service(command, self.folder / f"{name}.log", self.environment)
        wait_for(lambda: "Ray runtime started" in service.output() or service.process.poll() is not None, 120)
        assert service.process.poll() is None, service.output()
        return service

    def ray_job(self, verb, *arguments):
        command = [BIN / "ray", "job", verb, f"--address=http://127.0.0.1:{self.dashboard_port}", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=ROOT, env=os.environ | self.environment, **options)

    def submit(self, stage, *arguments, stand_in=True, job_id=None):
        """With `stand_in`, a declared GPU passes for a real one."""
        settings = yaml.safe_load((ROOT / "jobs/runtime_env.yaml").read_text())
        settings["env_vars"]["PYTHONPATH"] += f":{STAND_INS}"
        settings["worker_process_setup_hook"] = "declared_gpus.install"
        file = write_yaml(self.folder / "runtime_env.yaml", **settings) if stand_in else "jobs/runtime_env.yaml"
        options = ["--runtime-env", file, *(["--submission-id", job_id] if job_id else [])]
        return self.ray_job("submit", *options, "--", "python", f"jobs/{stage}.py", *arguments)


class Cloud(Cluster):
    def set_quota(self, **nodes):
        (self.folder / "quota.tmp").write_text(json.dumps(nodes))
        (self.folder / "quota.tmp").replace(self.folder / "quota.json")

    def launches(self):
        return [json.loads(line) for line in (self.folder / "launches.jsonl").read_text().splitlines()]

    def running(self):
        return [launch for launch in self.launches() if psutil.pid_exists(launch["pid"])]

    @contextmanager
    def from_zero(self):
        """Yields a list that gets the types of the nodes launched in the block, which starts with the head alone."""
        wait_for(lambda: not self.running())
        self.set_quota()
        before, kinds = len(self.launches()), []
        yield kinds
        kinds += [launch["kind"] for launch in self.launches()[before:]]

    def demand(self):
        """The lines of `ray status` that ask for a GPU."""
        command, environment = [BIN / "ray", "status", f"--address={self.address}"], os.environ | self.environment
        status = subprocess.check_output(command, env=environment | {"RAY_AUTH_MODE": "token"}, text=True)
        assert "Demands" in status
        return [line for line in status.splitlines() if "'GPU':" in line]

    @property
    def client(self):
        return mlflow.MlflowClient(*[f"sqlite:///{self.folder}/home/mlflow.db"] * 2)


def short_folder():
    """Ray's sockets need a short path."""
    return tempfile.TemporaryDirectory(prefix="vj", dir="/tmp", ignore_cleanup_errors=True)


@contextmanager
def cloud(cluster_file, *, hidden=False):
    """As `ray up` starts the head. With `hidden`, the autoscaler runs apart from it, as under KubeRay."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(short_folder()))
        config = prepare_config(yaml.safe_load((ROOT / cluster_file).read_text()))
        for name, kind in config["available_node_types"].items():
            kind |= {"resources": kind["resources"] | _SCALED[name], "node_config": {}}
        environment = {
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_NODE_TYPE_NAME": "head",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "PYTHONPATH": str(STAND_INS),
            "VISINFER_HOME": str(folder / "home"),
        }
        site = Cloud(folder, environment)
        provider = {"type": "external", "module": "loopback_cloud.Provider", "gcs_address": site.address}
        provider |= {"folder": str(folder), "disable_node_updaters": True, "disable_launch_config_check": True}
        config |= {key: [] for key in config if key.endswith("commands")}
        config |= {"provider": provider, "file_mounts": {}, "idle_timeout_minutes": 0.2}
        file = write_yaml(folder / "autoscaling.yaml", **config)
        site.set_quota()
        (folder / "launches.jsonl").touch()

        marks = dict(config["available_node_types"]["head"]["resources"])
        options = [f"--num-cpus={marks.pop('CPU')}", f"--resources={json.dumps(marks)}"]
        stack.enter_context(site.start_head(*options, "--no-monitor" if hidden else f"--autoscaling-config={file}"))
        if hidden:
            command = [sys.executable, STAND_INS / "sidecar.py", site.address, file, folder / "session_latest/logs"]
            sidecar = Service(command, folder / "sidecar.log", site.environment | {"RAY_AUTH_MODE": "token"})
            stack.enter_context(sidecar)
            wait_for(lambda: "Using Autoscaling Config" in sidecar.output())
        yield site


def output_of(job, *, fails=False):
    output = job.communicate(timeout=900)[0]
    assert bool(job.returncode) == fails, output
    assert "Traceback" not in output, output
    return output
