"""Commands that use a registered model."""

import signal
from typing import Annotated

import typer

import visinfer
from visinfer.cli import options
from visinfer.cli.running import run
from visinfer.runtime.request import CHUNK_MB, MAX_GPUS, WAIT_MINUTES

app = typer.Typer()


@app.command(cls=options.Command)
def evaluate(
    model: options.Model,
    data: options.OtherData = None,
    coverage: options.OneCoverage = None,
    nested: Annotated[bool, typer.Option("--nested", help="Repeat the search inside each outer fold.")] = False,
    trials: Annotated[int | None, typer.Option(help="For each nested search. Default: the sweep's.")] = None,
    station_phases: Annotated[bool, typer.Option("--station-phases", help="Add random station phases.")] = False,
    baselines: Annotated[bool, typer.Option(help="Also score a constant, ridge regression and a forest.")] = True,
    out: options.ReportFolder = None,
    trust_code: options.TrustCode = False,
    cpus_per_trial: options.Cpus = None,
    gpus_per_trial: options.Gpus = None,
    accelerator: options.Accelerator = None,
    max_gpus: options.MaxGpus = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    chunk_mb: options.ChunkMb = CHUNK_MB,
    as_json: options.Json = False,
) -> None:
    """Score a model on frames that it has not seen."""
    run("evaluate", locals())


@app.command(cls=options.Command)
def infer(
    model: options.Model,
    observations: Annotated[list[str], typer.Argument(metavar="OBSERVATION...")],
    report: Annotated[bool, typer.Option(help="Write the HTML report and its figures, and log them.")] = True,
    out: options.ReportFolder = None,
    allow_uncalibrated: Annotated[
        bool,
        typer.Option(
            "--allow-uncalibrated", help="Use a model that was trained without station phases, as the paper does."
        ),
    ] = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Estimate parameters from observations."""
    run("infer", locals())


@app.command(cls=options.Command)
def attribute(
    model: options.Model,
    data: options.OtherData = None,
    coverage: options.OneCoverage = None,
    by: Annotated[str, typer.Option(help="baseline or station.")] = "baseline",
    method: Annotated[str, typer.Option(help="mask a group, keep only it, or retrain without it.")] = "mask",
    equalise_snr: Annotated[
        bool, typer.Option("--equalise-snr", help="Give every row the same signal-to-noise.")
    ] = False,
    out: options.ReportFolder = None,
    trust_code: options.TrustCode = False,
    cpus_per_trial: options.Cpus = None,
    gpus_per_trial: options.Gpus = None,
    accelerator: options.Accelerator = None,
    max_gpus: options.MaxGpus = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    chunk_mb: options.ChunkMb = CHUNK_MB,
    as_json: options.Json = False,
) -> None:
    """Find the baselines that a model relies on."""
    run("attribute", locals())


@app.command(cls=options.Command)
def ui(port: int = 5000) -> None:
    """Serve the MLflow UI on this machine."""
    with visinfer.ui(port) as address:
        print(f"The MLflow UI is at {address}. Press Ctrl-C to stop.", flush=True)
        signal.pause()
