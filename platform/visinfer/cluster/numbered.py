"""Numbered pieces of work as a Ray Dataset, held to a slot."""

from collections.abc import Callable
from typing import Any

import joblib
import ray
import ray.data

from visinfer.cluster.slots import Slot
from visinfer.runtime.request import Request


def map_numbers(function: Callable[[int], Any], count: int, slot: Slot) -> Any:
    """One block for each number, which holds the table that `function` returns for it."""
    # `ray.data.range` would run tasks of its own, which could go to any node.
    numbers = ray.data.from_items(list(range(count)), override_num_blocks=count)
    numbers.context.target_max_block_size = None
    # Ray Data asks the autoscaler for more CPUs whenever it is busy, up to this limit.
    limits = ray.data.ExecutionResources.for_limits(cpu=slot.count * slot.bundle["CPU"] or 1, gpu=0)
    numbers.context.execution_options.resource_limits = limits
    return numbers.map_batches(
        lambda batch: function(batch["item"].item()),
        batch_size=None,
        compute=ray.data.TaskPoolStrategy(size=slot.count),
        **slot.options,
    )


def on_driver(pieces: int) -> Slot:
    """On the driver's node, whatever CPUs it offers to Ray."""
    count = min(pieces, joblib.cpu_count())
    return Slot({"CPU": 0}, count, Request(), node_id=ray.get_runtime_context().get_node_id())
