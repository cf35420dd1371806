"""From trained packs to a model: its calibration, the reference for its verdict, and its score."""

from dataclasses import replace
from typing import Any

import numpy as np

from visinfer.analysis.calibration import Calibration, coverage_curve
from visinfer.analysis.lineage import Search
from visinfer.analysis.metadata import Metadata
from visinfer.analysis.model import ANY, Model
from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS, median
from visinfer.analysis.scores import search_score
from visinfer.analysis.verdict import Reference
from visinfer.arrays.noise import Noise, keys_of
from visinfer.library.frames import cadence_h
from visinfer.models.pack import Pack
from visinfer.runtime.provenance import stamp
from visinfer.simulation.visibilities import Visibilities
from visinfer.tables.samples import Samples, draw_samples, thinned
from visinfer.tables.setup import Setup

_BANK_FRAMES, _NULL_FRAMES = 8000, 2500
# With fewer frames, no p-value could be small enough to withhold anything.
_MIN_NULL_FRAMES = 100
_CALIBRATION_FRAMES = 20_000


def assemble(setup: Setup, packs: list[Pack], search: Search | None = None) -> Model:
    family, dataset = packs[0].family, setup.dataset
    setup = replace(setup, protocol=setup.protocol.model_copy(update={"history": family.frames}))
    chosen = dataset.frames[setup.protocol.selected(dataset.frames)]
    hashes = {str(name): frame_hashes(own["pixels_sha256"]) for name, own in chosen.groupby("simulation")}
    coverages = {name: dataset.recipe.coverage(name) for pack in packs for name in pack.coverages}
    metadata = Metadata(
        dataset=str(dataset.location),
        dataset_fingerprint=dataset.fingerprint,
        frames_fingerprint=dataset.frames_fingerprint,
        library=dataset.description.library,
        limits=dataset.description.limits,
        observed=dataset.description.provenance,
        cadence_h=cadence_h(chosen),
        scored_on=setup.scored_on,
        comparison=setup.fingerprint,
        search=search,
        **stamp(),
    )
    model = Model(
        packs=packs,
        protocol=setup.protocol,
        source=dataset.recipe.source,
        targets=setup.targets,
        coverages=coverages,
        frame_hashes=hashes,
        metadata=metadata,
        folds=setup.folds,
    )
    balanced = setup.prior.balanced(setup.protocol.selected(dataset.frames))

    for key, names in ({ANY: list(coverages)} if family.any_coverage else {name: [name] for name in coverages}).items():
        if setup.protocol.split == "simulation" and (calibration := _calibrate(setup, model, names)):
            model.calibrations[key] = calibration
        if setup.simulator.is_like_real_data and len(hashes) > 1 and len(chosen) >= _MIN_NULL_FRAMES:
            model.references[key] = _reference(setup, names, balanced)

    samples, allowed = setup.held_out(setup.scored_on, family.frames, search=True)
    quantiles = _left_out(setup, model, samples, allowed, LEVELS).bounded()
    truth, weights = setup.labels[samples.frames], setup.prior.weights(samples.frames)
    facts = {
        "scores": search_score(median(quantiles), truth, setup.targets, weights),
        "coverage_curve": coverage_curve(quantiles, truth, weights) if model.calibrations else None,
    }
    return replace(model, metadata=metadata.model_copy(update=facts))


def _left_out(setup: Setup, model: Model, samples: Samples, allowed: np.ndarray, levels: np.ndarray) -> Posterior:
    packs, simulations = model.packs_for(samples.coverage), setup.simulations[samples.frames]
    for pack in packs if setup.protocol.split == "simulation" else ():
        pack.require_unseen(simulations, allowed)
    return model.posterior(samples, [allowed] * len(packs), levels, simulations)


def frame_hashes(digests: Any) -> np.ndarray:
    return np.array([int(digest, 16) for digest in digests], np.uint64)


def _spread(
    setup: Setup, names: list[str], wanted: np.ndarray, limit: int, window: int, seed: int = 0
) -> list[Samples]:
    """The wanted frames, dealt out among the coverages."""
    wanted = thinned(wanted, limit)
    turn = np.cumsum(wanted) % len(names)
    shares = [(name, wanted & (turn == number)) for number, name in enumerate(names)]
    return [setup.draw(name, share, window, seed) for name, share in shares if share.any()]


def _calibrate(setup: Setup, model: Model, names: list[str]) -> Calibration | None:
    scored = setup.scored(search=False)
    sets = _spread(setup, names, scored.max(axis=0), _CALIBRATION_FRAMES, model.family.frames)
    intervals = [_left_out(setup, model, each, scored[:, each.frames], INTERVAL_LEVELS).quantiles for each in sets]
    frames = np.concatenate([each.frames for each in sets])
    truth, weights = setup.labels[frames], setup.prior.weights(frames)
    return Calibration.fit(np.concatenate(intervals), truth, setup.simulations[frames], weights)


def _reference(setup: Setup, names: list[str], selected: np.ndarray) -> Reference:
    frames, simulator = setup.dataset.frames, setup.simulator
    broadest = max(map(setup.dataset.recipe.coverage, names), key=len)
    noiseless = simulator.noiseless
    clean = draw_samples(
        setup.chunks([broadest.name]), frames, thinned(selected, _BANK_FRAMES), broadest, noiseless, seed=1
    )
    values, present = clean.visibilities
    flux = np.exp(simulator.source.flux_log_sigma * Noise(keys_of(np.arange(len(present)))).normal(1, 1))
    clean = replace(clean, visibilities=Visibilities(values * flux, present * simulator.track(broadest)["usable"]))
    # Balancing may leave few frames, which are then corrupted more than once.
    seeds = range(0, 2 * -(-_MIN_NULL_FRAMES // int(selected.sum())), 2)
    corrupted = [each for seed in seeds for each in _spread(setup, names, selected, _NULL_FRAMES, 1, seed)]
    return Reference.build(clean, corrupted, simulator, setup.simulations)
