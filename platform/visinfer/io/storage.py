"""Places that outlive the process."""

import os

from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.runtime.environment import home, in_ray_job

# Part of the path of a Ray job's working folder.
JOB_FOLDER = "/runtime_resources/"


def lasting(where: Pathlike, remedy: str = "give an absolute path on a shared filesystem, or a URI") -> Location:
    """A place that outlives the process. A Ray job's own folder does not."""
    location = Location.of(where)
    if in_ray_job() and location.is_local and JOB_FOLDER in location.path:
        raise VisinferError(f"{os.fspath(where)}: is inside the job's temporary folder, and would be lost; {remedy}")
    return location


def storage() -> Location:
    """For checkpoints, reports that are given no folder, and the artifacts of a store in PostgreSQL."""
    return lasting(os.environ.get("VISINFER_STORAGE") or home(), "set VISINFER_STORAGE to a shared folder or a URI")
