"""The paper's static pipeline: the encoder, then a 1D CNN with a regression branch for each target (Table 9)."""

from collections.abc import Sequence
from typing import ClassVar

from pydantic import Field

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.autoencoder import PaperFamily
from visinfer.models.family import Phase
from visinfer.models.layers import Net
from visinfer.tables.targets import Target


class Static(PaperFamily):
    name: ClassVar[str] = "static"

    filters: int = Field(32, ge=1, le=2048)
    units: int = Field(64, ge=1, le=4096)
    dropout: float = Field(0.4, ge=0, lt=1)

    def outputs(self, net: Net, encodings: Array, targets: Sequence[Target]) -> Array:
        ops, x = ops_of(encodings), net.standardise("embedding", encodings)
        for index, factor in enumerate((1, 2, 4), 1):
            x = net.batch_norm(f"cnn.norm{index}", ops.relu(net.conv1d(f"cnn.conv{index}", x, factor * self.filters)))
        return ops.stack([self._branch(net, x[:, :, 0], target) for target in targets], axis=2)

    def _branch(self, net: Net, x: Array, target: Target) -> Array:
        ops, name = ops_of(x), f"head.{target.name}"
        x = net.dropout(ops.relu(net.dense(f"{name}.dense1", x, self.units)), self.dropout)
        x = ops.relu(net.dense(f"{name}.dense2", x, 2 * self.units))
        x = ops.relu(net.dense(f"{name}.dense3", x, self.units))
        x = net.dense(f"{name}.output", x, 1)
        return ops.tanh(x) if target.name == "spin" else x

    def phases(self) -> list[Phase]:
        return [self.autoencoder_phase(), self.regression_phase({"cnn.": 1, "head.": 1})]
