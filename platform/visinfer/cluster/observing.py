"""A library's blocks, observed in parallel by Ray Data."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import ray

from visinfer.cluster import internals
from visinfer.cluster.launcher import Launcher
from visinfer.cluster.nodes import survey
from visinfer.cluster.numbered import map_numbers, on_driver
from visinfer.cluster.session import ray_session
from visinfer.cluster.slots import Slot
from visinfer.cluster.visibility import marked, markers, require_visible, shared
from visinfer.cluster.waiting import POLL_S, Wait
from visinfer.io.location import Location
from visinfer.runtime.interruption import exiting
from visinfer.runtime.progress import progress, say
from visinfer.runtime.request import Request
from visinfer.tables.building import Block
from visinfer.tables.layout import STAGING
from visinfer.tables.recipe import Recipe


def observe_blocks(blocks: list[Block], recipe: Recipe, out: Location, request: Request) -> None:
    """Each task writes its own shards, so visibilities never pass through the object store."""
    first = blocks[0].entries[0].content
    inputs = [first] if isinstance(first, Location) and first.exists() else []
    with ray_session(), shared(out / STAGING, *inputs) as paths:
        slot = _slot(len(blocks), request)
        references, shared_recipe = [ray.put(block) for block in blocks], ray.put(recipe)

        def observe(number: int) -> dict[str, list[int]]:
            require_visible(paths)
            with marked(out / STAGING):  # Ray Data does not tell a task that runs from one that waits
                return {"files": [ray.get(references[number]).observe(ray.get(shared_recipe), out)]}

        counts, waiting = map_numbers(observe, len(blocks), slot), Wait(slot)
        earlier = markers(out / STAGING)
        reader, summons = ThreadPoolExecutor(1), _summon(slot)
        with progress("Observing files", sum(len(block.entries) for block in blocks)) as advance:
            reading = reader.submit(lambda: [advance(row["files"]) for row in counts.iter_rows()])
            try:
                while not wait([reading], POLL_S).done:
                    waiting.check(slot.count if markers(out / STAGING) - earlier else 0, slot.count)
                reading.result()
            finally:
                reader.shutdown(wait=False)
                for reference in () if exiting() else summons:
                    ray.cancel(reference)
                if not (reading.done() or exiting()):
                    internals.stop_executing(counts)


def _summon(slot: Slot) -> list[Any]:
    """An empty task that fills each node to be rented. Ray Data would only double its request as each node arrives."""
    wholes = [
        replace(slot, bundle=slot.bundle | {"CPU": kind.resources["CPU"]})
        for kind in slot.rents
        for _ in range(kind.count)
    ]
    return [ray.remote(lambda: None).options(**whole.options).remote() for whole in wholes]


def _slot(blocks: int, request: Request) -> Slot:
    nodes = survey()
    usable = [*nodes.alive, *(kind for kind in nodes.addable if not kind.gpus)]
    if nodes.hidden or any(kind.resources.get("CPU") for kind in usable):
        return Launcher(request).slot(blocks, "Observing")
    say("Observing on this node's CPUs, since the cluster has no others and GPU nodes are never rented to read files.")
    return on_driver(blocks)
