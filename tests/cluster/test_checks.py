import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import ray

import visinfer
from devkit.inputs import ROOT
from tests.support import cli
from visinfer.arrays import ops
from visinfer.cluster.checks import TOLERANCES, _Findings, check_nodes, differences
from visinfer.cluster.nodes import alive_nodes, survey
from visinfer.cluster.slots import Slot
from visinfer.runtime.provenance import versions
from visinfer.runtime.request import Request
from visinfer.simulation.simulator import Simulator
from visinfer.training.backend import compile_function
from visinfer.training.probe import one_step


def as_tf32(array):
    bits = np.asarray(array, np.float32).view(np.uint32)
    return ((bits + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


def test_the_step_check_would_catch_tf32(track, source, monkeypatch):
    monkeypatch.setattr(ops._NUMPY, "matmul", lambda a, b: as_tf32(a) @ as_tf32(b), raising=False)
    step = one_step(track, Simulator.of(source, "realistic"))._asdict()
    assert all(error > 3 * TOLERANCES[key] for key, error in differences(step, step).items())


def test_compiled_products_demand_full_float32():
    import keras

    product, ones = compile_function(lambda x: keras.ops.matmul(x, x)), keras.ops.ones((4, 4))
    assert "operand_precision={highest,highest}" in product.experimental_get_compiler_ir(ones)(stage="hlo")


def test_doctor_passes_here_and_goes_on_past_a_fault(cluster, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VISINFER_STORAGE", str(tmp_path / "file" / "storage"))
    result = visinfer.doctor()
    outcomes = {check.check: check.outcome for check in result.checks}
    assert not result.healthy
    assert outcomes == dict.fromkeys(("MLflow", "versions", "backend", "training step"), "passed") | {
        "storage": "failed"
    }


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="uv installs JAX")
def test_doctor_and_a_sweep_run_on_jax(dataset, tiny_space, tmp_path):
    install = ["uv", "pip", "install", "-q", "--no-deps", "-c", ROOT / "constraints.txt", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path / "jax", "jax", "jaxlib"], check=True)
    environment = {"KERAS_BACKEND": "jax", "PYTHONPATH": str(tmp_path / "jax"), "VISINFER_HOME": str(tmp_path)}
    found = json.loads(cli("doctor", "--json", env=environment).stdout)
    assert found["healthy"]
    assert "jax trains on the CPU" in [check["detail"] for check in found["checks"]]
    done = cli("sweep", tiny_space, "--data", dataset.location, "--name", "x", "--trials", 1, env=environment)
    assert done.returncode == 0, done.stderr


def test_a_node_that_has_left_is_skipped(cluster, track, source, monkeypatch):
    (kind,) = alive_nodes().values()
    monkeypatch.setattr("visinfer.cluster.checks.alive_nodes", lambda: {ray.NodeID.from_random().hex(): kind})
    monkeypatch.setattr("visinfer.cluster.checks._examine", lambda _: _Findings("", "", versions()))
    *_, last = check_nodes(survey(), Slot({}, 1, Request()), track, Simulator.of(source, "realistic"))
    assert (last.outcome, last.detail) == ("skipped", "the node has left the cluster")
