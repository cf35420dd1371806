"""One phase of training: its scaler, its epochs and its early stopping."""

import math
from functools import partial
from typing import Any

import numpy as np

from visinfer.errors import VisinferError
from visinfer.models.family import Phase
from visinfer.models.layers import Weights
from visinfer.tables.chunks import Chunk, Role, windows_of
from visinfer.training.backend import device_of, to_device, to_host
from visinfer.training.feed import Feed
from visinfer.training.loop import Loop
from visinfer.training.plans import Plan, Sampler, calls
from visinfer.training.problem import Problem

_STEPS_PER_CALL, _STREAMED_STEPS_PER_CALL = 256, 16


class Descent:
    """An epoch depends only on the state before it and on its number, so a run resumes exactly from a `snapshot`."""

    def __init__(self, problem: Problem, feed: Feed, phase: Phase, weights: Weights) -> None:
        self._problem, self._feed, self._phase = problem, feed, phase
        roles = (Role.TRAIN, Role.VALIDATION) if phase.patience else (Role.TRAIN,)
        self._allowed = {role: windows_of(problem.roles, role, problem.run, phase.window) for role in roles}
        self._weights = {role: problem.weights(np.max(allowed, axis=0)) for role, allowed in self._allowed.items()}
        self._samplers: dict[tuple[Role, int], Sampler] = {}
        self._validation: dict[int, list[Plan]] = {}
        self._loop = Loop(phase, partial(problem.batch, phase))
        if phase.encoded:
            feed.encode(weights)
        self._state = self._loop.start(weights | self._fit_scaler() if phase.scaler else weights)
        self._best = self._current() if phase.patience else {}
        self._best_loss = np.full(len(problem.seeds), np.inf)
        self._stale = np.zeros(len(problem.seeds), int)
        self.epoch = 0

    def _fit_scaler(self) -> Weights:
        """Each member's scaler sees its own training frames only."""
        from sklearn.preprocessing import StandardScaler

        scalers = [StandardScaler() for _ in self._problem.seeds]
        weights = self._problem.weights((self._problem.roles == Role.TRAIN).any(axis=0))
        for frames, inputs in self._feed.sample_inputs(encoded=self._phase.encoded):
            for member, scaler in enumerate(scalers):
                chosen = self._problem.roles[member, frames] == Role.TRAIN
                if chosen.any():
                    own = inputs[member % len(inputs), chosen].reshape(-1, inputs.shape[-1])
                    scaler.partial_fit(own, sample_weight=np.repeat(weights[frames[chosen]], len(own) // chosen.sum()))
        return {
            f"{self._phase.scaler}.mean": np.array([scaler.mean_ for scaler in scalers], np.float32),
            f"{self._phase.scaler}.variance": np.array([scaler.scale_**2 for scaler in scalers], np.float32),
        }

    def _current(self) -> Weights:
        return self._state["fixed"] | self._state["weights"]

    def _plan(self, role: Role, number: int, chunk: Chunk, epoch: int) -> Plan:
        if (role, number) not in self._samplers:
            shared = self._problem.family.shares_batches and role == Role.TRAIN
            frames = self._allowed[role], self._weights[role]
            self._samplers[role, number] = Sampler.of(chunk, *frames, self._phase.batch_size, shared=shared)
        return self._samplers[role, number].plan([(seed, role, number, epoch) for seed in self._problem.seeds])

    def _steps_per_epoch(self, role: Role) -> int:
        allowed = self._allowed[role]
        shared = self._problem.family.shares_batches and role == Role.TRAIN
        lanes = allowed.any(axis=0, keepdims=True) if shared else allowed
        return math.ceil((lanes * self._weights[role]).sum(axis=1).max() / self._phase.batch_size - 1e-6)

    def _steps_per_call(self, role: Role) -> int:
        streamed = len(self._feed) > 1 and not self._phase.encoded
        return min(self._steps_per_epoch(role), _STREAMED_STEPS_PER_CALL if streamed else _STEPS_PER_CALL)

    @property
    def finished(self) -> bool:
        patience = self._phase.patience
        return self.epoch >= self._phase.epochs or bool(patience and (self._stale >= patience).all())

    def run_epoch(self) -> dict[str, float]:
        """The mean losses of the members."""
        per_epoch, sums = self._steps_per_epoch(Role.TRAIN), []
        step = self.epoch * per_epoch
        for number in np.random.default_rng(self.epoch).permutation(len(self._feed)).tolist():
            chunk = self._feed.chunk(number, encoded=self._phase.encoded)
            plan = self._plan(Role.TRAIN, number, chunk, self.epoch)
            steps = np.minimum(step + np.arange(len(plan["track"])), (self.epoch + 1) * per_epoch - 1)
            plan["rate"] = self._phase.schedule(steps, per_epoch * self._phase.epochs).astype(np.float32)
            step += len(steps)
            for piece in calls(plan, self._steps_per_call(Role.TRAIN)):
                arguments = self._feed.arguments(number, chunk, self._phase, piece)
                self._state, totals = self._loop.train(self._state, *arguments)
                sums.append(totals)
        self.epoch += 1
        losses = {"train_loss": self._mean(sums)}
        if self._phase.patience:
            losses["validation_loss"] = self._stop_early(self._phase.patience)
        return {name: float(loss.mean()) for name, loss in losses.items()}

    def _mean(self, sums: list[Any]) -> np.ndarray:
        loss, weight = np.sum(to_host(sums), axis=0)
        if not np.isfinite(loss).all():
            raise VisinferError(f"training diverged in epoch {self.epoch}; lower the learning rate")
        return loss / np.maximum(weight, 1)

    def _stop_early(self, patience: int) -> np.ndarray:
        """Each member keeps its best weights, and no longer changes them once its patience has run out."""
        size, sums = self._steps_per_call(Role.VALIDATION), []
        for number in range(len(self._feed)):
            chunk = self._feed.chunk(number, encoded=self._phase.encoded)
            if number not in self._validation:
                self._validation[number] = list(calls(self._plan(Role.VALIDATION, number, chunk, 0), size))
            for piece in self._validation[number]:
                sums.append(
                    self._loop.validate(self._current(), *self._feed.arguments(number, chunk, self._phase, piece))
                )
        loss = self._mean(sums)
        better = (loss < self._best_loss) & (self._stale < patience)
        if better.any():
            self._best = self._loop.keep_better(better, self._current(), self._best)
        self._best_loss, self._stale = np.where(better, loss, self._best_loss), np.where(better, 0, self._stale + 1)
        return loss

    @property
    def device(self) -> str:
        """Where the last step left the weights."""
        return device_of(next(iter(self._state["weights"].values())))

    def weights(self) -> Weights:
        return to_host(self._best or self._current())

    def snapshot(self) -> dict[str, Any]:
        state = {"state": to_host(self._state), "best": to_host(self._best)}
        return state | {"best_loss": self._best_loss, "stale": self._stale, "epoch": self.epoch}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._state, self._best = to_device(snapshot["state"]), to_device(snapshot["best"])
        self._best_loss, self._stale, self.epoch = snapshot["best_loss"], snapshot["stale"], snapshot["epoch"]
