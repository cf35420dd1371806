"""Reading one file of a library: its labels, its checked pixels, and the record of what it held."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from visinfer.errors import VisinferError, reading
from visinfer.library.discovery import Entry
from visinfer.library.labels import Labels, merge, series_of, simulation_of
from visinfer.library.readers import READERS, image_suffix
from visinfer.library.readers.images import Images, Request
from visinfer.library.readers.objects import InMemory
from visinfer.runtime.provenance import fingerprint

_BATCH_PIXELS = 8_000_000
_BATCH_FRAMES = 256
_FLUX_JY = (1e-6, 1e4)
# Of the positive flux. Rounding and resampling leave far less than this in Stokes I.
_MAX_NEGATIVE = 0.2


@dataclass
class LibraryFile:
    entry: Entry
    images: Images
    labels: Labels
    flux_jy: list[float] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    outlines: list[str] = field(default_factory=list)
    _polarisation: Any = field(default_factory=hashlib.sha256, init=False)

    @property
    def fov_uas(self) -> list[float]:
        return [round(side, 3) for side in self.images.fov_uas]

    def batches(self) -> Iterator[np.ndarray]:
        """All frames, a few at a time, noting the flux and hash of each."""
        step = int(np.clip(_BATCH_PIXELS // (self.images.grid.rows * self.images.grid.columns), 1, _BATCH_FRAMES))
        for start in range(0, self.images.count, step):
            pixels = self.read(start, start + step)
            self.flux_jy += pixels[:, 0].sum(axis=(1, 2)).tolist()
            self.outlines += map(_outline, pixels[:, 0])
            self.hashes += [hashlib.sha256(frame[0]).hexdigest()[:16] for frame in pixels]
            for frame in pixels:
                self._polarisation.update(frame[1:].data)
            yield pixels

    def content(self) -> str:
        """A hash of every plane that was read, and of where and when its pixels lie. Complete after `batches`."""
        times_h = self.times_h()
        where = list(map(float, self.images.grid)), None if times_h is None else times_h.tolist()
        return fingerprint(self.hashes, self._polarisation.hexdigest(), where)

    def read(self, start: int, stop: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            pixels = np.ascontiguousarray(self.images.read(slice(start, stop)), np.float32)
            sums = pixels.sum(axis=(2, 3))
            negatives = -np.minimum(pixels[:, 0], 0).sum(axis=(1, 2)) if pixels[:, 0].min() < 0 else 0 * sums[:, 0]
        for index, (frame, negative) in enumerate(zip(sums, negatives, strict=True), start):
            if not np.isfinite(frame).all():
                raise VisinferError(f"frame {index} has NaN or infinite pixels")
            if negative > _MAX_NEGATIVE * (frame[0] + negative):
                raise VisinferError(
                    f"frame {index} is not Stokes I: its negative pixels hold {negative:.3g} Jy, and its positive "
                    f"ones {frame[0] + negative:.3g} Jy"
                )
            if not _FLUX_JY[0] < frame[0] < _FLUX_JY[1]:
                raise VisinferError(f"frame {index} has an implausible total flux of {frame[0]:.3g} Jy")
        return pixels

    def times_h(self) -> np.ndarray | None:
        steps = np.arange(self.images.count)
        if "cadence_h" in self.labels or ("time_h" in self.labels and self.images.count == 1):
            return float(self.labels.get("time_h", 0)) + steps * float(self.labels.get("cadence_h", 0))
        return self.images.times_h

    def record(self) -> dict[str, Any]:
        """What the file held, as JSON. Complete once `batches` has been read."""
        times_h = self.times_h()
        return {
            "file": self.entry.name,
            "stamp": self.entry.stamp,
            "labels": self.labels,
            "simulation": simulation_of(self.labels),
            "series": series_of(self.labels),
            "times_h": None if times_h is None else times_h.tolist(),
            "flux_jy": self.flux_jy,
            "hashes": self.hashes,
            "outlines": self.outlines,
            "fov_uas": self.fov_uas,
            "pixels": [self.images.grid.columns, self.images.grid.rows],
            "stokes": self.images.stokes,
            "solution": self.images.solution,
        }


def _outline(frame: np.ndarray) -> str:
    """A hash that a copy keeps when its flux is scaled: of how the flux is shared among rows and among columns."""
    sums = np.concatenate([np.ones(len(frame), np.float32) @ frame, frame @ np.ones(frame.shape[1], np.float32)])
    return hashlib.sha256(np.rint(2e4 * sums / sums.sum()).astype(np.int32).data).hexdigest()[:16]


@contextmanager
def open_entry(entry: Entry, stokes: str = "I", solution: str | None = None) -> Iterator[LibraryFile]:
    """Any fault, also one raised while the file is in use, becomes a `VisinferError` that names the file."""
    with reading(entry.name, "an image"):
        outside = {"path": entry.path_labels(), "manifest": entry.labels}
        request = Request(merge(outside), stokes, solution)
        if isinstance(entry.content, InMemory):
            opened: Any = nullcontext(entry.content.images(request))
        else:
            entry.content.size()
            if not (suffix := image_suffix(entry.content)):
                raise VisinferError(f"is not one of the image formats {', '.join(READERS)}")
            opened = READERS[suffix](entry.content, request)
        with opened as images:
            if missing := [name for name in stokes if name not in images.stokes]:
                raise VisinferError(f"has no Stokes {', '.join(missing)}")
            yield LibraryFile(entry, images, merge(outside | {"header": images.labels}))


def read_record(entry: Entry, solution: str | None = None) -> dict[str, Any]:
    with open_entry(entry, solution=solution) as file:
        for _ in file.batches():
            pass
        return file.record()


def fault_list(faults: list[str], shown: int = 50) -> str:
    more = [f"and {len(faults) - shown:,} more"] if len(faults) > shown else []
    return "".join(f"\n  {line}" for line in [*faults[:shown], *more])
