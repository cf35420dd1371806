"""`demo`: the whole job on the bundled library."""

from collections.abc import Sequence
from dataclasses import dataclass

from visinfer.analysis.inference import Estimate
from visinfer.cluster.session import ray_session
from visinfer.io.storage import storage
from visinfer.library.labels import Labels
from visinfer.runtime.request import MAX_GPUS
from visinfer.stages.attribute import Attribution, attribute
from visinfer.stages.evaluate import Evaluation, evaluate
from visinfer.stages.infer import Inference, infer
from visinfer.stages.mock import mock
from visinfer.stages.observe import observe
from visinfer.stages.sweep import Swept, sweep
from visinfer.stages.tracking import load_model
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
    observations: Sequence[ObservationLike] = (), *, trials: int = 4, seed: int = 0, max_gpus: int = MAX_GPUS
) -> Demo:
    """Without `observations`, plans a 2017 track and observes a simulation that is kept out of training."""
    folder = storage() / "demo"
    truth = None
    files = as_list(observations) if observations else []
    if not files:
        made = mock(
            "bundled", _TRACK, folder / "mock.uvfits", labels={"simulation": _HELD_OUT}, seed=seed, overwrite=True
        )
        files, truth = list(made.files), made.truth
    with ray_session():
        observe("bundled", observations or _TRACK, folder / "data", seed=seed, overwrite=True)
        exclude = [_HELD_OUT] if truth else []
        swept = sweep(
            "default",
            folder / "data",
            _NAME,
            trials=trials,
            exclude=exclude,
            seed=seed,
            promote=True,
            max_gpus=max_gpus,
        )
    model = load_model(f"{_NAME}/{swept.registered[0].version}")
    evaluation = evaluate(model, out=folder / "evaluate")
    attribution = attribute(model, out=folder / "attribute")
    inference = infer(model, files, out=folder / "infer")
    return Demo(inference.observations, truth, swept, evaluation, attribution, inference)
