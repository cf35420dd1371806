"""Closure quantities."""

import numpy as np

from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.stations import SAME_SITE_M

_DETECTED_SNR = 3


def triangles(coverage: Coverage, usable: np.ndarray) -> np.ndarray:
    """(3, triangles): the rows ab, bc and ac of all stations a < b < c in one scan.

    The phase of V_ab V_bc V_ac* does not depend on station phases (Jennison 1958).
    """
    lookup = np.where(np.append(usable, False)[coverage.row_lookup], coverage.row_lookup, -1)
    ab = np.flatnonzero(usable)
    bc, ac = lookup[coverage.scan[ab], coverage.station2[ab]], lookup[coverage.scan[ab], coverage.station1[ab]]
    row, c = np.nonzero((bc >= 0) & (ac >= 0))
    return np.stack([ab[row], bc[row, c], ac[row, c]])


def twin_closures(coverage: Coverage, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log closure amplitudes that are 0 for any source and any station gains, and their errors.

    Two dishes of one site, a and b, see the same on their baselines to x and to y: |V_ax V_by| = |V_bx V_ay|.
    Only those whose four rows are all well detected are given.
    """
    amplitude = np.append(np.abs(values), 0)
    error = np.append(coverage.sigma_jy, 1) / np.maximum(amplitude, 1e-30)
    lookup = np.maximum(coverage.row_lookup, coverage.row_lookup.mT)
    apart_m = np.linalg.norm(coverage.positions_m[:, None] - coverage.positions_m, axis=2)
    a, b = (lookup[:, each] for each in np.nonzero(np.triu(apart_m < SAME_SITE_M, 1)))
    detected = np.maximum(error[a], error[b]) < 1 / _DETECTED_SNR
    *place, x, y = np.nonzero(np.triu(detected[..., None] & detected[..., None, :], 1))
    rows = np.array([a[*place, x], b[*place, y], b[*place, x], a[*place, y]])
    return np.array([1, 1, -1, -1]) @ np.log(amplitude[rows]), np.linalg.norm(error[rows], axis=0)
