"""Which rows are one scan. Files' scan tables and integration times are too often wrong, so the times alone say."""

import numpy as np

SCAN_GAP_H = 0.0165
# Times closer than this are one record, as of two bands that were set apart in order to merge them.
_SAME_RECORD_H = 1 / 3600
_LONGEST_H, _PIECE_H = 15 / 60, 10 / 60
# Records further apart than this are whole scans. Those of averaged data can also bridge the gap between two scans,
# and so are joined only up to about the length of one.
_FINE_STEP_H, _COARSEST_STEP_H, _LONGEST_BRIDGED_H = 1.1 / 60, 5.5 / 60, 8.5 / 60


def find_scans(time_h: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Each row's scan, in order of time. In doubt it splits, since a model joins the parts of a scan that it knows."""
    times, at = np.unique(time_h, return_inverse=True)
    gaps, step = np.diff(times, prepend=-np.inf), record_step_h(time_h, baseline)
    starts = gaps > SCAN_GAP_H
    if step <= _COARSEST_STEP_H:
        bridged = gaps > max(SCAN_GAP_H, 1.5 * step)
        too_long = _elapsed(times, bridged)[1] > _LONGEST_BRIDGED_H
        starts = bridged | (starts & too_long & (step > _FINE_STEP_H))
    else:
        starts = _join_stragglers(times, starts, at, baseline)
    # Simulated tracks may have no gaps at all.
    since, length = _elapsed(times, starts)
    pieces = np.where(length > _LONGEST_H, np.ceil(length / _PIECE_H), 1)
    starts |= np.diff(np.floor(pieces * since / (length + _SAME_RECORD_H)), prepend=0) > 0
    return (np.cumsum(starts) - 1)[at]


def record_step_h(time_h: np.ndarray, baseline: np.ndarray, at_most: float = np.inf) -> float:
    """The time between a baseline's records within a scan, or between scans if each has one record."""
    order = np.lexsort((time_h, baseline))
    steps = np.diff(time_h[order])[np.diff(baseline[order]) == 0]
    steps = steps[steps > _SAME_RECORD_H]
    return min(float(np.quantile(steps, 0.05, method="lower")), at_most) if len(steps) else at_most


def _elapsed(times: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each time, how long its scan has run, and how long it runs in all."""
    scan = np.cumsum(starts) - 1
    first, last = times[starts][scan], times[np.roll(starts, -1)][scan]
    return times - first, last - first


def _join_stragglers(times: np.ndarray, starts: np.ndarray, at: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Averaged by scan, a baseline that began late has a later time than the others."""
    group, order, starts = (np.cumsum(starts) - 1)[at], np.argsort(at), starts.copy()
    seen, began = set[int](), -np.inf
    groups = np.split(baseline[order], np.flatnonzero(np.diff(group[order])) + 1)
    for start, own in zip(np.flatnonzero(starts), groups, strict=True):
        if times[start] - began < _LONGEST_BRIDGED_H and seen.isdisjoint(own.tolist()):
            starts[start] = False
        else:
            seen, began = set(), times[start]
        seen.update(own.tolist())
    return starts
