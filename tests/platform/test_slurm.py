"""`jobs/slurm.sbatch` under a real Slurm, in a network namespace that has loopback alone."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import mlflow
import psutil
import pytest

from devkit.inputs import ROOT, write_yaml
from devkit.services import Service, trial_runs, wait_for
from tests.platform.clusters import short_folder
from tests.support import TINY_MLP
from visinfer.cluster.slurm_node import resource_options

CAN_RUN = all(map(shutil.which, ("slurmctld", "slurmd", "munged", "ip"))) and os.geteuid() == 0
needs_slurm = pytest.mark.skipif(not CAN_RUN, reason="needs Slurm and MUNGE, and root to run them")
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
GresTypes=gpu
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=6821 CPUs=8 RealMemory=16000
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=6822 CPUs=8 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, folder, namespace):
        self.folder, self.inside = folder, ["nsenter", f"--net=/proc/{namespace}/ns/net"]
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf"), "VISINFER_HOME": str(folder / "home")}
        self.environment["VIRTUAL_ENV"] = sys.prefix

    def __call__(self, *words, **environment):
        command = [*self.inside, *map(str, words)]
        return subprocess.check_output(command, cwd=ROOT, env=os.environ | self.environment | environment, text=True)

    def submit(self, *arguments, nodes=1, memory="6G"):
        options = [f"--nodes={nodes}", "--cpus-per-task=2", "--gpus-per-node=0", f"--mem={memory}", "--parsable"]
        return self("sbatch", *options, f"--output={self.folder}/%j.out", "jobs/slurm.sbatch", *arguments).strip()

    def state(self, job):
        return self("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}").strip()

    def end_of(self, job):
        """The job's state, and its output."""
        wait_for(lambda: self.state(job) not in ("PENDING", "RUNNING", "COMPLETING"), 600)
        return self.state(job), (self.folder / f"{job}.out").read_text()

    def await_a_score(self, job, name):
        def has_one():
            assert self.state(job) in ("PENDING", "RUNNING"), self.end_of(job)[1]
            return any("score" in run.data.metrics for run in self.trials(name))

        wait_for(has_one)

    def trials(self, name):
        if not (self.folder / "home/artifacts" / name).exists():
            return []
        return trial_runs(mlflow.MlflowClient(*[f"sqlite:///{self.folder}/home/mlflow.db"] * 2), name)


@pytest.fixture(scope="module")
def slurm():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(short_folder()))
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=socket.gethostname().partition(".")[0]))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        munged = f"munged --foreground --force --socket={folder}/munge.socket --key-file={folder}/munge.key"
        munged += f" --pid-file={folder}/munge.pid --seed-file={folder}/munge.seed"
        # With 127.0.0.1 alone, glibc tells Slurm that there is no IPv4.
        first = ["unshare", "--net", "sh", "-c", f"ip link set lo up; ip address add 127.0.0.2/8 dev lo; exec {munged}"]
        site = Slurm(folder, stack.enter_context(Service(first, folder / "munge.log")).process.pid)
        wait_for((folder / "munge.socket").exists, 20)
        for daemon in ("slurmctld -D", "slurmd -D -N one", "slurmd -D -N two"):
            stack.enter_context(Service([*site.inside, *daemon.split()], folder / "slurm.log", site.environment))
        wait_for(lambda: site("sinfo", "--noheader", "--format=%t").strip() == "idle", 60)
        yield site


def leftovers(job):
    processes = [each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get("SLURM_JOB_ID")]
    return [*processes, *Path("/tmp").glob(f"visinfer-{job}-*")]


@pytest.mark.slow
@needs_slurm
def test_a_sweep_is_cancelled_and_resumed(slurm, dataset, tmp_path):
    rates = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}, "epochs": 60}
    space = write_yaml(tmp_path / "space.yaml", families={"any-coverage": TINY_MLP | rates})
    arguments = ["sweep", str(space), "--data", str(dataset.location), "--name", "m", "--trials", "3"]
    job = slurm.submit(*arguments)
    slurm.await_a_score(job, "m")
    slurm("scancel", job)
    state, output = slurm.end_of(job)
    own = [line for line in output.splitlines() if not line.startswith(("slurmstepd", "Trials: "))]
    assert (state, own) == (
        "CANCELLED",
        [
            "Training on CPUs, 2 at a time, each with 1 CPU.",
            f"Stopped by SIGTERM. To go on: sbatch jobs/slurm.sbatch {' '.join(arguments)} --resume",
        ],
    )
    assert not leftovers(job)
    assert "RUNNING" not in {run.info.status for run in slurm.trials("m")}

    job = slurm.submit(*arguments, "--resume")
    assert slurm.end_of(job)[0] == "COMPLETED", slurm.end_of(job)[1]
    assert [run.info.status for run in slurm.trials("m")] == ["FINISHED"] * 3
    assert not leftovers(job)


@pytest.mark.slow
@needs_slurm
def test_a_requeued_job_on_two_nodes_resumes_by_itself(slurm, dataset, tmp_path):
    rates = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}, "epochs": 60}
    space = write_yaml(tmp_path / "space.yaml", families={"any-coverage": TINY_MLP | rates})
    options = "--name", "again", "--trials", 2, "--cpus-per-trial", 2
    job = slurm.submit("sweep", space, "--data", dataset.location, *options, nodes=2)
    slurm.await_a_score(job, "again")
    slurm("scontrol", "requeue", job)
    wait_for(lambda: slurm.state(job) == "PENDING")
    slurm("scontrol", "update", f"job={job}", "starttime=now")
    state, output = slurm.end_of(job)
    assert state == "COMPLETED", output
    assert output.count("Stopped by SIGTERM") == 1
    assert [run.info.status for run in slurm.trials("again")] == ["FINISHED"] * 2
    assert len({run.data.tags["worker.node"] for run in slurm.trials("again")}) == 2


@pytest.mark.slow
@needs_slurm
def test_a_failed_start_shows_its_cause(slurm):
    state, output = slurm.end_of(slurm.submit("doctor", memory="100M"))
    assert state == "FAILED"
    assert "Error: Ray started on 0 of 1 nodes" in output
    assert "object store" in output


@pytest.mark.parametrize("memory", [{"SLURM_MEM_PER_NODE": "128"}, {"SLURM_MEM_PER_CPU": "32"}])
def test_ray_gets_the_jobs_share_of_a_node(memory):
    job = {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "64", "SLURM_GPUS_ON_NODE": "2"} | memory
    sizes = [f"--object-store-memory={32 * 2**20}", f"--memory={96 * 2**20}"]
    assert resource_options(job) == ["--num-cpus=4", "--num-gpus=2", *sizes]
