"""A stage's use of the cluster: each request is planned on the nodes of that moment, and announced."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from visinfer.cluster.feed import Feed
from visinfer.cluster.nodes import Nodes, survey
from visinfer.cluster.pool import run_each
from visinfer.cluster.session import is_private, worker_fault
from visinfer.cluster.slots import Slot, plan_slot
from visinfer.errors import NodeError
from visinfer.io.location import Location
from visinfer.runtime.progress import progress, say
from visinfer.runtime.request import Request
from visinfer.training.fitting import train
from visinfer.training.job import Job, unfinished


class Launcher:
    """`shared` are the paths that each worker must see. `require_held` fails if another driver has taken the work."""

    def __init__(
        self, request: Request, shared: tuple[Location, ...] = (), require_held: Callable[[], None] = lambda: None
    ) -> None:
        self.request, self._shared, self.require_held = request, shared, require_held
        self.feed = Feed(request.chunk_mb)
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

    def train(self, jobs: Sequence[Job]) -> None:
        """In the order given, side by side. A training whose worker is lost goes on from its checkpoint.

        Of those that share a first phase, the first trains it, and the others start once it is there.
        """
        if not (todo := self.feed.provide(unfinished(jobs))):
            return
        shared = [job.shared for job in todo]

        def is_ready(number: int) -> bool:
            weights = shared[number]
            return weights is None or shared.index(weights) == number or weights.exists()

        slot = self.slot(len(todo))
        with progress("Training", len(todo)) as advance:
            for _ in run_each(train, todo, slot, is_ready=is_ready):
                self.require_held()
                advance(1)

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
