"""Results go to standard output; progress and remarks go to standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from decimal import Decimal
from textwrap import fill
from typing import Any

import typer

from bot.errors import UsageError
from bot.formats import money
from bot.logs import quiet

Progress = Callable[[int, int], None]  # called with the steps done and the steps in all


def write(text: str, *, error: bool = False) -> None:
    """Print a line. A reader that has left, as `head` does, changes neither the work nor the exit code."""
    try:
        typer.echo(text, err=error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2 if error else 1)  # or Python tries again as it exits


def print_json(result: dict[str, Any]) -> None:
    """Exact amounts become numbers, and dates ISO text."""
    write(json.dumps(result, default=lambda v: float(v) if isinstance(v, Decimal) else v.isoformat()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Columns align right, except those in `left`. Cells are plain text, never markup."""

    from rich import box  # here, since --json and the idle daemon draw nothing
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, title in enumerate(header):
        table.add_column(title, justify="left" if column in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    with console.capture() as drawn:
        console.print(table)
    write("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def say(text: str = "", *, error: bool = False) -> None:
    """Print prose, wrapped to 80 columns."""
    lines = (fill(line, 80, break_long_words=False, break_on_hyphens=False) for line in text.split("\n"))
    write("\n".join(lines), error=error)


def confirm(question: str) -> None:
    """Returns only on a yes. Typer's own takes Ctrl-C, and the lack of any input, for a no."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin and sys.stdin.readline()):
        say(error=True)
        raise UsageError("Nobody answered, so nothing was done. Add --yes to go on without the question.")
    if answer.strip().lower() not in ("y", "yes"):
        raise typer.Abort


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Around all long work. On a terminal, a bar in place of the routine log lines; in a pipe, nothing."""
    with _prints_to_stderr():
        if sys.stderr.isatty():
            yield from _bar(title)
        else:
            yield lambda done, total: None


def _bar(title: str) -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar, quiet():
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """What a plug-in prints, here or in a sweep's workers, goes to standard error."""
    results = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


def show_parts(profits: dict[str, float]) -> None:
    if profits:
        say()
        print_table(["Part", "Profit"], ([part, money(profit)] for part, profit in profits.items()))
