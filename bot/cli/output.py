"""Results go to standard output; progress and remarks go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

Progress = Callable[[int, int], None]  # called with the steps done and the steps in all


def print_json(result: dict[str, Any]) -> None:
    """Exact amounts become numbers, and dates ISO text."""
    print(json.dumps(result, default=lambda v: float(v) if isinstance(v, Decimal) else v.isoformat()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Columns align right, except those in `left`. Cells are plain text, never markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, title in enumerate(header):
        table.add_column(title, justify="left" if column in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


def say(text: str = "", *, error: bool = False) -> None:
    """Print prose, wrapped to 80 columns."""
    from textwrap import fill

    lines = (fill(line, 80, break_long_words=False, break_on_hyphens=False) for line in text.split("\n"))
    print("\n".join(lines), file=sys.stderr if error else sys.stdout)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """On a terminal, a bar in place of the routine log lines. In a pipe, nothing."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    from bot.logs import quiet

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar, quiet():
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
