"""Opening a FITS file, whole."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from astropy.io import fits

from visinfer.errors import VisinferError
from visinfer.io.gzipped import open_plain
from visinfer.io.location import Location


@contextmanager
def open_fits(location: Location, advice: str = "", check: Callable[[Any], None] = lambda _: None) -> Iterator[Any]:
    """The file's HDUs with their data unread, once its first header has passed `check`.

    astropy only warns of a file that is cut short.
    """
    with open_plain(location) as file, warnings.catch_warnings(action="ignore"):
        if file.read(6) != b"SIMPLE":
            raise VisinferError(f"is not a FITS file{advice}")
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        try:
            hdus = fits.open(file)
        except OSError:
            raise VisinferError("its FITS header is damaged or truncated") from None
        with hdus:
            check(hdus[0].header)
            start, span = (hdus[-1].fileinfo()[key] for key in ("datLoc", "datSpan"))
            end = start + (span if isinstance(hdus[-1], fits.CompImageHDU) else hdus[-1].size)
            file.seek(start + span)
            if size < end or file.read(8) == b"XTENSION":
                raise VisinferError(f"the file is truncated or damaged, at {min(size, end):,} bytes")
            yield hdus
