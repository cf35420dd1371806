"""ehtim movies."""

from typing import Any

import numpy as np

from visinfer.errors import VisinferError
from visinfer.library.readers.images import Images, Request, check_size
from visinfer.vlbi.transform import Grid


def read_movie(file: Any, request: Request) -> Images:
    if "header" not in file or "psize" not in file["header"].attrs:
        raise VisinferError("an ehtim movie needs a /header with its pixel size, psize")
    header, shape = file["header"].attrs, file["I"].shape
    stokes = "".join(name for name in "IQUV" if name in file and file[name].size)
    if len(shape) != 3 or any(file[name].shape != shape for name in stokes):
        raise VisinferError(f"a movie's Stokes planes must share one (frame, y, x) shape, got {shape} for I")
    check_size(*shape)
    pixel_rad = float(header["psize"])
    return Images(
        grid=Grid(shape[1], shape[2], pixel_rad, pixel_rad),
        count=shape[0],
        stokes=stokes,
        read=lambda frames: np.stack([file[name][frames] for name in request.stokes], axis=1),
        times_h=np.asarray(file["times"][: shape[0] + 1], float) if "times" in file else None,
        frequency_hz=float(header["rf"]) if "rf" in header else None,
    )
