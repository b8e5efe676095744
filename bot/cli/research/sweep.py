"""`kellybot sweep`: a backtest for each combination of settings."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bot import api
from bot.blend import is_plugin
from bot.cli import options as opt
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.errors import UsageError
from bot.formats import count, percent
from bot.logs import quiet
from bot.research.lineup import COLUMNS, Lineup, line_up
from bot.research.sweep.grid import describe, parse_grid
from bot.research.sweep.ranking import Ranking
from bot.research.sweep.sweep import Sweep
from bot.research.sweep.walk_forward import WalkForward

ROWS = 10


def sweep(
    start: opt.Start,
    end: opt.End,
    grid: Annotated[
        list[str],
        typer.Option(metavar="NAME=VALUES", help="A,B,C or FIRST:LAST:STEP; repeat it for each setting."),
    ],
    rank: Annotated[
        str, typer.Option(metavar="FIGURE", help="What the best has: sharpe, return or tracking_error.")
    ] = "sharpe",
    walk_forward: Annotated[
        str | None,
        typer.Option(metavar="TRAIN:TEST", help="Choose on each window and trade the next, such as 3y:1y."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Write the walk-forward test as HTML.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Cores to use; all by default.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Use no result kept from an earlier sweep.")] = False,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    portfolio: opt.Portfolio = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """An interrupted sweep goes on where it stopped.

    \b
    Example:
      kellybot sweep --start 2023-02-01 --end 2025-01-02 \\
        --grid kelly_fraction=0.1,0.25,0.5 --grid top_n=5:30:5
    """
    axes = parse_grid(grid)
    # A plug-in's own settings are accepted only while one is the strategy.
    strategy = strategy or next(filter(is_plugin, axes.get("strategy", ())), None)
    settings = opt.settings_from(assignments, portfolio, data=data, strategy=strategy, universe=universe)
    if report and not walk_forward:
        raise UsageError("A sweep's report shows a walk-forward test. Add one, such as --walk-forward 3y:1y.")
    report = report and api.report_path(report)
    with progress_bar("Sweeping") as progress:
        how: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "fresh": fresh}
        how |= {"rank": rank, "walk_forward": walk_forward}
        found = api.sweep(start, end, axes, settings=settings, progress=progress, **how)
    forward, lineup = found.walk_forward, None
    if report and forward:
        with progress_bar("Writing the report"):
            lineup = api.report(report, forward)
        say(f"Wrote {report}", error=True)
    if as_json:
        print_json(found.summary())
        return
    _show(found)
    if forward:
        _show_walk_forward(forward, lineup)
    if found.caveats:
        say("\n" + "\n".join(found.caveats))


def _show(found: Sweep) -> None:
    trials, days, keys = found.trials, found.returns.index.date, _columns(found.ranking)
    kept = f", {found.reused} of them kept from an earlier sweep" if found.reused else ""
    say(f"{count(len(trials), 'trial')}, {days[0]} to {days[-1]}{kept}\n")
    shown = [*trials[:ROWS], *trials[ROWS:][-1:]]
    print_table(
        ["Rank", *trials[0]["settings"], *(COLUMNS[key][0] for key in keys)],
        (
            [
                str(rank if rank <= ROWS else len(trials)),
                *map(str, trial["settings"].values()),
                *(COLUMNS[key][1](trial[key]) for key in keys),
            ]
            for rank, trial in enumerate(shown, 1)
        ),
        left=(),
    )
    if len(shown) < len(trials):
        say("--json lists every trial.")
    say()
    for failure in found.failed[:3]:
        say(f"Failed with {describe(failure['settings'])}: {failure['error']}")
    if len(found.failed) > 3:
        say(f"{len(found.failed) - 3} more failed.")
    if (deflated := found.deflated_sharpe) is not None:
        say(
            f"Deflated Sharpe ratio: {percent(deflated)}. That is the confidence that the best of "
            f"{count(found.distinct.shape[1], 'distinct result')} truly beats equal weight of its "
            "universe; ask for 95%."
        )
    if (overfit := found.overfitting_probability) is not None:
        say(
            f"Probability of overfitting: {percent(overfit)}. That is how often the best trial in one half "
            "of the history fell below the median in the other. Pure noise gives 15% to 78%."
        )
    if overfit is None:
        say("Measuring overfitting takes three months in the market, and two trials that differ.")


def _show_walk_forward(forward: WalkForward, lineup: Lineup | None) -> None:
    with progress_bar("Judging"), quiet():
        lineup = lineup or line_up(forward.results, only_cheap=True)
        verdict = lineup.verdicts.get(next(iter(forward.results)))
    say(f"\nWalk-forward, {forward.backtest.start} to {forward.backtest.end}. {forward.description}\n")
    header, *rows = forward.table()
    print_table(header, rows, left=(0, 1, 2))
    say()
    header, *rows = lineup.table([*_columns(forward.ranking), "turnover", "costs"])
    print_table(header, rows)
    if verdict:
        say(f"\nWalk-forward: {verdict.label}. {verdict.sentence}")


def _columns(ranking: Ranking) -> list[str]:
    return ["total_return", "sharpe", "max_drawdown", "tracking_error" if ranking.lowest_wins else "exposure"]
