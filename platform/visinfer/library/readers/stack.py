"""NumPy stacks, with their geometry in the manifest."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.readers.images import Images, Request
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Grid


@contextmanager
def open_stack(location: Location, request: Request) -> Iterator[Images]:
    array = np.load(location.path, mmap_mode="r") if location.is_local else np.load(io.BytesIO(location.read()))
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3, 4) or (array.ndim == 4 and array.shape[1] > 4):
        shapes = "(y, x), (frame, y, x), (Stokes, y, x) or (frame, Stokes, y, x)"
        raise VisinferError(f"must hold real numbers shaped {shapes}, got {array.dtype} {array.shape}")
    if array.ndim > 2 and array.shape[-1] <= 5 < array.shape[-3]:
        raise VisinferError(f"has the shape {array.shape}; the last two axes must be y and x, with Stokes before them")
    is_movie = array.ndim == 3 and not request.are_stokes(len(array))
    stack = array[:, None] if is_movie else array[(None,) * (4 - array.ndim)]
    count, planes, rows, columns = stack.shape
    if "pixel_uas" in request.labels:
        pixel_uas = float(request.labels["pixel_uas"])
    elif "fov_uas" in request.labels:
        pixel_uas = float(request.labels["fov_uas"]) / columns
    else:
        raise VisinferError("a NumPy stack needs a pixel_uas or fov_uas column in the manifest")
    yield Images(
        grid=Grid(rows, columns, pixel_uas * RAD_PER_UAS, pixel_uas * RAD_PER_UAS),
        count=count,
        stokes="IQUV"[:planes],
        read=lambda frames: stack[frames, : len(request.stokes)],
    )
