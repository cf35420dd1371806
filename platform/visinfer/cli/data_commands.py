"""Commands that read and make data."""

from typing import Annotated

import typer

from visinfer.cli import options
from visinfer.cli.running import run
from visinfer.runtime.request import WAIT_MINUTES

app = typer.Typer()


@app.command(cls=options.Command)
def fetch(
    release: Annotated[str, typer.Argument(help="m87-2017")],
    out: Annotated[str | None, typer.Option(help="Default: VISINFER_HOME/data/RELEASE.")] = None,
    mirror: Annotated[str | None, typer.Option(help="Another address that serves the same files.")] = None,
    as_json: options.Json = False,
) -> None:
    """Download a public EHT release."""
    run("fetch", locals())


@app.command(cls=options.Command)
def inspect(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...")],
    pattern: options.Pattern = None,
    solution: options.Solution = None,
    gallery: Annotated[bool, typer.Option(help="Draw each library's frames.")] = True,
    out: options.ReportFolder = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Describe a library, observation, dataset or model."""
    run("inspect", locals())


@app.command(cls=options.SeveralCoverages)
def observe(
    library: options.Library,
    coverage: options.Coverages,
    out: Annotated[str, typer.Option(metavar="DATASET", help="A folder or URI.")],
    draws: Annotated[int, typer.Option(help="Position angles and sizes for each frame.")] = 8,
    stokes: options.Stokes = "I",
    noise: Annotated[
        str, typer.Option(help="What training applies by default: realistic, thermal or none.")
    ] = "realistic",
    random_tracks: Annotated[int, typer.Option(help="Planned tracks to add, for the any-coverage family.")] = 0,
    seed: options.Seed = 0,
    source: options.SourceFile = None,
    pattern: options.Pattern = None,
    solution: options.Solution = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Leave out unusable files, and record them.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Add new and changed files to the dataset.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the dataset.")] = False,
    wait_minutes: options.Wait = WAIT_MINUTES,
    as_json: options.Json = False,
) -> None:
    """Turn a library into Parquet tables of visibilities."""
    run("observe", locals())


@app.command(cls=options.Command)
def mock(
    library: options.Library,
    coverage: Annotated[
        str, typer.Option(metavar="OBSERVATION", help="An observation, a YAML schedule, or 'eht-2017'.")
    ],
    out: Annotated[str, typer.Option(metavar="FILE.uvfits")],
    spin: float | None = None,
    r_high: float | None = None,
    simulation: str | None = None,
    frame: Annotated[int | None, typer.Option(help="Its place in the series. Default: at random.")] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Write this many consecutive frames, as numbered files.")] = 1,
    noise: Annotated[str, typer.Option(help="realistic, thermal or none.")] = "realistic",
    stokes: options.Stokes = "I",
    seed: options.Seed = 0,
    source: options.SourceFile = None,
    pattern: options.Pattern = None,
    overwrite: Annotated[bool, typer.Option("--overwrite")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a simulated observation of a library frame."""
    arguments = dict(locals())
    labels = {name: arguments.pop(name) for name in ("spin", "r_high", "simulation")}
    run("mock", arguments | {"labels": {name: value for name, value in labels.items() if value is not None}})
