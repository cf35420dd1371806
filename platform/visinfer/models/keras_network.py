"""A user's Keras network as a function of named weights, so that it trains and is stored like the others."""

import json
import random
import re
import warnings
from typing import Any

import keras
import numpy as np

from visinfer.arrays.noise import Noise
from visinfer.arrays.ops import Array
from visinfer.errors import VisinferError
from visinfer.models.definition import Definition
from visinfer.models.layers import Net, Weights

_PREFIX = "network"


class KerasNetwork:
    """Built from the definition's architecture if it has one, and else by its function."""

    def __init__(self, definition: Definition, arguments: dict[str, Any], shape: tuple[int, ...]) -> None:
        self._definition, self._arguments, self._shape = definition, arguments, shape
        self._build = None if definition.architecture else definition.load()
        self._model = self._new_model()

    def _new_model(self) -> Any:
        if not self._build:
            return _from_architecture(str(self._definition.architecture))
        inputs = keras.Input(self._shape)
        with self._definition.running():
            outputs = self._build(inputs, **self._arguments)
            if not isinstance(outputs, keras.KerasTensor):
                raise VisinferError(
                    f"{self._definition} must return one Keras tensor of its inputs, got {type(outputs).__name__}"
                )
            if outputs.shape[:1] != (None,):
                raise VisinferError(f"{self._definition} must keep the first axis, of samples; got {outputs.shape}")
            return keras.Model(inputs, keras.layers.Flatten()(outputs))

    def architecture(self) -> str | None:
        """As JSON, unless some part of it is the user's own code."""
        try:
            with warnings.catch_warnings(action="ignore"):
                text = json.dumps(keras.saving.serialize_keras_object(self._model))
            again = _from_architecture(text)
        except Exception:  # a custom part fails in whatever way its `get_config` does
            return None
        return text if _names(again) == _names(self._model) else None

    def apply(self, net: Net, inputs: Array) -> Array:
        """From (lanes, batch, ...) to (members, batch, width). In training, there is one member at a time."""
        names = _names(self._model)
        if net.seeds and any(name not in net.weights for name in names if name):
            self._initialise(net)
        if not isinstance(inputs, np.ndarray):
            outputs, updates, net.penalty = self._call(net, 0, inputs[0], net.noise)
            net.updates |= {name: value[None] for name, value in updates.items()}
            return outputs[None]
        members = len(net.seeds) or len(net.weights["output.kernel"])
        outputs = [self._call(net, member, inputs[member % len(inputs)], None)[0] for member in range(members)]
        return np.stack([keras.ops.convert_to_numpy(each) for each in outputs]).astype(np.float32)

    def _initialise(self, net: Net) -> None:
        """Keras's initialisers take their seeds from Python's generator."""
        state, members = random.getstate(), []
        for seed in net.seeds:
            random.seed(seed)
            members.append([variable.numpy() for variable in _variables(self._new_model())])
        random.setstate(state)
        for name, *values in zip(_names(self._model), *members, strict=True):
            if name:
                net.weights[name] = np.stack(values).astype(np.float32)

    def _call(self, net: Net, member: int, inputs: Array, noise: Noise | None) -> tuple[Array, Weights, Array]:
        """The outputs, the new statistics, and the sum of the layers' own losses."""
        names, values, count = _names(self._model), [], len(self._model.trainable_variables)
        for name, variable in zip(names, _variables(self._model), strict=True):
            value = net.weights[name][member] if name else noise.uniform(2)[0, 0] * 2**23 if noise else [0, 0]
            values.append(keras.ops.cast(keras.ops.convert_to_tensor(value), variable.dtype))
        with self._definition.running():
            outputs, state, losses = self._model.stateless_call(
                values[:count], values[count:], inputs, training=noise is not None, return_losses=True
            )
        updates = {
            name: keras.ops.cast(each, "float32") for name, each in zip(names[count:], state, strict=True) if name
        }
        return keras.ops.cast(outputs, "float32"), updates, sum(map(keras.ops.sum, losses), 0.0)


def _variables(model: Any) -> list[Any]:
    return [*model.trainable_variables, *model.non_trainable_variables]


def _names(model: Any) -> list[str]:
    """Kernels decay, and what is not trained is named as a statistic. The state of a generator is drawn, not stored."""
    trained, stored = len(model.trainable_variables), {id(weight) for weight in model.weights}
    names = []
    for number, variable in enumerate(_variables(model)):
        kind = "mean" if number >= trained else "kernel" if variable.name.endswith("kernel") else "weight"
        names.append(f"{_PREFIX}.{number}.{kind}" if id(variable) in stored else "")
    return names


def _from_architecture(text: str) -> Any:
    """Only what Keras itself defines, so that reading it runs no stored code."""

    def checked(item: dict[str, Any]) -> dict[str, Any]:
        if "class_name" in item and not _is_keras_own(item):
            raise VisinferError(f"the model's architecture names {item['class_name']!r}, which is not Keras's own")
        return item

    return keras.saving.deserialize_keras_object(json.loads(text, object_hook=checked), safe_mode=True)


def _is_keras_own(item: dict[str, Any]) -> bool:
    if item["class_name"] in ("__keras_tensor__", "__tuple__", "__slice__", "__ellipsis__", "__numpy__", "__tensor__"):
        return True
    runs_code = item["class_name"] in ("function", "Lambda", "TFSMLayer", "TorchModuleWrapper")
    packages = r"keras\.(layers|initializers|regularizers|constraints|src\.(ops|layers|models))(\.\w+)*|keras"
    return not runs_code and bool(re.fullmatch(packages, str(item.get("module"))))
