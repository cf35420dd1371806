"""What every reader returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from visinfer.errors import VisinferError
from visinfer.library.labels import Labels
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Grid

MAX_PIXELS = 4096**2
MAX_FRAMES = 1_000_000
_FOV_UAS = (10, 10_000)


@dataclass(frozen=True)
class Request:
    """`labels` come from the manifest and the path. `solution` picks between ipole's `pol` and `unpol` images."""

    labels: Labels = field(default_factory=dict)
    stokes: str = "I"
    solution: str | None = None

    def are_stokes(self, planes: int, remedy: str = "") -> bool:
        """Of an axis that has no name."""
        if planes in (3, 4) and "planes" not in self.labels:
            raise VisinferError(
                f"its {planes} planes could be frames or Stokes parameters; {remedy}give the manifest a `planes` "
                "column that says frames or stokes"
            )
        if self.labels.get("planes") == "stokes" and planes > 4:
            raise VisinferError(f"has {planes} planes, too many for the Stokes parameters that its label says")
        return self.labels.get("planes") == "stokes"


@dataclass(frozen=True)
class Images:
    """An open file, checked from its header alone.

    `read(frames)` gives (frames, requested Stokes, rows, columns) in Jy per pixel: row 0 at the top, column 0 at the
    left (east), and Q positive towards the top.
    """

    grid: Grid
    count: int
    stokes: str
    read: Callable[[slice], np.ndarray]
    labels: Labels = field(default_factory=dict)
    times_h: np.ndarray | None = None
    frequency_hz: float | None = None
    solution: str | None = None

    def __post_init__(self) -> None:
        check_size(self.count, self.grid.rows, self.grid.columns)
        if not all(_FOV_UAS[0] <= side <= _FOV_UAS[1] for side in self.fov_uas):
            raise VisinferError(
                f"implausible geometry: a pixel of {self.grid.pixel_x_rad:.4g} × {self.grid.pixel_y_rad:.4g} radians "
                f"makes the field of view {self.fov_uas[0]:.4g} µas, outside {_FOV_UAS[0]}–{_FOV_UAS[1]:,} µas"
            )
        if self.times_h is not None and (self.times_h.shape != (self.count,) or not np.isfinite(self.times_h).all()):
            raise VisinferError(f"needs one finite time for each of its {self.count} frames")

    @property
    def fov_uas(self) -> tuple[float, float]:
        rows, columns, pixel_y, pixel_x = self.grid
        return columns * pixel_x / RAD_PER_UAS, rows * pixel_y / RAD_PER_UAS


def check_size(frames: int, rows: int, columns: int) -> None:
    if not 0 < rows * columns <= MAX_PIXELS:
        raise VisinferError(f"has {columns} × {rows} pixels; a frame may have 1 to {MAX_PIXELS:,}")
    if not 0 < frames <= MAX_FRAMES:
        raise VisinferError(f"has {frames:,} frames; a file may have 1 to {MAX_FRAMES:,}")
