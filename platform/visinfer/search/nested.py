"""Nested cross-validation: the whole search, calibration and verdict, repeated without each outer fold."""

from dataclasses import replace

import numpy as np

from visinfer.analysis.assembly import assemble
from visinfer.cluster.launcher import Launcher
from visinfer.diagnostics.evaluation import Predictions
from visinfer.diagnostics.held_out import HeldOut
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.search.selection import selected_jobs, winners
from visinfer.search.tuning import search
from visinfer.tables.chunks import Role
from visinfer.training.checks import require_storable
from visinfer.training.job import Job, devices_of


def nested_predictions(
    held_out: HeldOut, launcher: Launcher, work: Location, trials: int | None
) -> tuple[Predictions, str]:
    """Each sample of `held_out`, from a model that nothing of its fold has touched; and the devices that trained."""
    model, setup = held_out.model, held_out.setup
    if model.protocol.split != "simulation" or not held_out.own_frames:
        raise VisinferError("--nested needs a model with the simulation split, on the frames that it was searched on")
    whole = model.metadata.searched
    space = whole.space.model_copy(update={"trials": int(min(trials or whole.space.trials, whole.space.size))})
    was_chosen = winners(space, whole.trials)[0] == whole.selection.family
    for family in space.longest():
        require_storable(Job(setup, family, setup.scored_on, whole.seed, work))

    parts, order, trained = [], [], []
    for fold, roles in enumerate(setup.folds.roles):
        outside, folder = setup.simulations[roles == Role.TEST].tolist(), work / str(fold)
        inner = replace(setup, protocol=space.protocol.excluding(outside, setup.dataset.frames), stored_folds=None)
        records = search(inner, space, launcher, folder, whole.seed, title=f"Trials without fold {fold + 1}")
        # A family that won on all the simulations has to win again without these.
        winner = winners(space, records)[0] if was_chosen else whole.selection.family
        selection = whole.selection.model_copy(update={"family": winner})
        own = whole.model_copy(update={"trials": records, "selection": selection})
        jobs = selected_jobs(own, inner, [setup.scored_on], folder)
        launcher.train(jobs)
        trained += jobs
        model = assemble(launcher.feed.fed(inner), [job.pack() for job in jobs])
        chosen = np.flatnonzero(roles[held_out.samples.frames] == Role.TEST)
        samples = held_out.samples.subset(chosen)
        everyone = [np.ones((len(pack), len(chosen)), bool) for pack in model.packs]
        parts.append(
            Predictions.of(HeldOut(model, setup, samples, everyone, held_out.simulations[chosen], own_frames=False))
        )
        order.append(chosen)
    return Predictions.join(parts, np.argsort(np.concatenate(order)), held_out.weights), devices_of(trained)
