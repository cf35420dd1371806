"""HDF5 files, which are ehtim movies or ipole images."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import h5py

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.readers.images import Images, Request
from visinfer.library.readers.ipole import read_ipole
from visinfer.library.readers.movie import read_movie


@contextmanager
def open_hdf5(location: Location, request: Request) -> Iterator[Images]:
    with ExitStack() as stack:
        source = location.path if location.is_local else stack.enter_context(location.open())
        try:
            file = stack.enter_context(h5py.File(source, "r"))
        except OSError as error:
            if error.errno:
                raise
            raise VisinferError("the file is truncated" if "truncated" in str(error) else "is not HDF5") from None
        if "I" in file:
            yield read_movie(file, request)
        elif "pol" in file or "unpol" in file:
            yield read_ipole(file, request)
        elif "alpha" in file and "beta" in file:
            raise VisinferError("is RAPTOR's own HDF5, which gives no units or orientation; convert it with `tofits`")
        else:
            raise VisinferError("is neither an ehtim movie (/I) nor an ipole image (/pol or /unpol)")
