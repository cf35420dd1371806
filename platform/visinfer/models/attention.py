"""Attention over epochs (the paper's §5.2), on gain-invariant inputs."""

import math
from typing import ClassVar, Self

from pydantic import Field, model_validator

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.layers import Net, glorot
from visinfer.models.mlp import Mlp


class Attention(Mlp):
    name: ClassVar[str] = "attention"

    batch_size: int = Field(32, ge=2, le=65_536)
    epochs: int = Field(8, ge=1, le=1_000_000)
    width: int = Field(64, ge=4, le=8192)
    window: int = Field(5, ge=2, le=1000)
    heads: int = Field(4, ge=1, le=64)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads, got {self.width} and {self.heads}")
        return self

    @property
    def frames(self) -> int:
        return self.window

    def embed(self, net: Net, inputs: Array) -> Array:
        ops = ops_of(inputs)
        x = net.dense("input", inputs, self.width)
        x = x + net.weight("position", (self.window, self.width), glorot(self.width, self.width))[:, None]
        x = x + net.dense("epoch", net.dropout(ops.silu(x), self.dropout), self.width)
        mixed = ops.reshape(net.dense("attend", ops.silu(x), 3 * self.width), (*x.shape[:3], 3, self.heads, -1))
        query, key, value = ops.unstack(ops.transpose(mixed, (3, 0, 1, 4, 2, 5)), axis=0)
        scores = ops.matmul(query, ops.swapaxes(key, -1, -2)) / math.sqrt(self.width // self.heads)
        attended = ops.mean(ops.matmul(ops.softmax(scores, axis=-1), value), axis=-2)
        return ops.mean(x, axis=2) + net.dense("merge", ops.reshape(attended, (*x.shape[:2], self.width)), self.width)
