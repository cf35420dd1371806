"""Progress bars and news, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. A log file, which cannot redraw, gets a line for each tenth."""
    console = Console(stderr=True, highlight=False, markup=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal) as bar:
        bar.add_task(description, total=total)
        task = bar.tasks[0]

        def advance(count: int) -> None:
            before = int(task.percentage) // 10
            bar.advance(task.id, count)
            if not console.is_terminal and int(task.percentage) // 10 > before:
                console.print(f"{description}: {task.completed:.0f}/{total} in {task.elapsed or 0:.0f} s")

        yield advance
