"""`demo`: the whole job on the bundled library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

from visinfer.analysis.inference import Estimate
from visinfer.cluster.session import ray_session
from visinfer.io.storage import storage
from visinfer.library.labels import Labels
from visinfer.runtime.request import Request, ResourceOptions
from visinfer.stages.attribute import Attribution, attribute
from visinfer.stages.evaluate import Evaluation, evaluate
from visinfer.stages.infer import Inference, infer
from visinfer.stages.load_model import load_model
from visinfer.stages.mock import mock
from visinfer.stages.observe import observe
from visinfer.stages.sweep import Swept, sweep
from visinfer.vlbi.reading import ObservationLike, as_list

_NAME, _TRACK, _HELD_OUT = "demo", "eht-2017", "Sa+0.75"


@dataclass(frozen=True)
class Demo:
    """`truth` holds the mock's labels, and is None for given observations."""

    observations: list[Estimate]
    truth: Labels | None
    sweep: Swept
    evaluation: Evaluation
    attribution: Attribution
    inference: Inference


def demo(
    observations: Sequence[ObservationLike] = (),
    *,
    trials: int = 4,
    seed: int = 0,
    **resources: Unpack[ResourceOptions],
) -> Demo:
    """Observe the bundled library, sweep, evaluate, attribute and infer.

    Args:
        observations: By default a mock, on a planned 2017 track, of a simulation that is kept out of training.
        trials: Of the sweep.
        seed: Of every random choice.
        **resources: Those of `ResourceOptions`: cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes
            and chunk_mb.

    Returns:
        The result of each stage.

    Example:
        >>> visinfer.demo().observations[0].parameters["spin"]
    """
    folder, request = storage() / "demo", Request.of(resources)
    truth = None
    files = as_list(observations) if observations else []
    if not files:
        made = mock(
            "bundled", _TRACK, folder / "mock.uvfits", labels={"simulation": _HELD_OUT}, seed=seed, overwrite=True
        )
        files, truth = list(made.files), made.truth
    with ray_session():
        observe(
            "bundled",
            observations or _TRACK,
            folder / "data",
            seed=seed,
            overwrite=True,
            wait_minutes=request.wait_minutes,
        )
        exclude = [_HELD_OUT] if truth else []
        swept = sweep(
            "default",
            folder / "data",
            _NAME,
            trials=trials,
            exclude=exclude,
            seed=seed,
            promote=True,
            **resources,
        )
    model = load_model(f"{_NAME}/{swept.registered[0].version}")
    evaluation = evaluate(model, out=folder / "evaluate")
    attribution = attribute(model, out=folder / "attribute")
    inference = infer(model, files, out=folder / "infer")
    return Demo(inference.observations, truth, swept, evaluation, attribution, inference)
