"""Blacklight's npz images (White 2022), in Stokes I."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.readers.images import Images, Request, check_size
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Grid

_JY_PER_CGS = 1e23


def is_blacklight(location: Location) -> bool:
    """A file that is cut short counts, so that it is reported."""
    with location.open() as stream, suppress(BadZipFile):
        return any(name.startswith("I_nu") for name in ZipFile(stream).namelist())
    return True


@contextmanager
def open_blacklight(location: Location, request: Request) -> Iterator[Images]:
    with location.open() as stream, np.load(stream) as file:
        if not {"I_nu", "width", "frequency"} <= set(file):
            raise VisinferError("is not a Blacklight image, which has I_nu, width and frequency")
        if file["frequency"].size > 1:
            raise VisinferError(f"holds {file['frequency'].size} frequencies; trace one for each file")
        if "theta_g_uas" not in request.labels:
            raise VisinferError("a Blacklight image gives no distance, so it needs a theta_g_uas label")
        with file.zip.open("I_nu.npy" if "I_nu.npy" in file.zip.namelist() else "I_nu") as root:
            np.lib.format.read_magic(root)
            *_, rows, columns = np.lib.format.read_array_header_1_0(root)[0]
        levels = int(file["adaptive_num_levels"].item()) if "adaptive_num_levels" in file else 0
        rows, columns = (side << min(levels, 16) for side in (rows, columns))
        check_size(1, rows, columns)
        pixel_rad = file["width"].item() * float(request.labels["theta_g_uas"]) * RAD_PER_UAS / columns
        yield Images(
            grid=Grid(rows, columns, pixel_rad, pixel_rad),
            count=1,
            stokes="I",
            read=lambda _: _refined(file, levels)[None, None, ::-1] * (_JY_PER_CGS * pixel_rad**2),
            frequency_hz=file["frequency"].item(),
        )


def _refined(file: Any, levels: int) -> np.ndarray:
    """Bottom row first, at the finest level's resolution. Each level halves the pixels of some blocks."""
    image = file["I_nu"].squeeze()
    for level in range(1, levels + 1):
        blocks = file[f"adaptive_I_nu_{level}"]
        size, (rows, columns) = blocks.shape[-1], file[f"adaptive_block_locs_{level}"].T
        image = image.repeat(2, axis=0).repeat(2, axis=1)
        image.reshape(len(image) // size, size, -1, size)[rows, :, columns] = blocks.reshape(-1, size, size)
    return np.asarray(image)
