"""Scan-averaged visibilities."""

from dataclasses import dataclass

import numpy as np

from visinfer.vlbi.coverage import Coverage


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

    @property
    def label(self) -> str:
        return self.file or self.coverage.name
