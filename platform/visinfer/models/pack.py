"""Trained members of one configuration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from visinfer.errors import VisinferError
from visinfer.models.definition import Definition
from visinfer.models.families import from_config
from visinfer.models.family import Family
from visinfer.models.invariants import Anchors
from visinfer.models.layers import Net, Weights
from visinfer.tables.targets import Target

# Frames in one pass, which keeps the autoencoder's activations in the cache.
_ENCODED_AT_ONCE = 32
# Of the outputs, between one device or backend and another.
_ROUNDING = 5e-3


@dataclass(frozen=True)
class Pack:
    """Member `i` is fold or split `i`. `seen[i]` names the simulations that trained it or stopped it early.

    A pack that runs a user's code keeps a `probe`: some `inputs`, and the `outputs` that it gave when it was trained.
    """

    family: Family
    coverages: tuple[str, ...]
    anchors: Anchors
    weights: Weights
    seen: tuple[tuple[str, ...], ...]
    seed: int
    probe: dict[str, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.seen)

    def require_unseen(self, simulations: np.ndarray, allowed: np.ndarray) -> None:
        """`allowed` is (members, samples): who scores each of the samples, which are of these `simulations`."""
        for seen, own in zip(self.seen, allowed, strict=True):
            if leaked := set(seen) & set(simulations[own].tolist()):
                raise AssertionError(f"a member would score {', '.join(sorted(leaked))}, on which it has trained")

    def with_probe(self, inputs: np.ndarray, targets: Sequence[Target]) -> Self:
        outputs = np.asarray(self.family.outputs(Net(self.weights), inputs, targets))
        return replace(self, probe={"inputs": inputs, "outputs": outputs})

    def require_unchanged(self, targets: Sequence[Target]) -> None:
        if self.probe:
            then, now = self.probe["outputs"], self.family.outputs(Net(self.weights), self.probe["inputs"], targets)
            if np.shape(now) != then.shape or not np.linalg.norm(now - then) <= _ROUNDING * np.linalg.norm(then):
                raise VisinferError(
                    f"{self.family.definition} no longer answers as it did when it was trained, so a data file or a "
                    "package that it reads has changed; restore that, or sweep again"
                )

    def member(self, index: int) -> Self:
        return replace(
            self, weights=self._net(slice(index, index + 1)).weights, seen=self.seen[index : index + 1], probe=None
        )

    def _net(self, members: slice) -> Net:
        return Net({name: weight[members] for name, weight in self.weights.items()})

    def encode(self, features: np.ndarray, members: slice) -> np.ndarray:
        """From (frames, ...) to (lanes, frames, features)."""
        if type(self.family).encode is Family.encode:
            return features[None]
        net, starts = self._net(members), range(0, len(features), _ENCODED_AT_ONCE)
        return np.concatenate([self.family.encode(net, features[None, i : i + _ENCODED_AT_ONCE]) for i in starts], 1)

    def quantiles(
        self, windows: np.ndarray, members: slice, targets: Sequence[Target], levels: np.ndarray
    ) -> np.ndarray:
        """From encodings (lanes, samples, window, features) to (members, samples, targets, levels)."""
        return self.family.quantiles(self.family.outputs(self._net(members), windows, targets), targets, levels)

    def to_document(self) -> dict[str, Any]:
        definition = self.family.definition
        return vars(self) | {"family": self.family.config, "definition": definition and definition.model_dump()}

    @classmethod
    def from_document(cls, document: dict[str, Any], *, trust_code: bool = False) -> Self:
        seen, coverages = tuple(map(tuple, document["seen"])), tuple(document["coverages"])
        stored = document.get("definition")
        family = from_config(document["family"], stored and Definition.model_validate(stored).trusting(trust_code))
        return cls(
            family, coverages, document["anchors"], document["weights"], seen, document["seed"], document.get("probe")
        )
