"""Refusing a path that a worker cannot see, before any work is done that would be lost."""

import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from visinfer.cluster.nodes import alive_nodes
from visinfer.errors import NodeError
from visinfer.io.location import Location

_MARKER = ".visinfer-"


def require_visible(paths: Sequence[Location]) -> None:
    """On a worker."""
    for path in paths:
        with suppress(OSError):
            if path.exists():
                continue
        remedy = (
            "use a shared filesystem or a URI such as s3://, here and in VISINFER_STORAGE"
            if path.is_local
            else "give the workers access to the bucket"
        )
        shown = path.parent if path.name.startswith(_MARKER) else path
        raise NodeError(f"{shown}: the workers cannot see it (on {socket.gethostname()}); {remedy}")


@contextmanager
def marked(folder: Location) -> Iterator[Location]:
    """A file that shows who sees this very folder, and not one of the same name on another disk."""
    marker = folder / f"{_MARKER}{uuid.uuid4().hex}"
    marker.write(b"shared")
    try:
        yield marker
    finally:
        marker.delete()


def markers(folder: Location) -> set[str]:
    return {name for name in folder.listing() if name.startswith(_MARKER)}


@contextmanager
def shared(folder: Location, *inputs: Location) -> Iterator[tuple[Location, ...]]:
    """Yields the paths that a worker must see, for `folder` and the `inputs`.

    The nodes that are up are checked now. Those that join later check for themselves, so none is rented for it.
    """
    with marked(folder) as marker:
        paths, check = (marker, *inputs), ray.remote(num_cpus=0)(require_visible)
        others = set(alive_nodes()) - {ray.get_runtime_context().get_node_id()}
        # A node that has gone meanwhile is no fault.
        places = [NodeAffinitySchedulingStrategy(node, soft=True) for node in others]
        ray.get([check.options(scheduling_strategy=place).remote(paths) for place in places])
        yield paths
