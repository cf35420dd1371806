"""The trainings behind the paper's tables and figures, for one library."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from visinfer.io.location import Location
from visinfer.library.labels import agree
from visinfer.models.families import family_class, from_config
from visinfer.paper.published import SANE_SPINS
from visinfer.tables.dataset import Dataset
from visinfer.tables.protocol import Protocol
from visinfer.tables.setup import Setup
from visinfer.training.job import Job

NOISES = ("none", "thermal")
PAPER_WINDOW = 10
_HELD_FRAMES = 20


@dataclass(frozen=True)
class Effort:
    """`changes` replace the defaults of the families that have those hyperparameters."""

    splits: int
    windows: tuple[int, ...]
    draws: int
    changes: dict[str, dict[str, Any]]


_SHORT_AUTOENCODER = {
    "autoencoder_epochs": 6,
    "autoencoder_learning_rate": 2e-3,
    "autoencoder_batch_size": 32,
    "learning_rate": 2e-3,
}
FULL = Effort(5, (2, 5, PAPER_WINDOW, 15, 20), 8, {})
QUICK = Effort(
    1,
    (2, 5, PAPER_WINDOW),
    4,
    {
        "static": _SHORT_AUTOENCODER | {"epochs": 100},
        "sequential": _SHORT_AUTOENCODER | {"epochs": 25, "pretraining_epochs": 5, "transferred_learning_rate": 1e-3},
        "complex-mlp": {"epochs": 60},
    },
)
QUICK_NOTE = (
    "Quick mode: one split in place of five; the autoencoder trains for 6 epochs of batches of 32 (not 3,000 of 64), "
    "the CNN for 100 (not 2,000), the language model for 5 and its fine-tuning for 25 (not 2,000 each), at learning "
    "rates of 1e-3 to 2e-3 (not 1e-4); complex-mlp trains for 60 epochs; windows of 15 and 20 are skipped; and the "
    "default model has 4 draws."
)


class Training(NamedTuple):
    family: str
    split: str
    noise: str
    coverage: str
    window: int = 1


def plan(dataset: Dataset, effort: Effort, work: Location) -> dict[Training, Job]:
    """In the order of training: those that make an autoencoder come first."""
    frames, main = dataset.frames, dataset.coverage_name(None)
    # The paper shows April 6 low band.
    april_6 = [
        each.name for each in dataset.recipe.coverages if each.mjd == 57849 and round(each.frequency_hz / 1e9) == 227
    ]
    main = next(iter(april_6), main)
    coverages = [main, *(each.name for each in dataset.recipe.coverages if each.name != main)]
    has_grid = all(any(agree(spin, each) for each in set(frames["spin"])) for spin in SANE_SPINS)
    only = {"spin": SANE_SPINS} if has_grid else {}
    length = int(frames["series"].value_counts().min())
    held = _HELD_FRAMES if length >= 4 * _HELD_FRAMES else length // 5
    windows = [window for window in effort.windows if window <= held]
    window = min(PAPER_WINDOW, max(windows, default=0))

    runs = [Training("static", "simulation", "thermal", main)]
    runs += [Training("sequential", "time", noise, main, window) for noise in NOISES if window]
    runs += [Training("static", "random", noise, name) for name in coverages for noise in NOISES]
    runs += [Training("sequential", "simulation", "thermal", main, window)] if window else []
    runs += [Training("sequential", "time", "none", main, each) for each in windows]
    runs += [Training("complex-mlp", "random", noise, main) for noise in NOISES]
    runs += [Training("mlp", "simulation", "realistic", name) for name in coverages]

    def job(run: Training) -> Job:
        protocol = Protocol.checked(
            {
                "split": run.split,
                "noise": run.noise,
                "repeats": effort.splits,
                "only": {} if run.family == "mlp" else only,
                "time_split": (length - 2 * held, held, held) if run.split == "time" else None,
                "history": run.window,
            }
        )
        config = {"family": run.family} | effort.changes.get(run.family, {})
        config |= {"window": run.window} if "window" in family_class(run.family).model_fields else {}
        return Job(
            Setup(dataset, protocol, protocol.find_targets(frames), run.coverage),
            from_config(config),
            run.coverage,
            0,
            work,
        )

    return {run: job(run) for run in dict.fromkeys(runs)}
