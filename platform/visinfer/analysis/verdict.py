"""Whether an observation is like the library.

The statistic is the distance to the nearest library frames in gain-invariant quantities, or the excess of amplitude
where the shadow has its first null, whichever is more unusual. Its null distribution comes from corrupted frames whose
own simulation is out of reach, since a real source is a simulation that nobody has run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from visinfer.models.invariants import Anchors, Pooled, amplitude_jy, place_anchors, pool_invariants, pooling_arrays
from visinfer.simulation.simulator import Simulator
from visinfer.tables.samples import Samples, in_passes
from visinfer.vlbi.sky import RAD_PER_UAS

WITHHOLD_BELOW = 0.015
_SPACING_GLAMBDA = 0.7
# The share of the bank that counts as nearest. A single frame could be an extreme draw of size and flux.
_NEIGHBOURS = 0.002
# Each part is matched by frames of its own, so that a misfit in one cannot hide behind the other.
_PARTS = {"intensity": ("amplitude", "closure"), "polarisation": ("polarisation",)}
# A ring 11 GM/c² across has its first null at a baseline of 0.765 over that angle. Bands are in units of it.
_NULL_PER_THETA_G, _NULL_BAND, _BEYOND_NULL = 0.765 / 11, (0.63, 1.2), 1.45


def pooled(samples: Samples, simulator: Simulator, anchors: Anchors) -> dict[str, Pooled]:
    """Of each sample's last frame. Means are undamped, and the weight runs from 0 to 1."""
    track = pooling_arrays(samples.coverage, simulator, anchors) | {"damping": 1e-6}
    passes = [pool_invariants(part, track) for part in in_passes(samples.visibilities)]
    result = {}
    for name in passes[0]:
        means, weight = (np.concatenate([each[name][field] for each in passes]) for field in (0, 1))
        result[name] = Pooled(means[samples.windows[:, -1]], (weight**2 / (weight**2 + 0.25))[samples.windows[:, -1]])
    return result


@dataclass(frozen=True)
class Nearest:
    """Amplitudes and closure phases are (1 + frames, places): an observation's, and then its nearest frames'."""

    baseline_glambda: np.ndarray
    amplitude_jy: np.ndarray
    perimeter_glambda: np.ndarray
    closure_phase_deg: np.ndarray


@dataclass(frozen=True)
class Reference:
    """`bank` holds clean library frames, and `reach` says which anchors their coverage fills.

    `scales` holds the median and the 99th percentile of each part of the statistic.
    """

    anchors: Anchors
    bank: dict[str, np.ndarray]
    reach: dict[str, np.ndarray]
    scales: dict[str, np.ndarray]
    null: np.ndarray

    @classmethod
    def build(cls, clean: Samples, corrupted: Sequence[Samples], simulator: Simulator, simulations: np.ndarray) -> Self:
        """`simulations` names that of every frame of the dataset."""
        anchors = place_anchors([clean.coverage], simulator, _SPACING_GLAMBDA)
        bank = pooled(clean, simulator, anchors)
        means, reach = {name: bank[name].means for name in bank}, {name: bank[name].weight[0] for name in bank}
        reference, (_, own) = cls(anchors, means, reach, {}, np.zeros(0)), np.unique(simulations, return_inverse=True)
        sets = [reference._parts(each, simulator, own[each.frames][:, None] == own[clean.frames]) for each in corrupted]
        null = {part: np.concatenate([each[part] for each in sets]) for part in sets[0]}
        scales = {part: np.quantile(values, [0.5, 0.99]) for part, values in null.items() if np.ptp(values)}
        reference = replace(reference, scales=scales)
        return replace(reference, null=np.sort(reference._scaled(null).max(axis=0)))

    def _distances(self, observed: dict[str, Pooled], names: Sequence[str]) -> np.ndarray:
        """(samples, bank): mean squared differences over the anchors that both have."""
        left, right, constant = [], [], 0.0
        for name in names:
            means, weight = observed[name].means, observed[name].weight * self.reach[name]
            weight = weight / np.maximum(weight.sum(axis=-1, keepdims=True), 1e-6)
            constant = constant + (weight * means**2).sum(axis=(1, 2))[:, None]
            left += [weight[:, 0], -2 * (weight * means).reshape(len(means), -1)]
            right += [(self.bank[name] ** 2).sum(axis=1), self.bank[name].reshape(len(self.bank[name]), -1)]
        return constant + np.hstack(left) @ np.hstack(right).T

    def _null_filling(self, amplitude: Pooled, simulator: Simulator) -> np.ndarray:
        """A source that is too small fills the first null. Distances miss it: a few frames are crescents as small."""
        null_glambda = _NULL_PER_THETA_G / (simulator.source.theta_g_uas * RAD_PER_UAS) / 1e9
        length = np.linalg.norm(self.anchors["baselines"], axis=1) / null_glambda
        excess = amplitude.means[:, 0] - self.bank["amplitude"][:, 0].mean(axis=0)

        def mean(band: np.ndarray) -> np.ndarray:
            weight = amplitude.weight[:, 0] * self.reach["amplitude"] * band
            return (excess * weight).sum(axis=1) / (weight.sum(axis=1) + 0.1)

        return mean((length > _NULL_BAND[0]) & (length < _NULL_BAND[1])) - mean(length > _BEYOND_NULL) / 2

    def _parts(
        self, samples: Samples, simulator: Simulator, barred: np.ndarray | bool = False
    ) -> dict[str, np.ndarray]:
        observed = pooled(samples, simulator, self.anchors)
        parts = {"size": self._null_filling(observed["amplitude"], simulator)}
        for part, names in _PARTS.items():
            if names[0] in observed:
                distances = np.where(barred, np.inf, self._distances(observed, names))
                count = max(1, round(_NEIGHBOURS * distances.shape[1]))
                parts[part] = np.partition(distances, count - 1, axis=1)[:, :count].mean(axis=1)
        return parts

    def _scaled(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        return np.array([(parts[part] - middle) / (high - middle) for part, (middle, high) in self.scales.items()])

    def p_values(self, samples: Samples, simulator: Simulator) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's p-value, and the part that fits worst."""
        scaled = self._scaled(self._parts(samples, simulator))
        beyond = len(self.null) - np.searchsorted(self.null, scaled.max(axis=0))
        return (1 + beyond) / (1 + len(self.null)), np.array(list(self.scales))[scaled.argmax(axis=0)]

    def nearest_frames(self, samples: Samples, simulator: Simulator, count: int) -> Nearest:
        """The first sample, then its nearest library frames, on the anchors that it fills."""
        observed, result = pooled(samples, simulator, self.anchors), {}
        nearest = np.argsort(self._distances(observed, _PARTS["intensity"])[0])[:count]
        for name, places in (("amplitude", "baselines"), ("closure", "triangles")):
            filled = observed[name].weight[0, 0] * self.reach[name][0] > 0.2
            values = np.concatenate([observed[name].means[:1], self.bank[name][nearest]])[..., filled]
            result[name] = self.anchors[places][filled], values
        (baselines, amplitudes), (corners, closures) = result["amplitude"], result["closure"]
        sides = corners[:, :2], corners[:, 2:], corners[:, :2] + corners[:, 2:]
        return Nearest(
            baseline_glambda=np.linalg.norm(baselines, axis=1),
            amplitude_jy=amplitude_jy(amplitudes[:, 0], self.anchors),
            perimeter_glambda=np.linalg.norm(sides, axis=2).sum(axis=0),
            closure_phase_deg=np.degrees(np.arctan2(closures[:, 1], closures[:, 0])),
        )
