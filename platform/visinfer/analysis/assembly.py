"""From trained packs to a model: its calibration, the reference for its verdict, and its score."""

from dataclasses import replace
from typing import Any

import numpy as np

from visinfer.analysis.calibration import Calibration, coverage_curve
from visinfer.analysis.metrics import search_score
from visinfer.analysis.model import ANY, Model
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS, median
from visinfer.analysis.samples import Samples, draw_samples, thinned
from visinfer.analysis.study import Study
from visinfer.analysis.verdict import Reference
from visinfer.library.frames import cadence_h
from visinfer.models.noise import Noise, keys_of
from visinfer.models.pack import Pack
from visinfer.models.visibilities import Visibilities
from visinfer.runtime.provenance import stamp

_BANK_FRAMES, _NULL_FRAMES = 8000, 2500
# With fewer frames, no p-value could be small enough to withhold anything.
_MIN_NULL_FRAMES = 100
_CALIBRATION_FRAMES = 20_000


def assemble(study: Study, packs: list[Pack], about: dict[str, Any]) -> Model:
    family, dataset = packs[0].family, study.dataset
    study = replace(study, protocol=study.protocol.model_copy(update={"history": family.frames}))
    chosen = dataset.frames[study.protocol.selected(dataset.frames)]
    hashes = {str(name): frame_hashes(own["pixels_sha256"]) for name, own in chosen.groupby("simulation")}
    coverages = {name: dataset.recipe.coverage(name) for pack in packs for name in pack.coverages}
    model = Model(
        packs, study.protocol, dataset.recipe.source, study.targets, coverages, {}, {}, hashes, {}, study.folds
    )
    balanced = study.prior.balanced(study.protocol.selected(dataset.frames))

    for key, names in ({ANY: list(coverages)} if family.any_coverage else {name: [name] for name in coverages}).items():
        if study.protocol.split == "simulation" and (calibration := _calibrate(study, model, names)):
            model.calibrations[key] = calibration
        if study.protocol.noise == "realistic" and len(hashes) > 1 and len(chosen) >= _MIN_NULL_FRAMES:
            model.references[key] = _reference(study, names, balanced)

    samples, allowed = study.held_out(study.scored_on, family.frames, search=True)
    quantiles = model.bound(_left_out(study, model, samples, allowed, LEVELS))
    truth, weights = study.labels[samples.frames], study.prior.weights(samples.frames)
    facts = {
        "dataset": str(dataset.location),
        "dataset_fingerprint": dataset.fingerprint,
        "frames_fingerprint": dataset.frames_fingerprint,
        "library": dataset.description["library"],
        "limits": dataset.description["limits"],
        "observed": dataset.description["provenance"],
        "cadence_h": cadence_h(chosen),
        "scored_on": study.scored_on,
        "comparison": study.fingerprint,
        "scores": search_score(median(quantiles), truth, study.targets, weights),
        "coverage_curve": coverage_curve(quantiles, truth, weights) if model.calibrations else None,
    }
    return replace(model, about=about | facts | stamp())


def _left_out(study: Study, model: Model, samples: Samples, allowed: np.ndarray, levels: np.ndarray) -> np.ndarray:
    packs, simulations = model.packs_for(samples.coverage), study.simulations[samples.frames]
    for pack in packs if study.protocol.split == "simulation" else ():
        pack.require_unseen(simulations, allowed)
    return model.quantiles(samples, [allowed] * len(packs), levels, simulations)


def frame_hashes(digests: Any) -> np.ndarray:
    return np.array([int(digest, 16) for digest in digests], np.uint64)


def _spread(
    study: Study, names: list[str], wanted: np.ndarray, limit: int, window: int, seed: int = 0
) -> list[Samples]:
    """The wanted frames, dealt out among the coverages."""
    wanted = thinned(wanted, limit)
    turn = np.cumsum(wanted) % len(names)
    shares = [(name, wanted & (turn == number)) for number, name in enumerate(names)]
    return [study.draw(name, share, window, seed) for name, share in shares if share.any()]


def _calibrate(study: Study, model: Model, names: list[str]) -> Calibration | None:
    scored = study.scored(search=False)
    sets = _spread(study, names, scored.max(axis=0), _CALIBRATION_FRAMES, model.family.frames)
    intervals = [_left_out(study, model, each, scored[:, each.frames], INTERVAL_LEVELS) for each in sets]
    frames = np.concatenate([each.frames for each in sets])
    truth, weights = study.labels[frames], study.prior.weights(frames)
    return Calibration.fit(np.concatenate(intervals), truth, study.simulations[frames], weights)


def _reference(study: Study, names: list[str], selected: np.ndarray) -> Reference:
    frames, instrument = study.dataset.frames, study.instrument
    broadest = max(map(study.dataset.recipe.coverage, names), key=len)
    noiseless = replace(instrument, noise="none")
    clean = draw_samples(
        study.chunks([broadest.name]), frames, thinned(selected, _BANK_FRAMES), broadest, noiseless, seed=1
    )
    values, present = clean.visibilities
    flux = np.exp(instrument.source.flux_log_sigma * Noise(keys_of(np.arange(len(present)))).normal(1, 1))
    clean = replace(clean, visibilities=Visibilities(values * flux, present * instrument.track(broadest)["usable"]))
    # Balancing may leave few frames, which are then corrupted more than once.
    seeds = range(0, 2 * -(-_MIN_NULL_FRAMES // int(selected.sum())), 2)
    corrupted = [each for seed in seeds for each in _spread(study, names, selected, _NULL_FRAMES, 1, seed)]
    return Reference.build(clean, corrupted, instrument, study.simulations)
