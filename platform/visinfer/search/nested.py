"""Nested cross-validation: the whole search, calibration and verdict, repeated without each outer fold."""

from dataclasses import replace

import numpy as np

from visinfer.analysis.assembly import assemble
from visinfer.analysis.evaluation import Predictions
from visinfer.analysis.held_out import HeldOut
from visinfer.cluster.launcher import Launcher
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.models.chunks import Role
from visinfer.search.fitting import devices_of
from visinfer.search.selection import Selection, fed_for_search, winners
from visinfer.search.space import Space
from visinfer.search.tasks import train_all
from visinfer.search.trial import TrialRecord
from visinfer.search.tuning import search
from visinfer.tables.dataset import CHUNK_MB


def nested_predictions(
    held_out: HeldOut, launcher: Launcher, work: Location, trials: int | None
) -> tuple[Predictions, str]:
    """Each sample of `held_out`, from a model that nothing of its fold has touched; and the devices that trained."""
    model, study = held_out.model, held_out.study
    if model.protocol.split != "simulation" or not held_out.own_frames:
        raise VisinferError("--nested needs a model with the simulation split, on the frames that it was searched on")
    about = model.about["search"]
    space, selection = Space.model_validate(about["space"]), Selection(**about["selection"])
    space = space.model_copy(update={"trials": int(min(trials or space.trials, space.size))})
    was_chosen = winners([TrialRecord(**trial) for trial in about["trials"]])[0] == selection.family
    fed = fed_for_search(study, space, CHUNK_MB)

    parts, order, trained = [], [], []
    for fold, roles in enumerate(study.folds.roles):
        outside = study.simulations[roles == Role.TEST].tolist()
        inner = replace(fed, protocol=space.protocol.excluding(outside, study.dataset.frames), stored_folds=None)
        slot = launcher.slot(space.trials)
        records = search(inner, space, slot, work / str(fold), about["seed"], title=f"Trials without fold {fold + 1}")
        # A family that won on all the simulations has to win again without these.
        own = replace(selection, family=winners(records)[0]) if was_chosen else selection
        jobs = own.jobs(records, inner, [study.scored_on], about["seed"], work / str(fold))
        train_all(jobs, launcher)
        trained += jobs
        model = assemble(replace(inner, source=None), [job.pack() for job in jobs], {})
        chosen = np.flatnonzero(roles[held_out.samples.frames] == Role.TEST)
        samples = held_out.samples.subset(chosen)
        everyone = [np.ones((len(pack), len(chosen)), bool) for pack in model.packs]
        parts.append(
            Predictions.of(HeldOut(model, study, samples, everyone, held_out.simulations[chosen], own_frames=False))
        )
        order.append(chosen)
    return Predictions.join(parts, np.argsort(np.concatenate(order)), held_out.weights), devices_of(trained)
