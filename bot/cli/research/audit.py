"""`kellybot audit`: can the edge be told from luck?"""

from typing import Annotated

import typer

from bot import api
from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.formats import count, number, percent
from bot.research.audit.audit import Audit, explain_verdict, interval
from bot.settings import Settings


@with_settings("data", "strategy", "universe")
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
    print_table(
        ["", "Return", "Sharpe", "Drawdown", "Edge"],
        (
            [
                *(run.name, percent(run.total_return, signed=True), number(run.sharpe)),
                *(percent(run.max_drawdown), percent(run.edge, signed=True)),
            ]
            for run in found.reruns + found.controls
        ),
    )
    say("\nEdge is the yearly return beyond equal weight at the same exposure and beta.\n")
    test = found.lookahead
    outcome = f"passed on {count(len(test.dates), 'decision')}." if test.passed else "FAILED."
    say(" ".join([f"Look-ahead test: {outcome}", *test.failures, *test.warnings]))
    if found.edge and not found.holds_everything:
        say(f"Picks: {interval(found.edge)}, for the mean of the seeds and days. They share one history.")
        assert found.edge_beyond_spy
        say(f"Allowing for SPY as well: {interval(found.edge_beyond_spy)}.")
    if found.timing:
        say(f"Moving in and out of cash: {interval(found.timing)}.")
    if edges := found.random_edges:
        low, high = (percent(edge, signed=True) for edge in (min(edges), max(edges)))
        say(
            f"Random picks: {found.random_ahead} of {len(edges)} did better; their edges ran {low} to {high}."
        )
    say("\n" + "\n".join(found.caveats))
    say(f"\nVerdict: {explain_verdict(found)}")
