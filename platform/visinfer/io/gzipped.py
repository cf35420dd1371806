"""Files that may be gzipped."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from visinfer.errors import VisinferError
from visinfer.io.location import Location

MAX_UNPACKED_BYTES = 2_000_000_000
_MAGIC, _BLOCK = b"\x1f\x8b", 2**24


def plain_name(location: Location) -> Location:
    return location.parent / location.stem if location.suffix == ".gz" else location


@contextmanager
def open_plain(location: Location, limit_bytes: int | None = None) -> Iterator[IO[bytes]]:
    """A gzipped file is unpacked to a temporary one, since readers seek."""
    size = location.size()
    with location.open() as file:
        is_packed = file.read(len(_MAGIC)) == _MAGIC
        file.seek(0)
        if not is_packed:
            if limit_bytes and size > limit_bytes:
                raise VisinferError(f"the file has {size:,} bytes, over the limit of {limit_bytes:,}")
            yield file
            return
        with tempfile.NamedTemporaryFile() as copy:
            _unpack(file, copy, limit_bytes or MAX_UNPACKED_BYTES)
            with Path(copy.name).open("rb") as unpacked:
                yield unpacked


def _unpack(file: IO[bytes], copy: IO[bytes], limit_bytes: int) -> None:
    try:
        with gzip.open(file) as packed:
            while block := packed.read(_BLOCK):
                if copy.write(block) and copy.tell() > limit_bytes:
                    raise VisinferError(f"unpacks to more than the limit of {limit_bytes:,} bytes")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise VisinferError("its gzip stream is damaged or truncated") from None
    copy.flush()
