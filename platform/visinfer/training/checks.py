"""Whatever can be known to fail in a job, without training it."""

from typing import Any
from unittest.mock import patch

import numpy as np

from visinfer.errors import VisinferError
from visinfer.models.families import from_config
from visinfer.models.invariants import require_triangles
from visinfer.models.layers import Net
from visinfer.models.regressor import Regressor
from visinfer.tables.chunks import Role, windows_of
from visinfer.training.job import Job


def require_trainable(job: Job) -> None:
    setup, family = job.setup, job.family
    roles, run = job.roles, setup.dataset.frames["run"].to_numpy()
    for phase in family.phases():
        for role in (Role.TRAIN, Role.VALIDATION) if phase.patience else (Role.TRAIN,):
            windows_of(roles, role, run, phase.window)
    coverages = [setup.dataset.recipe.coverage(name) for name in job.coverages]
    if len(setup.protocol.stokes) > 1 and not (family.gain_invariant and all(c.polarised.any() for c in coverages)):
        raise VisinferError("polarisation needs a gain-invariant family, and coverages of polarised observations")
    # The verdict needs closure triangles, whatever the family.
    if setup.simulator.is_like_real_data or isinstance(family, Regressor):
        require_triangles(coverages, setup.simulator)


def require_storable(job: Job) -> None:
    """A user's own network must answer alike from its stored weights, when its code has run afresh."""
    if not (definition := job.family.definition):
        return
    import keras
    from keras.src.backend.common.stateless_scope import get_stateless_scope

    from visinfer.training.problem import Problem

    problem, chunk = Problem.made_up(job)
    with definition.running():
        weights, rng = problem.initial_weights(chunk), np.random.default_rng(0)
        inputs = problem.example(job.family.phases()[-1], chunk, weights).inputs
        # Layers that start at zero would hide the ones before them.
        weights = {name: each + rng.uniform(0, 0.1, each.shape).astype(np.float32) for name, each in weights.items()}
        stored = job.family.stored_definition(inputs)
        again = from_config(job.family.config, stored and stored.model_copy(update={"name": f"{stored.name} again"}))
        read: list[str] = []

        def value(variable: Any, original: Any = keras.Variable.value) -> Any:
            scope = get_stateless_scope()
            if scope is None or scope.get_current_value(variable) is None:
                read.append(variable.path)
            return original.fget(variable)

        first = np.asarray(job.family.outputs(Net(weights), inputs, problem.targets))
        second = np.asarray(again.outputs(Net(weights), inputs, problem.targets))
        with patch.object(keras.Variable, "value", property(value)):
            job.family.outputs(Net(weights), inputs, problem.targets)
    if read or not np.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True):
        cause = (
            f"has weights that would not be stored ({', '.join(dict.fromkeys(read))})"
            if read
            else "answers differently each time"
        )
        remedy = (
            "make each weight through `net`, or write the network as a `build` function"
            if definition.is_family
            else "make each weight, also a random constant, with `self.add_weight` in a layer"
        )
        raise VisinferError(f"{definition} {cause}; {remedy}")
