"""Clean visibilities in memory, and the frames that each member may use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.errors import VisinferError


class Role(IntEnum):
    UNUSED = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


@dataclass(frozen=True)
class Chunk:
    """Whole series, in order of track, draw and frame, so that a window is a run of rows.

    `values` is (rows, Stokes, visibilities), and `frame` indexes the dataset's table of frames.
    """

    values: Complex
    track: np.ndarray
    draw: np.ndarray
    frame: np.ndarray


# Each loads one chunk. A table that fits on the device is a single chunk.
Chunks = Sequence[Callable[[], Chunk]]


def window_ends(allowed: np.ndarray, run: np.ndarray, window: int) -> np.ndarray:
    """(..., frames): whether the `window` frames up to each are all allowed, and of one run without a gap."""
    before = np.cumsum(allowed, axis=-1)
    ends = np.zeros_like(allowed)
    if window <= len(run):
        count = before[..., window - 1 :] - before[..., : len(run) - window + 1] + allowed[..., : len(run) - window + 1]
        ends[..., window - 1 :] = (count == window) & (run[window - 1 :] == run[: len(run) - window + 1])
    return ends


def windows_of(roles: np.ndarray, role: Role, run: np.ndarray, window: int) -> np.ndarray:
    """(members, frames): where each member's windows of that role end. Each must have one."""
    ends = window_ends(roles == role, run, window)
    if not ends.any(axis=1).all():
        raise VisinferError(f"a window of {window} frames is longer than any run of {role.name.lower()} frames")
    return ends
