"""`kellybot audit`: can the edge be told from luck?"""

from typing import Annotated

import typer

from bot import api
from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.formats import count, number, percent
from bot.research.audit.audit import Audit
from bot.research.metrics import SHORTEST_YEAR
from bot.research.verdict import interval
from bot.settings import Settings


@with_settings("data", "strategy", "universe", "portfolio")
def audit(
    settings: Settings,
    start: opt.Start,
    end: opt.End,
    seeds: Annotated[int, typer.Option(min=0, max=100, help="Other seeds, if the strategy has one.")] = 3,
    days: Annotated[int, typer.Option(min=0, max=19, help="Other rebalance days.")] = 4,
    draws: Annotated[int, typer.Option(min=0, max=1000, help="Portfolios of random picks.")] = 40,
    as_json: opt.Json = False,
) -> None:
    """Exits with 1 if the strategy fails the look-ahead test.

    Example: kellybot audit --start 2023-02-01 --end 2025-01-02
    """
    with progress_bar("Auditing") as progress:
        found = api.audit(
            start, end, seeds=seeds, days=days, draws=draws, settings=settings, progress=progress
        )
    print_json(found.summary()) if as_json else _show(found)
    raise typer.Exit(int(not found.lookahead.passed))


def _show(found: Audit) -> None:
    say(f"Audit of {found.strategy}, {found.start} to {found.end}\n")
    _show_reruns(found)
    if len(found.days) > 1:
        low, *_, high = sorted(run.total_return or 0.0 for run in found.days)
        say(
            f"Return: a median of {percent(found.median_return, signed=True)} over {len(found.days)} "
            f"rebalance days, from {percent(low, signed=True)} to {percent(high, signed=True)}."
        )
    test = found.lookahead
    outcome = f"passed on {count(len(test.dates), 'decision')}." if test.passed else "FAILED."
    say(" ".join([f"Look-ahead test: {outcome}", *test.failures, *test.warnings]))
    if found.sessions >= SHORTEST_YEAR:
        _show_edges(found)
    if found.tracking and (errors := found.random_tracking_errors):
        say(
            f"Random picks: {found.random_ahead} of {len(errors)} tracked more closely; their tracking "
            f"errors ran {percent(min(errors))} to {percent(max(errors))}."
        )
    if found.caveats:
        say("\n" + "\n".join(found.caveats))
    say(f"\nVerdict: {found.judged.label}. {found.judged.sentence}")


def _show_reruns(found: Audit) -> None:
    """The last column is the strategy's aim, if there is enough history to measure it."""
    runs = found.reruns + found.controls
    columns = {
        "": [run.name for run in runs],
        "Return": [percent(run.total_return, signed=True) for run in runs],
        "Sharpe": [number(run.sharpe) for run in runs],
        "Drawdown": [percent(run.max_drawdown) for run in runs],
    }
    if found.tracking:
        columns["Tracking error"] = [percent(run.tracking_error) for run in runs]
    elif found.sessions >= SHORTEST_YEAR and found.aim != "none":
        columns["Edge"] = [percent(run.edge, signed=True) for run in runs]
    print_table(list(columns), zip(*columns.values(), strict=True))
    say()
    if "Edge" in columns:
        control = "staying invested" if found.aim == "timing" else "equal weight at the same exposure"
        say(f"Edge is the yearly return beyond {control}, allowing for beta.\n")


def _show_edges(found: Audit) -> None:
    if found.aim not in ("picks", "timing"):
        return
    if found.edge:
        say(f"{found.aim.title()}: {interval(found.edge)}, for the mean of the seeds and days.")
    if found.edge_beyond_spy and found.controls[-1].name == found.benchmark:
        say(f"Allowing for {found.benchmark} as well: {interval(found.edge_beyond_spy)}.")
    if found.timing and found.aim == "picks":
        say(f"Moving in and out of cash: {interval(found.timing)}.")
    if edges := found.random_edges:
        low, high = (percent(edge, signed=True) for edge in (min(edges), max(edges)))
        say(
            f"Random picks: {found.random_ahead} of {len(edges)} did better; their edges ran {low} to {high}."
        )
