"""One reader for each kind of image file. A new kind is one module and one line in `READERS`."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from visinfer.io.location import Location
from visinfer.library.readers.blacklight import open_blacklight
from visinfer.library.readers.fits import open_fits_images
from visinfer.library.readers.hdf5 import open_hdf5
from visinfer.library.readers.images import Images, Request
from visinfer.library.readers.stack import open_stack
from visinfer.library.readers.text import open_text

READERS: dict[str, Callable[[Location, Request], AbstractContextManager[Images]]] = {
    ".h5": open_hdf5,
    ".hdf5": open_hdf5,
    ".fits": open_fits_images,
    ".fit": open_fits_images,
    ".fts": open_fits_images,
    ".fits.gz": open_fits_images,
    ".txt": open_text,
    ".npy": open_stack,
    ".npz": open_blacklight,
}


def image_suffix(file: Location) -> str | None:
    """The key of its reader, if it has one."""
    return next((suffix for suffix in READERS if file.name.lower().endswith(suffix)), None)
