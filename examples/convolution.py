"""A user's own network, of Keras's layers alone: a convolution along the baseline and triangle tokens."""

from keras import layers


def build(inputs, *, filters, stride=4):
    """From (tokens, channels) to a vector."""
    x = layers.Conv1D(filters, stride, strides=stride, use_bias=False)(inputs)
    x = layers.Activation("gelu")(layers.BatchNormalization(momentum=0.9)(x))
    return layers.Dense(64, activation="gelu")(layers.Dropout(0.1)(layers.Flatten()(x)))
