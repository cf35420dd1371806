"""The default family: a residual MLP on gain-invariant inputs."""

from typing import ClassVar

from pydantic import Field

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.family import Batch
from visinfer.models.layers import Net
from visinfer.models.regressor import Regressor


class Mlp(Regressor):
    name: ClassVar[str] = "mlp"

    width: int = Field(128, ge=4, le=8192)
    depth: int = Field(3, ge=1, le=32)
    dropout: float = Field(0.1, ge=0, lt=1)
    mixup: float = Field(0, ge=0, le=1)

    def embed(self, net: Net, inputs: Array) -> Array:
        """From (lanes, batch, window, features) to (members, batch, width)."""
        return net.dense("input", inputs[:, :, 0], self.width)

    def hidden(self, net: Net, inputs: Array) -> Array:
        ops, x = ops_of(inputs), self.embed(net, inputs)
        for block in range(1, self.depth):
            x = x + net.dense(f"block{block}", net.dropout(ops.silu(x), self.dropout), self.width)
        return net.dropout(ops.silu(x), self.dropout)

    def loss(self, net: Net, batch: Batch) -> Array:
        return super().loss(net, _mix(batch, self.mixup * batch.noise.uniform()) if self.mixup else batch)


def _mix(batch: Batch, share: Array) -> Batch:
    """Blend each sample and its labels with its neighbour's (Zhang et al. 2018), unless that one is left out."""
    ops = ops_of(share)
    share = (share * ops.roll(batch.weight, 1, axis=1))[..., None]
    inputs = batch.inputs + share[..., None] * (ops.roll(batch.inputs, 1, axis=1) - batch.inputs)
    return batch._replace(
        inputs=inputs, labels=batch.labels + share * (ops.roll(batch.labels, 1, axis=1) - batch.labels)
    )
