"""Binding a worker's process to the cores and cards that Ray gave it."""

import ctypes
import os
import socket
from importlib.util import find_spec

import ray

from visinfer.cluster.slots import Slot
from visinfer.cluster.visibility import require_visible
from visinfer.errors import NodeError
from visinfer.runtime.provenance import installed

# For each backend: the extra that gives it CUDA, and a package of that extra.
_EXTRAS = {"tensorflow": ("gpu", "nvidia-cudnn-cu12"), "jax": ("jax", "jax-cuda12-plugin")}


def claim(slot: Slot) -> None:
    """In an actor, before the backend starts. CUDA reads its cards once, so a task's reused process will not do."""
    require_visible(slot.shared)
    cards = ray.get_runtime_context().get_accelerator_ids()["GPU"]
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, cards))
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(max(1, int(slot.bundle["CPU"]))))
    if slot.backend:
        os.environ["KERAS_BACKEND"] = slot.backend
    backend = os.environ.get("KERAS_BACKEND", "tensorflow")
    if backend not in _EXTRAS:
        raise NodeError(f"training needs KERAS_BACKEND=tensorflow or jax, got {backend}")
    if not find_spec(backend):
        raise NodeError(f"{backend} is not installed on {socket.gethostname()}; add the `{_EXTRAS[backend][0]}` extra")
    if cards:
        require_gpu(backend)
    else:
        os.environ["JAX_PLATFORMS"] = "cpu"


def require_gpu(backend: str) -> None:
    from visinfer.training.backend import default_device

    try:
        if default_device().startswith("GPU"):
            return
        fault = "cannot see it"
    except Exception as error:  # each backend has errors of its own for a CUDA that is broken
        fault = f"cannot use it ({' '.join(str(error).split())[:200]})"
    raise NodeError(
        f"Ray assigned a GPU on {socket.gethostname()}, but {backend} {fault}: {_likely_cause(backend)}. "
        "To train on CPUs, pass --max-gpus 0"
    )


def _likely_cause(backend: str) -> str:
    extra, package = _EXTRAS[backend]
    causes = [] if installed(package) else [f"visinfer's `{extra}` extra is not installed there"]
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        causes.append("the node has no NVIDIA driver")
    return ", and ".join(causes) or (
        "its NVIDIA driver may be too old for CUDA 12, or an 8-card node may lack NVIDIA's Fabric Manager"
    )
