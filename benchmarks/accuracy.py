"""Time to the accuracy of the paper's static pipeline, on its protocol and the same data.

The paper's recipe on `fit` takes hours on a CPU, so its epochs are timed and multiplied by their number, which assumes
that it does not stop early. The bar is at or above that pipeline's figures in docs/paper.md. Our time includes
compiling, and every shorter attempt.
"""

from dataclasses import replace

from benchmarks.inputs import scratch
from benchmarks.networks import ROWS, fit_epoch_s
from benchmarks.timing import ratio, seconds
from devkit import paper_keras
from devkit.inputs import APRIL_6, build
from visinfer.analysis.assembly import assemble
from visinfer.io.location import Location
from visinfer.models.complex_mlp import ComplexMlp
from visinfer.models.static import Static
from visinfer.paper.published import SANE_SPINS
from visinfer.simulation.source import load_source
from visinfer.tables.protocol import Protocol
from visinfer.tables.recipe import Recipe
from visinfer.tables.setup import Setup
from visinfer.training.fitting import train
from visinfer.training.job import Job
from visinfer.vlbi.reading import read_coverage

PAPER_PIPELINE_R2 = {"spin": 0.995, "r_high": 0.76}


def run() -> None:
    source, paper = load_source(), Static()
    epochs_s = fit_epoch_s(paper_keras.autoencoder(ROWS)[1]), fit_epoch_s(paper_keras.static_cnn())
    paper_s = paper.autoencoder_epochs * epochs_s[0] + paper.epochs * epochs_s[1]
    with scratch() as folder:
        track = replace(read_coverage(APRIL_6 if APRIL_6.exists() else "eht-2017", source), name="track")
        dataset = build("bundled", Recipe(source, [track], [], 1, "I", 0), folder / "data")
        protocol = Protocol(noise="thermal", split="random", only={"spin": SANE_SPINS})
        setup, spent_s = Setup(dataset, protocol, protocol.find_targets(dataset.frames), "track"), 0.0
        for epochs in (15, 30, 60, 120, 240):
            job = Job(setup, ComplexMlp(epochs=epochs), "track", 0, Location.of(folder))
            spent_s += seconds(lambda job=job: train(job))
            scores = assemble(setup, [job.pack()]).metadata.scores
            if all(scores[f"r2_{name}"] >= needed for name, needed in PAPER_PIPELINE_R2.items()):
                return ratio(
                    f"Time to the paper pipeline's validation R², doubling to {epochs} epochs", paper_s, spent_s, 100
                )
    return print("The paper pipeline's accuracy was not reached")
