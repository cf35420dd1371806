"""The paper's Tables 6–9 in plain Keras: the baseline for speed, and the tests' oracle for the packed networks."""

import keras
from keras import layers


def autoencoder(rows: int) -> tuple[keras.Model, keras.Model]:
    """The encoder, and the whole."""
    x = inputs = keras.Input((rows, 4))
    for index, filters in enumerate((10, 20, 50, 50, 50), 1):
        x = layers.Conv1D(filters, 3, padding="same", activation="elu", name=f"encoder.conv{index}")(x)
    x = latent = layers.GlobalAveragePooling1D()(x)
    x = layers.Reshape((rows, 4))(layers.Dense(rows * 4, name="decoder.expand")(x))
    for index, filters in enumerate((50, 50, 50, 20, 10), 1):
        x = layers.Conv1DTranspose(filters, 3, padding="same", activation="elu", name=f"decoder.conv{index}")(x)
    x = layers.Conv1DTranspose(2, 3, padding="same", name="decoder.output")(x)
    return keras.Model(inputs, latent), keras.Model(inputs, x)


def static_cnn(dropout: float = 0.4) -> keras.Model:
    x = inputs = keras.Input((1, 50))
    for index, filters in enumerate((32, 64, 128), 1):
        x = layers.Conv1D(filters, 3, padding="same", activation="relu", name=f"cnn.conv{index}")(x)
        x = layers.BatchNormalization(name=f"cnn.norm{index}")(x)
    x, outputs = layers.Flatten()(x), []
    for target, last in (("spin", "tanh"), ("r_high", None)):
        y = layers.Dropout(dropout)(layers.Dense(64, "relu", name=f"head.{target}.dense1")(x))
        y = layers.Dense(128, "relu", name=f"head.{target}.dense2")(y)
        y = layers.Dense(64, "relu", name=f"head.{target}.dense3")(y)
        outputs.append(layers.Dense(1, last, name=f"head.{target}.output")(y))
    return keras.Model(inputs, outputs)


def _bilstm(x: keras.KerasTensor, dropout: float, *, sequences: bool) -> keras.KerasTensor:
    for index, whole in ((1, True), (2, sequences)):
        lstm = layers.LSTM(64, kernel_regularizer=keras.regularizers.L2(0.001), return_sequences=whole)
        x = layers.Dropout(dropout)(layers.Bidirectional(lstm, name=f"lstm{index}")(x))
    return x


def language_model(window: int) -> keras.Model:
    inputs = keras.Input((window, 50))
    return keras.Model(inputs, layers.Dense(50, name="language.output")(_bilstm(inputs, 0.3, sequences=True)))


def sequential_regressor(window: int, dropout: float = 0.3) -> keras.Model:
    inputs = keras.Input((window, 50))
    x, outputs = _bilstm(inputs, dropout, sequences=False), []
    for target, activation in (("spin", "tanh"), ("r_high", "relu")):
        y = x
        for index, units in enumerate((128, 64, 32), 1):
            l2 = keras.regularizers.L2(0.001)
            y = layers.Dense(units, activation, kernel_regularizer=l2, name=f"head.{target}.dense{index}")(y)
        outputs.append(layers.Dense(1, activation, name=f"head.{target}.output")(y))
    return keras.Model(inputs, outputs)
