"""What Keras 3 has no portable call for: compiling, gradients, mapping, a fusion barrier, and a tensor's device.

Both backends would round a matrix product's inputs to TF32's 10 bits on an A100. Scores and estimates are computed in
float32 on a CPU, so that is switched off, and a network trains on the features that it will be given.
"""

from collections.abc import Callable
from typing import Any

import keras

from visinfer.errors import VisinferError

Function = Callable[..., Any]

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla

    tf.config.experimental.enable_tensor_float_32_execution(False)

    def device_of(tensor: Any) -> str:
        place = tf.DeviceSpec.from_string(tensor.backing_device)
        if place.device_type != "GPU":
            return str(place.device_type)
        card = tf.config.get_visible_devices("GPU")[place.device_index]
        return f"GPU ({tf.config.experimental.get_device_details(card).get('device_name', 'unnamed')})"

    def barrier(*tensors: Any) -> Any:
        return xla.optimization_barrier(*tensors)

    def over_members(function: Function, arguments: Any, like: Any) -> Any:
        """`function` of each entry along the arguments' first axis. Its results have the structure of `like`."""
        return tf.map_fn(function, arguments, fn_output_signature=tf.nest.map_structure(lambda _: tf.float32, like))

    def compile_function(function: Function) -> Function:
        return tf.function(function, jit_compile=True, autograph=False)

    def compile_with_layers(function: Function) -> Function:
        """For Keras's own layers. On a CPU, XLA's convolutions and random numbers are far slower than TensorFlow's."""
        return tf.function(function, jit_compile=bool(tf.config.get_visible_devices("GPU")), autograph=False)

    def gradient(function: Function, weights: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """`function` gives a scalar and anything else; this gives the scalar's gradient and that other value."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            value, extra = function(weights)
        return tape.gradient(value, weights, unconnected_gradients="zero"), extra

elif keras.backend.backend() == "jax":
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")

    def device_of(tensor: Any) -> str:
        (place,) = tensor.devices()
        return f"GPU ({place.device_kind})" if place.platform == "gpu" else str(place.platform.upper())

    def barrier(*tensors: Any) -> Any:
        return jax.lax.optimization_barrier(tensors)

    def over_members(function: Function, arguments: Any, like: Any) -> Any:
        return jax.vmap(function)(arguments)

    def compile_function(function: Function) -> Function:
        return jax.jit(function)

    def compile_with_layers(function: Function) -> Function:
        return compile_function(function)

    def gradient(function: Function, weights: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        return jax.grad(function, has_aux=True)(weights)

else:
    raise VisinferError(f"training needs KERAS_BACKEND=tensorflow or jax, got {keras.backend.backend()}")


def default_device() -> str:
    """Where a compiled function really runs."""
    return device_of(compile_function(lambda x: keras.ops.matmul(x, x))(keras.ops.ones((2, 2))))


def to_device(tree: Any) -> Any:
    return keras.tree.map_structure(keras.ops.convert_to_tensor, tree)


def to_host(tree: Any) -> Any:
    return keras.tree.map_structure(keras.ops.convert_to_numpy, tree)
