"""Arguments that several commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="NAME, NAME@alias, NAME/version or an MLflow URI.")]
Library = Annotated[str, typer.Argument(metavar="LIBRARY", help="A folder, a manifest, an image file, or 'bundled'.")]
Coverages = Annotated[
    list[str], typer.Option("--coverage", metavar="OBSERVATION...", help="Observations, YAML schedules, or 'eht-2017'.")
]
ReportFolder = Annotated[
    str | None, typer.Option("--out", help="Folder or URI for the report. Default: under VISINFER_HOME/reports.")
]
OtherData = Annotated[str | None, typer.Option("--data", help="A dataset. Default: the one that trained the model.")]
OneCoverage = Annotated[
    str | None, typer.Option("--coverage", help="Part of a coverage's name. Default: the one searched on.")
]
Pattern = Annotated[
    str | None, typer.Option(help="Labels in paths, as 'a{spin}/Rh{r_high}/*.h5', or m87-2020, sgra, koral.")
]
Solution = Annotated[str | None, typer.Option(help="ipole's 'pol' or 'unpol' image. Default: pol where there is one.")]
SourceFile = Annotated[str | None, typer.Option("--source", help="A YAML file that changes M87*'s settings.")]
Stokes = Annotated[str, typer.Option(help="I, IQU or IQUV.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of every random choice.")]
Cpus = Annotated[int | None, typer.Option(help="Default: 1, or more where cores would idle.")]
Gpus = Annotated[
    float | None, typer.Option(help="May be a fraction. Default: 1 where the cluster has or can add GPUs.")
]
Accelerator = Annotated[str | None, typer.Option(help="Ray's name for a GPU type. Default: A100 where there is one.")]
MaxGpus = Annotated[int, typer.Option(min=0, help="The most GPUs to hold at once. 0 trains on CPUs.")]
Wait = Annotated[float, typer.Option(help="Give up when no node has been available for this long.")]
ChunkMb = Annotated[float, typer.Option(help="Larger tables are streamed in chunks of this size.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Let a user's own network run the code that is stored with it.")
]


class Command(TyperCommand):
    """Refuses a repeated option, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} is given {given.count(option)} times, and takes one value.")
        return super().parse_args(ctx, args)


class SeveralCoverages(Command):
    """Lets `--coverage` take every value up to the next option, so that a shell pattern works."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread, taking = [], False
        for previous, word in zip(["", *args], args, strict=False):
            if word.startswith("-"):
                taking = word.partition("=")[0] == "--coverage"
            elif taking and previous != "--coverage":
                spread.append("--coverage")
            spread.append(word)
        return super().parse_args(ctx, spread)
