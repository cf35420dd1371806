"""`doctor`: whether this machine or cluster can run the stages."""

import os
from contextlib import ExitStack
from dataclasses import dataclass

from mlflow.exceptions import MlflowException

from visinfer.cluster.checks import Check, check_nodes
from visinfer.cluster.nodes import survey
from visinfer.cluster.session import ray_session
from visinfer.cluster.slots import Slot
from visinfer.cluster.visibility import marked
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.io.storage import storage
from visinfer.registry.store import Run, client, experiment_id, store_name, using_store
from visinfer.runtime.request import MAX_GPUS, WAIT_MINUTES, Request
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.source import load_source
from visinfer.vlbi.reading import read_coverage

_DRIVER, _EXPERIMENT = "the driver", "visinfer-doctor"


@dataclass(frozen=True)
class Diagnosis:
    """`healthy` says that no check failed. One that was skipped says why."""

    healthy: bool
    checks: list[Check]


def doctor(*, max_gpus: int = MAX_GPUS, wait_minutes: float = WAIT_MINUTES) -> Diagnosis:
    """Check the versions, storage, GPU and one training step on each kind of node, and MLflow from the driver.

    Args:
        max_gpus: One node of each kind that is not up is rented, while their GPUs come to no more than this.
        wait_minutes: Give up when no node has been available for this long.

    Returns:
        Each check's outcome.

    Example:
        >>> visinfer.doctor().healthy
    """
    request, source = Request(max_gpus=max_gpus, wait_minutes=wait_minutes), load_source()
    coverage, checks = read_coverage("eht-2017", source.pointing), [_check_mlflow()]
    markers: tuple[Location, ...] = ()
    with ExitStack() as stack:
        try:
            markers = (stack.enter_context(marked(storage())),)
            checks.append(Check(_DRIVER, "storage", "passed", str(storage())))
        except (VisinferError, OSError) as error:
            checks.append(Check(_DRIVER, "storage", "failed", str(error)))
        stack.enter_context(ray_session())
        nodes, backend = survey(), os.environ.get("KERAS_BACKEND")
        base = Slot({}, 1, request, autoscales=nodes.autoscales, shared=markers, backend=backend)
        checks += check_nodes(nodes, base, coverage, Simulator.of(source, "realistic"))
    return Diagnosis(all(check.outcome != "failed" for check in checks), checks)


def _check_mlflow() -> Check:
    """Logs a run with a file, and looks for the file."""
    try:
        with using_store(), Run.create(experiment_id(_EXPERIMENT), "doctor", {"stage": "doctor"}).running() as run:
            run.log_files({"probe.txt": b"visinfer"})
            place = client().get_run(run.id).info.artifact_uri
            fault = None if client().list_artifacts(run.id) else f"{place}: did not keep the file that was logged"
            client().search_registered_models(max_results=1)
        return Check.of(_DRIVER, "MLflow", fault, f"{store_name()}, with artifacts in {place.rsplit('/', 3)[0]}")
    except (VisinferError, MlflowException, OSError, ImportError) as error:
        return Check(_DRIVER, "MLflow", "failed", " ".join(str(error).split())[:400])
