"""A coverage as the arrays that effects and features read."""

from collections.abc import Sequence

import numpy as np

from visinfer.arrays.ops import Array

Track = dict[str, Array]


def as_track(arrays: dict[str, np.ndarray]) -> Track:
    return {name: array.astype(np.int32 if array.dtype.kind == "i" else np.float32) for name, array in arrays.items()}


def pad_to(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return np.pad(array, [(0, wanted - size) for wanted, size in zip(shape, array.shape, strict=True)])


def stack_tracks(tracks: Sequence[Track]) -> Track:
    """Tracks along a new first axis. Padding is zero, which makes a row unusable."""
    shapes = {name: np.max([track[name].shape for track in tracks], axis=0) for name in tracks[0]}
    return {name: np.stack([pad_to(track[name], shape) for track in tracks]) for name, shape in shapes.items()}
