"""What every stage that trains needs: a work folder of its own, and a cluster that can see it."""

from collections.abc import Iterator
from contextlib import contextmanager

from visinfer.cluster.launcher import Launcher
from visinfer.cluster.session import ray_session
from visinfer.cluster.visibility import shared
from visinfer.io.lease import Lease
from visinfer.io.location import Location
from visinfer.runtime.request import Request

DRIVERS = "drivers"


@contextmanager
def workspace(work: Location, request: Request, what: str, *, keep: bool = False) -> Iterator[Launcher]:
    """`work` is deleted once the block has succeeded, unless `keep`. `what` names the work in a refusal."""
    lease = Lease(work / DRIVERS, lambda holder: f"{what} is still running, in {holder}; wait for it, or stop it")
    with lease:
        with ray_session(), shared(work / DRIVERS) as paths:
            yield Launcher(request, paths, lease.require)
        lease.require()
        if not keep:
            lease.stop_renewing()
            work.delete()
