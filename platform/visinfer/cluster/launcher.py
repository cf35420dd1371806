"""A stage's use of the cluster: each request is planned on the nodes of that moment, and announced."""

import os
from collections.abc import Callable
from dataclasses import replace

from visinfer.cluster.nodes import Nodes, survey
from visinfer.cluster.pool import run_each
from visinfer.cluster.session import is_private, worker_fault
from visinfer.cluster.slots import Slot, plan_slot
from visinfer.errors import NodeError
from visinfer.io.location import Location
from visinfer.runtime.progress import say
from visinfer.runtime.request import Request


class Launcher:
    """`shared` are the paths that each worker must see. `require_held` fails if another driver has taken the work."""

    def __init__(
        self, request: Request, shared: tuple[Location, ...] = (), require_held: Callable[[], None] = lambda: None
    ) -> None:
        self.request, self._shared, self.require_held = request, shared, require_held
        self._announced: set[str] = set()
        self._gpu_unproven = is_private() and not request.names_a_gpu

    def slot(self, pieces: int, activity: str = "Training") -> Slot:
        nodes = survey()
        slot = self._plan(nodes, pieces)
        if slot.gpus and self._gpu_unproven:
            self._try_own_gpu(slot)
            slot = self._plan(nodes, pieces)
        if nodes.hidden and slot.count < pieces and not slot.gpus and not _has_room(nodes, slot):
            list(run_each(bool, [None], slot, trains=False))  # the first node shows how many CPUs one has
            slot = self._plan(survey(), pieces)

        text = f"{activity} {slot}"
        if nodes.hidden and not slot.gpus and self.request.gpus is None and self.request.max_gpus:
            text += " The autoscaler's types of node are hidden; to ask it for GPUs, pass --gpus-per-trial 1."
        if text not in self._announced:
            self._announced.add(text)
            say(text)
        return slot

    def _plan(self, nodes: Nodes, pieces: int) -> Slot:
        slot = plan_slot(nodes, self.request, pieces)
        return replace(slot, shared=self._shared, backend=os.environ.get("KERAS_BACKEND"))

    def _try_own_gpu(self, slot: Slot) -> None:
        """A workstation's card costs nothing and was not asked for, so one that cannot be used is not assigned."""
        self._gpu_unproven = False
        try:
            with worker_fault():
                list(run_each(bool, [None], slot))
        except NodeError as error:
            say(f"This machine's GPU is left out. {error}.")
            self.request = replace(self.request, gpus=0)


def _has_room(nodes: Nodes, slot: Slot) -> bool:
    return any(node.room(slot.bundle) for node in nodes.alive if not node.gpus)
