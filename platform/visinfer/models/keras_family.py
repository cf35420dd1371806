"""The family of a user's `build` function: our inputs, their Keras network, and our head."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from visinfer.arrays.ops import Array, ops_of
from visinfer.errors import VisinferError
from visinfer.models.definition import Definition
from visinfer.models.family import Batch, Phase
from visinfer.models.invariants import Anchors, invariant_features
from visinfer.models.layers import Net
from visinfer.models.regressor import Regressor
from visinfer.models.tokens import token_arrays, token_features
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.coverage import Coverage

_TYPES = {"int": int, "float": float, "bool": bool, "any": Any}


class KerasFamily(Regressor):
    """`arguments` are the function's own hyperparameters. A subclass holds the function's `definition`."""

    definition: ClassVar[Definition]

    inputs: Literal["pooled", "tokens", "pooled-window", "tokens-window"] = "pooled"
    window: int = Field(5, ge=2, le=1000)
    arguments: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def hyperparameters(cls) -> dict[str, Any]:
        ours = {name: kind for name, kind in super().hyperparameters().items() if name != "arguments"}
        return {name: _TYPES[each.kind] for name, each in cls.definition.parameters.items()} | ours

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        theirs = {name: each for name, each in cls.definition.parameters.items() if name not in cls.model_fields}
        if missing := [name for name, each in theirs.items() if each.required and name not in settings]:
            raise VisinferError(f"{cls.definition} needs a value for {', '.join(missing)}")
        if "window" in settings and not str(settings.get("inputs")).endswith("window"):
            raise VisinferError("`window` goes with `inputs: pooled-window` or `inputs: tokens-window`")
        arguments = tuple((name, frozen(settings.get(name, each.default))) for name, each in theirs.items())
        return cls.checked({name: settings[name] for name in settings if name not in theirs} | {"arguments": arguments})

    @property
    def config(self) -> dict[str, Any]:
        left_out = {"arguments"} | ({"window"} if self.frames == 1 else set())
        return {"family": self.name} | self.model_dump(exclude=left_out) | dict(self.arguments)

    @property
    def frames(self) -> int:
        return self.window if self.inputs.endswith("window") else 1

    def track(self, coverage: Coverage, simulator: Simulator, anchors: Anchors) -> Track:
        if self.inputs.startswith("pooled"):
            return super().track(coverage, simulator, anchors)
        return simulator.track(coverage) | token_arrays(coverage, simulator, anchors)

    def features(self, visibilities: Visibilities, track: Track) -> Array:
        return (invariant_features if self.inputs.startswith("pooled") else token_features)(visibilities, track)

    def hidden(self, net: Net, inputs: Array) -> Array:
        inputs = self._as_given(inputs)
        return self._network(tuple(inputs.shape[2:])).apply(net, inputs)

    def loss(self, net: Net, batch: Batch) -> Array:
        """The network's batch statistics must not meet a left-out frame, so one of the member's own takes its place."""
        ops, own = ops_of(batch.weight), batch.weight[0] > 0
        places = np.arange(own.shape[0], dtype=np.int32)
        kept = ops.cast(ops.argsort(ops.where(own, places, places + len(places))), "int32")
        stand_in = ops.take(kept, places % ops.maximum(ops.sum(ops.cast(own, "int32")), 1))
        inputs = ops.take(batch.inputs, ops.where(own, places, stand_in), axis=1)
        return super().loss(net, batch._replace(inputs=inputs * ops.max(batch.weight[0])))

    def phases(self) -> list[Phase]:
        return [replace(phase, one_by_one=True) for phase in super().phases()]

    def stored_definition(self, inputs: np.ndarray) -> Definition:
        architecture = self._network(self._as_given(inputs).shape[2:]).architecture()
        plain = {"sources": {}, "architecture": architecture}
        return self.definition.model_copy(update=plain) if architecture else self.definition

    def _as_given(self, inputs: Array) -> Array:
        return inputs if self.frames > 1 else inputs[:, :, 0]

    def _network(self, shape: tuple[int, ...]) -> Any:
        return _network_of(self, shape)


@lru_cache(16)
def _network_of(family: KerasFamily, shape: tuple[int, ...]) -> Any:
    from visinfer.models.keras_network import KerasNetwork

    config = family.config
    arguments = {each.name: config[key] for key, each in family.definition.parameters.items() if key in config}
    return KerasNetwork(family.definition, arguments, shape)


def frozen(value: Any) -> Any:
    """With tuples in place of lists."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value
