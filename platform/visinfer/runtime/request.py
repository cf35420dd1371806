"""What a user lets a stage ask of the cluster."""

import math
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from visinfer.errors import VisinferError

MAX_GPUS, WAIT_MINUTES, CHUNK_MB = 8, 30, 1024
# Ray counts resources in steps of 0.0001, and a hundred trials on one card are already too many.
_MIN_GPUS = 0.01


class ResourceOptions(TypedDict, total=False):
    """The keywords that every stage that trains takes.

    Attributes:
        cpus_per_trial: By default 1, or more where cores would idle.
        gpus_per_trial: May be a fraction. By default 1 where the cluster has or can add GPUs.
        accelerator: Ray's name for a type of GPU. By default A100 where there is one.
        max_gpus: The most GPUs to hold at once; 0 trains on CPUs.
        wait_minutes: Give up when none of the work has had a node for this long.
        chunk_mb: Larger tables are streamed in chunks of this size.
    """

    cpus_per_trial: int | None
    gpus_per_trial: float | None
    accelerator: str | None
    max_gpus: int
    wait_minutes: float
    chunk_mb: float


@dataclass(frozen=True)
class Request:
    """`cpus`, `gpus` and `accelerator` are for each training: by default one GPU where there is any, an A100 if it can.

    A stage holds at most `max_gpus` at once, and gives up when nothing of it has run for `wait_minutes`.
    """

    cpus: int | None = None
    gpus: float | None = None
    accelerator: str | None = None
    max_gpus: int = MAX_GPUS
    wait_minutes: float = WAIT_MINUTES
    chunk_mb: float = CHUNK_MB

    @classmethod
    def of(cls, resources: ResourceOptions) -> Self:
        given: dict[str, Any] = {name.removesuffix("_per_trial"): value for name, value in resources.items()}
        if unknown := set(resources) - set(ResourceOptions.__annotations__):
            raise TypeError(f"got unexpected keyword arguments: {', '.join(sorted(unknown))}")
        return cls(**given)

    def __post_init__(self) -> None:
        gpus = self.gpus if self.gpus is not None else float(bool(self.accelerator))
        if self.cpus is not None and self.cpus < 1:
            raise VisinferError(f"--cpus-per-trial must be 1 or more, got {self.cpus}")
        if gpus and not (_MIN_GPUS <= gpus < 1 or (gpus >= 1 and gpus % 1 == 0)):
            raise VisinferError(f"--gpus-per-trial must be a whole number, or from {_MIN_GPUS} to 1; got {gpus:g}")
        if self.accelerator and not gpus:
            raise VisinferError(f"--accelerator {self.accelerator} names a GPU, but --gpus-per-trial is 0")
        if self.max_gpus < gpus:
            asking = "--gpus-per-trial" if self.gpus else "--accelerator"
            raise VisinferError(f"--max-gpus must be at least {gpus:g}, which {asking} asks for; got {self.max_gpus}")
        for option, value in (("--wait-minutes", self.wait_minutes), ("--chunk-mb", self.chunk_mb)):
            if not 0 < value < math.inf:
                raise VisinferError(f"{option} must be a positive number, got {value:g}")

    @property
    def names_a_gpu(self) -> bool:
        return bool(self.gpus or self.accelerator)
