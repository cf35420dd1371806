"""The `visinfer` command."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from visinfer.cli import data_commands, model_commands, training_commands
from visinfer.cli.faults import explain

app = typer.Typer(
    help="Black hole spin and R_high, straight from Event Horizon Telescope visibilities.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (data_commands, training_commands, model_commands):
    app.add_typer(commands.app)


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that child processes are ended, as after Ctrl-C
    # Much of a short command's time goes to collecting garbage while libraries are imported, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, on a terminal that lacks a sign
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    try:
        app(arguments, prog_name="visinfer")
    except Exception as error:
        if os.environ.get("VISINFER_DEBUG") or not (message := explain(error)):
            raise
        sys.exit(f"Error: {message}")
