"""Many steps of Adam in one compiled call, for all members at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops, tree

from visinfer.arrays.noise import Noise
from visinfer.arrays.ops import Array
from visinfer.models.family import Batch, Phase
from visinfer.models.layers import Net, Weights, is_statistic
from visinfer.training.backend import compile_function, compile_with_layers, gradient, over_members, to_device

# `weights` are trained, and `fixed` are not. Adam's `first` and `second` moments, and its `count` of steps.
State = dict[str, Any]
MakeBatch = Callable[[dict[str, Any], dict[str, Array]], Batch]
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-7


class Loop:
    """`make_batch(data, step)` gathers and corrupts one step's samples on the device."""

    def __init__(self, phase: Phase, make_batch: MakeBatch) -> None:
        self._phase, self._make_batch = phase, make_batch
        self.train, self._update = compile_function(self._train), self._adam
        if phase.one_by_one:  # what is not the network is then compiled by itself
            self.train, self._update = compile_with_layers(self._train), compile_function(self._adam)
            self._make_batch = _compiled(make_batch)
        self.validate = compile_function(self._validate)
        self.keep_better = compile_function(_keep_better)

    def _rate_factor(self, name: str) -> float:
        return next((factor for prefix, factor in self._phase.rates.items() if name.startswith(prefix)), 0)

    def start(self, weights: Weights) -> State:
        trained = {name: weights[name] for name in weights if self._rate_factor(name) and not is_statistic(name)}
        zeros = {name: np.zeros_like(weight) for name, weight in trained.items()}
        fixed = {name: weights[name] for name in weights if name not in trained}
        return to_device({"weights": trained, "fixed": fixed, "first": zeros, "second": zeros, "count": np.float32(0)})

    def _train(self, state: State, data: dict[str, Any], plan: dict[str, Array]) -> tuple[State, Array]:
        """The new state, and the (2, members) sums of loss and of sample weight."""

        def step(number: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
            state, sums = carried
            current = _step_of(plan, number)
            batch = self._make_batch(data, current)
            gradients_of = self._one_by_one if self._phase.one_by_one else self._gradients
            gradients, totals, updates = gradients_of(state["weights"], state["fixed"], batch)
            # A member with no sample of its own in this step keeps its statistics.
            fixed = state["fixed"] | _keep_better(
                totals[1] > 0, updates, {name: state["fixed"][name] for name in updates}
            )
            return self._update(state, gradients, current["rate"]) | {"fixed": fixed}, sums + totals

        return ops.fori_loop(0, plan["steps"], step, (state, ops.zeros((2, plan["weight"].shape[1]))))

    def _gradients(self, weights: Weights, fixed: Weights, batch: Batch) -> tuple[Weights, Array, Weights]:
        """Also the (2, members) totals, and the new statistics."""

        def objective(weights: Weights) -> tuple[Array, tuple[Array, Weights]]:
            net = Net(fixed | weights, noise=batch.noise)
            totals = _totals(self._phase.loss(net, batch), batch)
            return ops.sum(totals[0] / ops.maximum(totals[1], 1) + net.penalty), (totals, net.updates)

        gradients, (totals, updates) = gradient(objective, weights)
        return gradients, totals, updates

    def _one_by_one(self, weights: Weights, fixed: Weights, batch: Batch) -> tuple[Weights, Array, Weights]:
        """The same, from a network that is compiled once and run for each member of a shared batch."""

        def of_member(own: tuple[Weights, Weights, Array, Array]) -> tuple[Weights, Array, Weights]:
            weights, fixed, weight, keys = tree.map_structure(lambda each: each[None], own)
            gradients, totals, updates = self._gradients(
                weights, fixed, batch._replace(weight=weight, noise=Noise(keys))
            )
            first = {name: each[0] for name, each in (gradients | fixed | updates).items()}
            return {name: first[name] for name in weights}, totals[:, 0], {name: first[name] for name in fixed}

        arguments = weights, fixed, batch.weight, batch.noise.keys
        gradients, totals, updates = over_members(of_member, arguments, like=(weights, 0, fixed))
        return gradients, ops.transpose(totals), updates

    def _adam(self, state: State, gradients: Weights, rate: Array) -> State:
        """Keras's AdamW, whose own class cannot run without state on TensorFlow."""
        count = state["count"] + 1
        correction = ops.sqrt(1 - ops.power(_BETA2, count)) / (1 - ops.power(_BETA1, count))
        new: State = {"weights": {}, "first": {}, "second": {}, "count": count}
        for name, weight in state["weights"].items():
            first = _BETA1 * state["first"][name] + (1 - _BETA1) * gradients[name]
            second = _BETA2 * state["second"][name] + (1 - _BETA2) * gradients[name] * gradients[name]
            own_rate = rate * self._rate_factor(name)
            if self._phase.weight_decay and name.endswith(".kernel"):
                weight = weight * (1 - own_rate * self._phase.weight_decay)
            new["weights"][name] = weight - own_rate * correction * first / (ops.sqrt(second) + _EPSILON)
            new["first"][name], new["second"][name] = first, second
        return new

    def _validate(self, weights: Weights, data: dict[str, Any], plan: dict[str, Array]) -> Array:
        def step(number: Array, sums: Array) -> Array:
            batch = self._make_batch(data, _step_of(plan, number))
            return sums + _totals(self._phase.loss(Net(weights), batch), batch)

        return ops.fori_loop(0, plan["steps"], step, ops.zeros((2, plan["weight"].shape[1])))


def _compiled(make_batch: MakeBatch) -> MakeBatch:
    targets: list[Any] = []

    @compile_function
    def arrays(data: dict[str, Any], step: dict[str, Array]) -> tuple[Array, ...]:
        batch = make_batch(data, step)
        targets[:] = batch.targets
        return batch.inputs, batch.labels, batch.weight, batch.noise.keys

    def made(data: dict[str, Any], step: dict[str, Array]) -> Batch:
        inputs, labels, weight, keys = arrays(data, step)
        return Batch(inputs, labels, weight, Noise(keys), targets)

    return made


def _step_of(plan: dict[str, Array], number: Array) -> dict[str, Array]:
    return {name: ops.take(array, number, axis=0) for name, array in plan.items() if name != "steps"}


def _totals(losses: Array, batch: Batch) -> Array:
    return ops.stack([ops.sum(losses * batch.weight, axis=1), ops.sum(batch.weight, axis=1)])


def _keep_better(better: Array, new: Weights, old: Weights) -> Weights:
    """`new` for the members where `better` holds, and `old` for the rest."""
    return {
        name: ops.where(ops.reshape(better, (-1, *[1] * (len(w.shape) - 1))), w, old[name]) for name, w in new.items()
    }
