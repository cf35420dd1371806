"""Whether each kind of node can do a stage's work."""

import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import ray

from visinfer.cluster.devices import claim
from visinfer.cluster.nodes import Kind, Nodes, alive_nodes, describe
from visinfer.cluster.pool import run_each
from visinfer.cluster.slots import Slot
from visinfer.cluster.visibility import require_visible
from visinfer.errors import VisinferError
from visinfer.runtime.progress import say
from visinfer.runtime.provenance import versions
from visinfer.simulation.simulator import Simulator
from visinfer.vlbi.coverage import Coverage

# Relative to the root mean square. Float32 in another order stays far below each, and TF32 goes well above.
TOLERANCES = {"features": 1e-5, "loss": 2e-4, "gradient": 2e-4}


@dataclass(frozen=True)
class Check:
    node: str
    check: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str

    @classmethod
    def of(cls, node: str, check: str, fault: str | None, detail: str) -> "Check":
        return cls(node, check, "failed" if fault else "passed", fault or detail)


@dataclass
class _Findings:
    """What a worker saw. `faults` are by check."""

    host: str
    node_id: str
    versions: dict[str, str | None]
    faults: dict[str, str] = field(default_factory=dict)
    backend: str = ""
    step: Any = None


def check_nodes(nodes: Nodes, base: Slot, coverage: Coverage, simulator: Simulator) -> Iterator[Check]:
    """The driver's CPUs, whose step is the reference; then a node of each kind, rented in turn if none is up."""
    reference, rented, gone = None, 0.0, set[str | None]()
    for name, slot in _slots(nodes, base, gone):
        rented += sum(kind.gpus for kind in slot.rents)
        if slot.gpus and (needed := max(rented, slot.gpus)) > base.request.max_gpus:
            yield Check(name, "all", "skipped", f"needs --max-gpus {needed:g}")
            continue
        say(f"Checking {name}." + " It rents one such node." * bool(slot.rents))
        try:
            (found,) = run_each(_examine, [(slot, coverage, simulator)], slot, trains=False)
        except ray.exceptions.ActorUnschedulableError:
            gone.add(slot.node_id)
            yield Check(name, "all", "skipped", "the node has left the cluster")
            continue
        except VisinferError as error:
            yield Check(name, "starts", "failed", str(error))
            continue
        landed = alive_nodes().get(found.node_id)
        if slot.rents and landed and landed.shape != slot.rents[0].shape:
            yield Check(name, "all", "skipped", f"Ray gave the check a larger node, of {describe(landed.resources)}")
            continue
        reference = reference or found.step
        yield from _judge(name, slot, found, reference)


def _slots(nodes: Nodes, base: Slot, gone: set[str | None]) -> Iterator[tuple[str, Slot]]:
    """An idle node can be released before its turn. Once it is `gone`, another of its kind is checked."""
    driver, alive = ray.get_runtime_context().get_node_id(), alive_nodes()
    yield "the driver's CPUs", replace(base, bundle={"CPU": 0}, node_id=driver)
    seen = set()
    for node_id, node in alive.items():
        if node.shape not in seen and (node.gpus or node_id != driver):
            bundle = {"CPU": 0.0, "GPU": min(1, node.gpus)}
            yield f"{node.name} ({describe(node.resources)})", replace(base, bundle=bundle, node_id=node_id)
            if node_id not in gone:
                seen.add(node.shape)
    for kind in sorted(nodes.addable, key=lambda kind: (kind.gpus, kind.resources["CPU"])):
        if kind.shape not in seen:
            yield f"{kind.name} ({describe(kind.resources)})", replace(base, bundle=_whole(kind), rents=[kind])
    if nodes.hidden and not any(node.gpus for node in alive.values()):
        yield "a GPU node from the autoscaler", replace(base, bundle={"CPU": 1, "GPU": 1})


def _whole(kind: Kind) -> dict[str, float]:
    """A bundle that only this kind of node, or a larger one, can hold. A node has less memory than its type says."""
    return {name: amount for name, amount in kind.resources.items() if "memory" not in name and amount}


def _examine(given: tuple[Slot, Coverage, Simulator]) -> _Findings:
    slot, coverage, simulator = given
    found = _Findings(socket.gethostname(), ray.get_runtime_context().get_node_id(), versions())
    try:
        require_visible(slot.shared)
        for marker in slot.shared:
            reply = marker.parent / f"{marker.name}-{os.getpid()}"
            reply.write(marker.read())
            reply.delete()
    except (VisinferError, OSError) as error:
        found.faults["storage"] = str(error)
    try:
        claim(replace(slot, shared=()))
    except VisinferError as error:
        found.faults["device"] = str(error)
        return found
    try:
        import keras

        from visinfer.training.probe import one_step

        step = one_step(coverage, simulator)
        found.backend, found.step = keras.backend.backend(), step._asdict()
    except Exception as error:  # whatever a broken installation raises is the finding
        found.faults["training step"] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return found


def _judge(name: str, slot: Slot, found: _Findings, reference: Any) -> Iterator[Check]:
    ours = versions()
    other = [
        f"{key} is {own}, and {ours[key]} on the driver" for key, own in found.versions.items() if own != ours[key]
    ]
    shown = ", ".join(f"{key} {found.versions[key]}" for key in ("visinfer", "python", "ray", "keras", "mlflow"))
    yield Check.of(name, "versions", "; ".join(other), shown)
    if slot.shared:
        yield Check.of(name, "storage", found.faults.get("storage"), f"the host {found.host} reads and writes it")
    if "device" in found.faults or found.step:
        used = f"{found.backend} trains on the {found.step['device']}" if found.step else ""
        yield Check.of(name, "GPU" if slot.gpus else "backend", found.faults.get("device"), used)
    if found.step:
        errors = differences(found.step, reference)
        text = ", ".join(f"{key} {error:.0e}" for key, error in errors.items())
        is_equal = all(error < TOLERANCES[key] for key, error in errors.items())
        fault = None if is_equal else f"is not the CPU's: off by {text}"
        yield Check.of(name, "training step", fault, f"equals the CPU's, to within: {text}")
    elif "training step" in found.faults:
        yield Check(name, "training step", "failed", found.faults["training step"])


def differences(step: dict[str, Any], reference: dict[str, Any]) -> dict[str, float]:
    """Relative to NumPy's features and loss, and to the gradient of the `reference` step if that is another."""
    expected = step["numpy"] | ({} if reference is step else {"gradient": reference["compiled"]["gradient"]})
    return {
        key: float(np.linalg.norm(step["compiled"][key] - value) / np.linalg.norm(value))
        for key, value in expected.items()
    }
