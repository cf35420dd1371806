"""Scan-averaged visibilities."""

from dataclasses import dataclass, field

import numpy as np

from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.rows import RowCounts


@dataclass(frozen=True, eq=False)
class Observation:
    """`visibilities` is complex, (4, rows), in Jy: I, Q, U and V, the last three zero on rows that lack a hand.

    `mock_noise` names the noise of a simulated observation, and `mock_truth` its labels. Both are None for real data.
    """

    coverage: Coverage
    visibilities: np.ndarray
    file: str = ""
    sha256: str = ""
    mock_noise: str | None = None
    mock_truth: dict[str, float | str] | None = None
    rows_read: int = 0
    flagged: dict[str, int] = field(default_factory=dict)

    @property
    def counts(self) -> RowCounts:
        left = sum(self.flagged.values()) + len(self.coverage)
        return RowCounts(max(self.rows_read, left), self.flagged, max(self.rows_read - left, 0))

    @property
    def label(self) -> str:
        return self.file or self.coverage.name
