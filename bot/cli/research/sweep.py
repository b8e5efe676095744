"""`kellybot sweep`: a backtest for each combination of settings."""

from typing import Annotated, Any

import typer

from bot import api
from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.formats import count, percent
from bot.research.lineup import COLUMNS
from bot.research.sweep.grid import parse_grid
from bot.research.sweep.sweep import Sweep
from bot.settings import Settings

SHOWN = ("total_return", "sharpe", "max_drawdown", "exposure")
ROWS = 10


@with_settings("data", "strategy", "universe")
def sweep(
    settings: Settings,
    start: opt.Start,
    end: opt.End,
    grid: Annotated[
        list[str],
        typer.Option(metavar="NAME=VALUES", help="A,B,C or FIRST:LAST:STEP; repeat it for each setting."),
    ],
    jobs: Annotated[int | None, typer.Option(min=1, help="Cores to use; all by default.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Use no result kept from an earlier sweep.")] = False,
    as_json: opt.Json = False,
) -> None:
    """An interrupted sweep goes on where it stopped.

    \b
    Example:
      kellybot sweep --start 2023-02-01 --end 2025-01-02 \\
        --grid kelly_fraction=0.1,0.25,0.5 --grid top_n=5:30:5
    """
    with progress_bar("Sweeping") as progress:
        where: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "fresh": fresh}
        found = api.sweep(start, end, parse_grid(grid), settings=settings, progress=progress, **where)
    print_json(found.summary()) if as_json else _show(found)


def _show(found: Sweep) -> None:
    summary, trials = found.summary(), found.trials
    kept = f", {found.reused} of them kept from an earlier sweep" if found.reused else ""
    say(f"{count(len(trials), 'trial')}, {summary['start']} to {summary['end']}{kept}\n")
    shown = [*trials[:ROWS], *trials[ROWS:][-1:]]
    print_table(
        ["Rank", *trials[0]["settings"], *(COLUMNS[key][0] for key in SHOWN)],
        (
            [
                str(rank if rank <= ROWS else len(trials)),
                *map(str, trial["settings"].values()),
                *(COLUMNS[key][1](trial[key]) for key in SHOWN),
            ]
            for rank, trial in enumerate(shown, 1)
        ),
        left=(),
    )
    if len(shown) < len(trials):
        say("--json lists every trial.")
    say()
    for failure in found.failed[:3]:
        varied = ", ".join(f"{name}={value}" for name, value in failure["settings"].items())
        say(f"Failed with {varied}: {failure['error']}")
    if len(found.failed) > 3:
        say(f"{len(found.failed) - 3} more failed.")
    if (deflated := summary["deflated_sharpe"]) is not None:
        say(
            f"Deflated Sharpe ratio: {percent(deflated)}. That is the confidence that the best of "
            f"{count(summary['distinct'], 'distinct result')} truly beats cash, not the market; ask for 95%."
        )
    if (overfit := summary["overfitting_probability"]) is not None:
        say(
            f"Probability of overfitting: {percent(overfit)}. That is how often the best trial in one half "
            "of the history fell below the median in the other. From about 50% up, the ranking is no guide."
        )
    if deflated is None or overfit is None:
        say("Measuring overfitting takes three months in the market, and two trials that differ.")
    say("\n" + "\n".join(found.caveats))
