"""One compiled training step on made-up data, to show that a device computes what a CPU does."""

from functools import partial
from typing import NamedTuple

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.models.layers import Net
from visinfer.models.mlp import Mlp
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import stack_tracks
from visinfer.tables.chunks import Chunk, Role
from visinfer.tables.targets import Target
from visinfer.training.backend import compile_function, device_of, to_device, to_host
from visinfer.training.loop import Loop
from visinfer.training.plans import Sampler, calls
from visinfer.training.problem import Problem
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.sky import RAD_PER_UAS

_FRAMES, _MEMBERS = 64, 2


class Step(NamedTuple):
    """`compiled` holds the step's features, loss and gradient. `numpy` holds the first two, as inference finds them."""

    device: str
    compiled: dict[str, np.ndarray]
    numpy: dict[str, np.ndarray]


def one_step(coverage: Coverage, simulator: Simulator) -> Step:
    """The same inputs, noise and weights wherever it runs."""
    problem, rng = _problem(coverage, simulator), np.random.default_rng(0)
    chunk, (phase,) = problem.chunks[0](), problem.family.phases()
    # The last layer starts at zero, which would leave the others without a gradient.
    weights = {
        name: weight + rng.normal(0, 0.1, weight.shape).astype(np.float32)
        for name, weight in problem.initial_weights(chunk).items()
    }
    sampler = Sampler.of(chunk, problem.roles == Role.TRAIN, np.ones(_FRAMES), _FRAMES, shared=True)
    plan = sampler.plan([(seed, 0) for seed in problem.seeds]) | {"rate": np.full(1, 1e-3, np.float32)}
    data, step = problem.arrays(chunk), {name: array[0] for name, array in plan.items()}

    batch = problem.batch(phase, data, step)
    losses = phase.loss(Net(weights, noise=batch.noise), batch)

    loop, on_device = Loop(phase, partial(problem.batch, phase)), to_device(data)
    state, sums = loop.train(loop.start(weights), on_device, next(calls(plan, 1)))
    features = compile_function(lambda data, step: problem.batch(phase, data, step).inputs)(on_device, to_device(step))
    # After one step, Adam's first moment is a tenth of the gradient.
    gradient = 10 * np.concatenate([to_host(state["first"][name]).ravel() for name in sorted(weights)])
    return Step(
        device_of(sums),
        {"features": to_host(features), "loss": to_host(sums)[0], "gradient": gradient},
        {"features": batch.inputs, "loss": losses.sum(axis=1)},
    )


def _problem(coverage: Coverage, simulator: Simulator) -> Problem:
    """Pairs of points of unequal flux. They have no null, at which a phase would amplify any rounding."""
    rng, family = np.random.default_rng(0), Mlp(width=64)
    east, north = rng.normal(0, 20 * RAD_PER_UAS, (2, _FRAMES, 1, 1))
    values = 0.4 + 0.1 * np.exp(2j * np.pi * (coverage.u * east + coverage.v * north))
    zeros = np.zeros(_FRAMES, np.int32)
    chunk = Chunk(Complex.of(values), zeros, zeros, np.arange(_FRAMES))
    tracks = stack_tracks([family.track(coverage, simulator, family.anchors([coverage], simulator))])
    labels, roles = rng.uniform(-1, 1, (_FRAMES, 1)).astype(np.float32), np.full((_MEMBERS, _FRAMES), Role.TRAIN)
    targets = [Target(name="spin", lower=-1, upper=1)]
    return Problem(family, simulator, targets, tracks, [lambda: chunk], labels, roles, zeros, range(_MEMBERS))
