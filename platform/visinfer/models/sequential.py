"""The paper's sequential pipeline: the encoder, a pretrained BiLSTM (Table 7), and its fine-tuning (Table 8)."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.autoencoder import PaperFamily
from visinfer.models.family import Batch, Phase, exponential_decay
from visinfer.models.layers import Net
from visinfer.tables.targets import Target


class Sequential(PaperFamily):
    name: ClassVar[str] = "sequential"

    window: int = Field(10, ge=2, le=200)
    units: int = Field(64, ge=2, le=2048)
    dropout: float = Field(0.3, ge=0, lt=1)
    l2: float = Field(1e-3, ge=0)
    transferred_learning_rate: float = Field(1e-5, ge=0)
    pretraining: Literal["masked", "next-step"] = "masked"
    masked_fraction: float = Field(0.15, gt=0, lt=1)
    pretraining_epochs: int = Field(2000, ge=1, le=1_000_000)
    pretraining_learning_rate: float = Field(1e-3, gt=0)

    @property
    def frames(self) -> int:
        return self.window

    def bilstm(self, net: Net, x: Array, *, sequences: bool) -> Array:
        """Two bidirectional layers with dropout. Both networks use these weights, which is the transfer."""
        ops = ops_of(x)
        for layer in (1, 2):
            forward = net.lstm(f"lstm{layer}.forward", x, self.units, backwards=False, l2=self.l2)
            backward = net.lstm(f"lstm{layer}.backward", x, self.units, backwards=True, l2=self.l2)
            whole = sequences or layer == 1
            ends = [ops.stack(forward, axis=2), ops.stack(backward, axis=2)] if whole else [forward[-1], backward[0]]
            x = net.dropout(ops.concatenate(ends, axis=-1), self.dropout)
        return x

    def language_model(self, net: Net, steps: Array, hidden: Array) -> Array:
        """Predicts every step of standardised encodings, seeing none where `hidden`, (..., steps, 1), is 1."""
        return net.dense("language.output", self.bilstm(net, steps * (1 - hidden), sequences=True), steps.shape[-1])

    def pretraining_loss(self, net: Net, batch: Batch) -> Array:
        ops, steps = ops_of(batch.inputs), net.standardise("embedding", batch.inputs)
        if self.pretraining == "next-step":
            return ops.mean((self.language_model(net, steps[:, :, :-1], 0.0) - steps[:, :, 1:]) ** 2, axis=(2, 3))
        draw = batch.noise.uniform(self.window, 1)
        hidden = ops.cast(draw <= ops.maximum(ops.min(draw, axis=2, keepdims=True), self.masked_fraction), "float32")
        error = ops.mean((self.language_model(net, steps, hidden) - steps) ** 2, axis=3, keepdims=True)
        return ops.sum(error * hidden, axis=(2, 3)) / ops.sum(hidden, axis=(2, 3))

    def outputs(self, net: Net, encodings: Array, targets: Sequence[Target]) -> Array:
        x = self.bilstm(net, net.standardise("embedding", encodings), sequences=False)
        return ops_of(x).stack([self._branch(net, x, target) for target in targets], axis=2)

    def _branch(self, net: Net, x: Array, target: Target) -> Array:
        activation = ops_of(x).tanh if target.name == "spin" else ops_of(x).relu
        for index, units in enumerate((2 * self.units, self.units, self.units // 2), 1):
            x = activation(net.dense(f"head.{target.name}.dense{index}", x, units, l2=self.l2))
        return activation(net.dense(f"head.{target.name}.output", x, 1))

    def phases(self) -> list[Phase]:
        pretraining = Phase(
            "pretraining",
            self.pretraining_loss,
            self.pretraining_epochs,
            self.batch_size,
            exponential_decay(self.pretraining_learning_rate, 0.9),
            window=self.window,
            rates={"lstm": 1, "language.": 1},
            patience=self.patience,
            scaler="embedding",
            encoded=True,
        )
        rates = {"lstm": self.transferred_learning_rate / self.learning_rate, "head.": 1}
        return [self.autoencoder_phase(), pretraining, self.regression_phase(rates)]
