"""What a user lets a stage ask of the cluster."""

import math
from dataclasses import dataclass

from visinfer.errors import VisinferError

MAX_GPUS, WAIT_MINUTES = 8, 30
# Ray counts resources in steps of 0.0001, and a hundred trials on one card are already too many.
_MIN_GPUS = 0.01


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
        if not 0 < self.wait_minutes < math.inf:
            raise VisinferError(f"--wait-minutes must be a positive number, got {self.wait_minutes:g}")

    @property
    def names_a_gpu(self) -> bool:
        return bool(self.gpus or self.accelerator)
