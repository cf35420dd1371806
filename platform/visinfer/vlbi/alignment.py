"""Station phases that differ between the layers of one average: bands calibrated apart, or the parts of a scan."""

from typing import NamedTuple

import numpy as np

# A layer is turned only where χ² falls by this much for each station, since aligning noise raises weak amplitudes.
_CHI2_PER_STATION = 5


class Aligned(NamedTuple):
    """`turn` multiplies each row. A row is `lost` if phases differ, and nothing ties its own to the other layers'."""

    turn: np.ndarray
    lost: np.ndarray


def complex_sums(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(index, values.real, size) + 1j * np.bincount(index, values.imag, size)


def align(
    values: np.ndarray, weights: np.ndarray, scan: np.ndarray, layer: np.ndarray, ends: tuple[np.ndarray, np.ndarray]
) -> Aligned:
    """Turns the station phases of each layer of a scan onto those of its earlier layers. `ends` are in order."""
    stations = int(ends[1].max()) + 1
    cells, cell = np.unique((scan * stations + ends[0]) * stations + ends[1], return_inverse=True)
    cell_scan, first, second = cells // stations**2, cells // stations % stations, cells % stations
    sums, totals = np.zeros(len(cells), complex), np.zeros(len(cells))
    turn, loose, order = np.ones(len(values), complex), np.zeros(len(values), bool), np.argsort(layer, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(layer[order])) + 1):
        own = complex_sums(cell[rows], weights[rows] * values[rows], len(cells))
        own_totals = np.bincount(cell[rows], weights[rows], len(cells))
        here = np.isin(cell_scan, scan[rows])
        product = (own * sums.conj())[here] / np.maximum((totals + own_totals)[here], 1e-300)
        place = np.unique(cell_scan[here], return_inverse=True)[1], first[here], second[here]
        cell_turn, tied = np.ones(len(cells), complex), np.ones(len(cells), bool)
        if totals.any():
            cell_turn[here], tied[here] = _turns(product, totals[here] > 0, place, stations)
        turn[rows], loose[rows] = cell_turn[cell[rows]], ~tied[cell[rows]]
        sums, totals = sums + own * cell_turn * tied, totals + own_totals * tied
    return Aligned(turn, loose & (turn != 1).any())


def _turns(
    product: np.ndarray, known: np.ndarray, place: tuple[np.ndarray, ...], stations: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each baseline, from the product of its values in this layer and, if `known`, in the earlier ones."""
    scan, first, second = place
    scans, eye = np.arange(scan.max() + 1)[:, None], np.eye(stations)
    matrix = np.zeros((len(scans), stations, stations), complex)
    matrix[place] = product
    matrix += matrix.conj().mT
    strength = np.abs(matrix).sum(axis=2)
    linked = (matrix != 0) + eye
    for _ in range(stations.bit_length()):
        linked = np.sign(linked @ linked)
    # Each linked group of stations is fitted by least squares, with its strongest held at a phase of zero.
    anchor = (linked * (1 + strength[:, None])).argmax(axis=2)
    is_anchor = (anchor == np.arange(stations))[..., None]
    gain = np.linalg.solve(np.where(is_anchor, eye, eye * strength[..., None] - matrix), is_anchor + 0j)[..., 0]
    turn = np.exp(-1j * np.angle(gain[scan, first] * gain[scan, second].conj()))
    chi2_fall = 2 * np.bincount(scan, (product * turn - product).real)

    seen = np.zeros((len(scans), stations), bool)
    seen[scan[known], first[known]] = seen[scan[known], second[known]] = True
    follows = ~seen | (anchor == anchor[scans, strength.argmax(axis=1, keepdims=True)])
    tied = (anchor[scan, first] == anchor[scan, second]) | (follows[scan, first] & follows[scan, second])
    return np.where(chi2_fall[scan] > _CHI2_PER_STATION * stations, turn, 1), tied
