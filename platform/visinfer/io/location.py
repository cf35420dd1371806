"""A file or folder on any filesystem that pyarrow opens."""

import os
import posixpath
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Self

from pyarrow import fs

from visinfer.errors import VisinferError

Pathlike = str | os.PathLike[str]


@cache
def _filesystem(bucket: str) -> fs.FileSystem:
    if not bucket:
        return fs.LocalFileSystem()
    try:
        return fs.FileSystem.from_uri(bucket)[0]
    except (ValueError, OSError) as error:
        raise VisinferError(f"{bucket}: cannot be opened ({error})") from error


@dataclass(frozen=True, order=True)
class Location:
    """`path` is absolute when local, and starts with the bucket otherwise."""

    path: str
    scheme: str = ""
    query: str = ""

    @classmethod
    def of(cls, where: Pathlike) -> Self:
        scheme, separator, rest = os.fspath(where).partition("://")
        if separator and scheme != "file":
            path, mark, query = rest.partition("?")
            return cls(path.rstrip("/"), scheme, mark + query)
        return cls(os.path.normpath(Path(rest if separator else scheme).expanduser().absolute()))

    def __fspath__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}{self.query}" if self.scheme else self.path

    def __truediv__(self, name: str) -> "Location":
        return Location(posixpath.normpath(posixpath.join(self.path, name)), self.scheme, self.query)

    @property
    def filesystem(self) -> fs.FileSystem:
        return _filesystem(self.scheme and f"{self.scheme}://{self.path.partition('/')[0]}{self.query}")

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def parent(self) -> "Location":
        return self / ".."

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.Directory)

    def size(self) -> int:
        """Bytes in the file. Raises the cause, for the caller to name the file, if there is nothing to read."""
        info = self.filesystem.get_file_info(self.path)
        if info.type != fs.FileType.File:
            raise VisinferError("is a folder, not a file" if info.type == fs.FileType.Directory else "no such file")
        if not info.size:
            raise VisinferError("the file is empty")
        return int(info.size)

    def files(self) -> dict[str, fs.FileInfo]:
        """Every file below this folder, by relative path."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        return {info.path[len(self.path) :].lstrip("/"): info for info in found if info.is_file}

    def listing(self) -> dict[str, fs.FileInfo]:
        """What is directly in this folder, by name."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return {info.base_name: info for info in found}

    def open(self) -> IO[bytes]:
        return Path(self.path).open("rb") if self.is_local else self.filesystem.open_input_file(self.path)

    def read(self, limit_bytes: int | None = None) -> bytes:
        size = self.size()
        if limit_bytes and size > limit_bytes:
            raise VisinferError(f"the file has {size:,} bytes, over the limit of {limit_bytes:,}")
        with self.open() as file:
            return file.read()

    def write(self, content: bytes | memoryview) -> None:
        """Write all or nothing. Object stores do so by themselves; local files go through a rename."""
        target = self.parent / f".{uuid.uuid4().hex}.tmp" if self.is_local else self
        try:
            self.parent.make_folder()
            with self.filesystem.open_output_stream(target.path, compression=None) as file:
                file.write(content)
            if self.is_local:
                target.move(self)
        except BaseException as error:
            if self.is_local:
                with suppress(OSError):
                    target.delete()
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, os.strerror(error.errno), str(self)) from error
            raise

    def is_writable(self) -> bool:
        """Whether this file or folder could be changed or made. A bucket shows that only when it is tried."""
        if not self.is_local:
            return True
        return os.access(next(path for path in (Path(self.path), *Path(self.path).parents) if path.exists()), os.W_OK)

    def move(self, target: "Location") -> None:
        target.parent.make_folder()
        self.filesystem.move(self.path, target.path)

    def make_folder(self) -> None:
        if self.is_local:
            self.filesystem.create_dir(self.path)

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            (self.filesystem.delete_dir if self.is_folder() else self.filesystem.delete_file)(self.path)
