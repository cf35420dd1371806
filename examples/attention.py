"""A user's own network: attention from a few learned queries to the baseline and triangle tokens."""

import keras
from keras import layers, ops


class LearnedQueries(layers.Layer):
    """The same `count` trained vectors for every observation."""

    def __init__(self, count, **options):
        super().__init__(**options)
        self.count = count

    def build(self, shape):
        self.queries = self.add_weight(shape=(self.count, shape[-1]), initializer="random_normal")

    def call(self, tokens):
        return self.queries + ops.zeros_like(tokens[:, :1])


def build(inputs: keras.KerasTensor, *, width: int, queries: int = 4, dropout: float = 0.1) -> keras.KerasTensor:
    """From (tokens, channels) to (queries, width). A token's first channel says whether it was observed."""
    tokens = layers.Dense(width, activation="gelu")(inputs)
    tokens = layers.LayerNormalization()(layers.Dense(width)(tokens))
    present = ops.expand_dims(inputs[:, :, 0] > 0, 1)
    attention = layers.MultiHeadAttention(num_heads=2, key_dim=width // 2)
    summary = attention(LearnedQueries(queries)(tokens), tokens, attention_mask=present)
    return layers.Dropout(dropout)(layers.Dense(width, activation="gelu")(summary))
