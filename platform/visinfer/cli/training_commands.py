"""Commands that train."""

from typing import Annotated

import typer

from visinfer.cli import options
from visinfer.cli.running import run
from visinfer.runtime.request import CHUNK_MB, MAX_GPUS, WAIT_MINUTES

app = typer.Typer()


@app.command(cls=options.Command)
def demo(
    observations: Annotated[
        list[str] | None, typer.Argument(metavar="[OBSERVATION]...", help="Default: a mock.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1)] = 4,
    seed: options.Seed = 0,
    cpus_per_trial: options.Cpus = None,
    gpus_per_trial: options.Gpus = None,
    accelerator: options.Accelerator = None,
    max_gpus: options.MaxGpus = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    chunk_mb: options.ChunkMb = CHUNK_MB,
    as_json: options.Json = False,
) -> None:
    """Run the whole job on the bundled library."""
    run("demo", locals() | {"observations": observations or ()})


@app.command(cls=options.Command)
def sweep(
    space: Annotated[str, typer.Argument(metavar="SPACE", help="A YAML file, or a built-in space such as 'default'.")],
    data: Annotated[str, typer.Option(metavar="DATASET")],
    name: Annotated[str, typer.Option(help="The name to register the model under.")],
    trials: Annotated[int | None, typer.Option(min=1, help="Default: the space's.")] = None,
    search_coverage: Annotated[
        str | None, typer.Option(help="Part of a coverage's name. Default: the fullest.")
    ] = None,
    noise: Annotated[str | None, typer.Option(help="realistic, thermal or none. Default: the space's.")] = None,
    split: Annotated[str | None, typer.Option(help="simulation, random or time. Default: the space's.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="SIMULATION", help="Keep it out altogether.")] = None,
    seed: options.Seed = 0,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an interrupted sweep.")] = False,
    promote: Annotated[bool, typer.Option("--promote", help="Make the winner champion whatever its score.")] = False,
    cpus_per_trial: options.Cpus = None,
    gpus_per_trial: options.Gpus = None,
    accelerator: options.Accelerator = None,
    max_gpus: options.MaxGpus = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    chunk_mb: options.ChunkMb = CHUNK_MB,
    as_json: options.Json = False,
) -> None:
    """Search, then register the best as NAME@champion."""
    run("sweep", locals())


@app.command(cls=options.Command)
def ensemble(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    configs: Annotated[int, typer.Option(help="The best configurations of its sweep.")] = 3,
    seeds: Annotated[int, typer.Option(help="Seeds for each.")] = 2,
    data: options.OtherData = None,
    workers: Annotated[int | None, typer.Option(help="The most at once. Default: as many as fit.")] = None,
    trust_code: options.TrustCode = False,
    cpus_per_trial: options.Cpus = None,
    gpus_per_trial: options.Gpus = None,
    accelerator: options.Accelerator = None,
    max_gpus: options.MaxGpus = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    chunk_mb: options.ChunkMb = CHUNK_MB,
    as_json: options.Json = False,
) -> None:
    """Train and register an ensemble of the best configs."""
    run("ensemble", locals())


@app.command(cls=options.SeveralCoverages)
def reproduce(
    libraries: Annotated[list[str], typer.Argument(metavar="LIBRARY...")],
    coverage: options.Coverages,
    out: Annotated[str, typer.Option(help="A folder or URI. Running again with it resumes.")] = "reproduction",
    quick: Annotated[bool, typer.Option("--quick", help="Shorten the training, and say how.")] = False,
    pattern: options.Pattern = None,
    cpus_per_trial: options.Cpus = None,
    gpus_per_trial: options.Gpus = None,
    accelerator: options.Accelerator = None,
    max_gpus: options.MaxGpus = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    chunk_mb: options.ChunkMb = CHUNK_MB,
    as_json: options.Json = False,
) -> None:
    """Make the paper's tables and figures."""
    run("reproduce", locals())


@app.command(cls=options.Command)
def doctor(
    max_gpus: Annotated[int, typer.Option(min=0, help="The most GPUs to rent for it.")] = MAX_GPUS,
    wait_minutes: options.Wait = WAIT_MINUTES,
    as_json: options.Json = False,
) -> None:
    """Check that each kind of node can train."""
    if not run("doctor", locals()).healthy:
        raise typer.Exit(1)
