"""One field of view for a whole library, so that no network can read a label off how a file cuts the sky."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from visinfer.errors import VisinferError
from visinfer.library.orientation import stored_jet_angle_deg
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Grid

_SAME_SIZE, _SAME_ANGLE_DEG = 0.005, 0.5
# The shadow is 2√27 GM/c² across.
_SHADOW = 10.4


class Field(NamedTuple):
    """Sides in GM/c², along the stored columns and rows; or a circle of that diameter."""

    width: float
    height: float
    circle: bool = False

    @classmethod
    def of(cls, fov_uas: Sequence[float], labels: dict[str, Any]) -> "Field":
        width, height = (round(side / labels["theta_g_uas"], 3) for side in fov_uas)
        return cls(width, height)

    def cuts(self, own: "Field") -> bool:
        return self.circle or max(own.width / self.width, own.height / self.height) > 1 + _SAME_SIZE

    def mask(self, grid: Grid, theta_g_uas: float) -> np.ndarray:
        """The share of each pixel that lies inside."""
        step_y, step_x = np.array([grid.pixel_y_rad, grid.pixel_x_rad]) / (theta_g_uas * RAD_PER_UAS)
        y = np.abs(np.arange(grid.rows) - (grid.rows - 1) / 2)[:, None] * step_y
        x = np.abs(np.arange(grid.columns) - (grid.columns - 1) / 2) * step_x

        def inside(distance: np.ndarray, side: float, step: float) -> np.ndarray:
            return np.clip((side / 2 - distance) / step + 0.5, 0, 1).astype(np.float32)

        if self.circle:
            return inside(np.hypot(x, y), self.width, (step_x + step_y) / 2)
        return inside(y, self.height, step_y) * inside(x, self.width, step_x)

    def __str__(self) -> str:
        return (
            f"a circle {self.width:.4g} GM/c² across" if self.circle else f"{self.width:.4g} × {self.height:.4g} GM/c²"
        )


def common_field(records: Sequence[dict[str, Any]]) -> Field | None:
    """What all the files cover once they are turned and scaled alike, or None if they all cover just that."""
    if not records:
        return None
    fields = {Field.of(record["fov_uas"], record["labels"]) for record in records}
    common = Field(min(each.width for each in fields), min(each.height for each in fields))
    side = min(common[:2])
    period = 90 if max(common[:2]) <= side * (1 + _SAME_SIZE) else 180
    angles = np.array([stored_jet_angle_deg(record["labels"]) for record in records])
    if np.abs((angles - angles[0] + period / 2) % period - period / 2).max() > _SAME_ANGLE_DEG:
        return Field(side, side, circle=True)
    return common if any(common.cuts(each) for each in fields) else None


def describe_cut(field: Field, records: Sequence[dict[str, Any]]) -> str:
    """Refuses a field that leaves out the ring itself."""
    smallest = min(records, key=lambda record: min(Field.of(record["fov_uas"], record["labels"])[:2]))["file"]
    lost = 1 - min(record["flux_kept"] for record in records)
    text = f"{field}, which fits {smallest}, and leaves out up to {lost:.0%} of a file's flux"
    if min(field[:2]) < _SHADOW and lost > 0.5:
        raise VisinferError(
            f"the files' fields of view differ, and all would have to be cut to {text}. That is inside the ring; "
            "mend that file's pixel size or theta_g_uas, or leave it out"
        )
    return text
