"""Calling a stage from a command."""

import os
import shlex
import sys
from contextlib import redirect_stdout
from typing import Any

import visinfer
from visinfer.runtime.environment import in_ray_job
from visinfer.runtime.interruption import ending_on_signals


def run(stage: str, arguments: dict[str, Any]) -> Any:
    """`arguments` are the command's own, under the stage's names. Only the result reaches standard output."""
    as_json = arguments.pop("as_json")
    with ending_on_signals(_as_typed()), redirect_stdout(sys.stderr):
        result = getattr(visinfer, stage)(**arguments)
    if as_json:
        from visinfer.reports.outputs import to_json

        print(to_json(result))
    else:
        from visinfer.cli import printing

        getattr(printing, stage)(result)
    return result


def _as_typed() -> list[str]:
    """The command that started this process. A batch script names itself in `VISINFER_LAUNCHER`."""
    script, *arguments = sys.argv
    program = ["python", script] if script.endswith(".py") else ["visinfer"]
    if in_ray_job():
        program = ["ray", "job", "submit", "--runtime-env", "jobs/runtime_env.yaml", "--", *program]
    return [*(shlex.split(os.environ.get("VISINFER_LAUNCHER", "")) or program), *arguments]
