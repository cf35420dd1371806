"""Pieces of work side by side, on workers that join as their nodes come up."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from visinfer.cluster.devices import claim
from visinfer.cluster.slots import Slot
from visinfer.cluster.waiting import POLL_S, Wait
from visinfer.errors import VisinferError
from visinfer.runtime.interruption import exiting

RESTARTS = 3
_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")


class _Worker:
    def run(self, function: Callable[[Any], Any], piece: Any) -> Any:
        return function(piece)


class _Call(NamedTuple):
    """`piece` is None while the worker is starting. `done` counts the pieces that it has finished."""

    worker: Any
    piece: int | None
    done: int


def run_each(
    function: Callable[[_Piece], _Result],
    pieces: Sequence[_Piece],
    slot: Slot,
    *,
    trains: bool = True,
    is_ready: Callable[[int], bool] = lambda _: True,
) -> Iterator[_Result]:
    """Results as they come. Pieces start in the order given, and one that loses its worker or its storage starts again.

    A worker that `trains` first claims its cores and cards. No worker is held for a piece until it `is_ready`.
    """
    todo, losses = deque(range(len(pieces))), Counter[int | None]()
    calls: dict[Any, _Call] = {}
    wait, new_worker = Wait(slot), ray.remote(_Worker).options(**slot.options).remote
    try:
        while todo or calls:
            starting = [reference for reference, call in calls.items() if call.piece is None]
            running = len(calls) - len(starting)
            wanted = running + len(list(islice(filter(is_ready, todo), slot.count - running)))
            for reference in starting[wanted - running :]:
                ray.kill(calls.pop(reference).worker)  # or a node would be rented for work that is done
            while len(calls) < wanted:
                worker = new_worker()
                calls[worker.run.remote(claim if trains else bool, slot)] = _Call(worker, None, 0)
            wait.check(running, wanted)

            for reference in ray.wait(list(calls), timeout=POLL_S)[0]:
                worker, piece, done = calls[reference]
                try:
                    result = ray.get(reference)
                except (RayActorError, OutOfMemoryError, OSError) as error:
                    ray.kill(calls.pop(reference).worker)
                    losses[piece] += 1
                    if losses[piece] > RESTARTS * (slot.count if piece is None else 1):
                        if isinstance(error, OSError):
                            raise
                        raise VisinferError(f"a worker was lost repeatedly ({_cause(error)})") from error
                    todo.extendleft([] if piece is None else [piece])
                    continue
                del calls[reference]
                done += piece is not None
                following = next(filter(is_ready, todo), None)
                if following is not None and done < slot.trainings_per_process:
                    todo.remove(following)
                    calls[worker.run.remote(function, pieces[following])] = _Call(worker, following, done)
                else:
                    ray.kill(worker)
                if piece is not None:
                    yield result
    finally:
        for call in () if exiting() else calls.values():
            ray.kill(call.worker)


def _cause(error: Exception) -> str:
    if isinstance(error, OutOfMemoryError):
        return "its node ran out of memory; use a smaller network, batch_size or --chunk-mb"
    return str(error).strip().splitlines()[-1][:300]
