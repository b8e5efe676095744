"""`kellybot backtest`: a strategy over history."""

from pathlib import Path
from typing import Annotated

import typer

from bot import api
from bot.blend import is_plugin
from bot.cli import options as opt
from bot.cli.output import print_json, print_table, progress_bar, say, show_parts
from bot.decision.allocations import load_allocations, variants
from bot.formats import count, money, percent
from bot.logs import quiet
from bot.research.edge import MIN_SESSIONS
from bot.research.forecasts import judge_forecasts
from bot.research.lineup import Lineup, line_up

SHOWN = ("total_return", "cagr", "sharpe", "max_drawdown", "exposure", "turnover", "costs")


def backtest(
    start: opt.Start,
    end: opt.End,
    report: Annotated[
        Path | None, typer.Option("--report", metavar="FILE", help="Write a tear sheet, as one HTML file.")
    ] = None,
    data: opt.Data = None,
    strategies: Annotated[
        list[str] | None,
        typer.Option("--strategy", help="A name, a blend, or file.py:Class; repeat it to compare several."),
    ] = None,
    universe: opt.Universe = None,
    portfolio: opt.Portfolio = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """\b
    Example:
      kellybot backtest --start 2023-02-01 --end 2025-01-02 --report out.html
    """
    names = list(dict.fromkeys(strategies or []))
    # A plug-in's own settings are accepted only while it is the strategy.
    first = max(names, key=is_plugin, default=None)
    settings = opt.settings_from(assignments, portfolio, data=data, strategy=first, universe=universe)
    report = report and api.report_path(report)

    with progress_bar("Loading"):
        each = variants(settings, [{"strategy": name} for name in names]) if names[1:] else [settings]
        for later in each[1:]:  # a mistake must not wait for the backtests before it
            load_allocations(later)
    results = []
    for variant in each:
        with progress_bar("Backtesting") as progress:
            results.append(api.backtest(start, end, settings=variant, progress=progress))
    lineup = None
    if report:
        with progress_bar("Writing the report"):
            lineup = api.report(report, results)
        say(f"Wrote {report}", error=True)
    if as_json:
        summaries = [result.summary() for result in results]
        print_json(summaries[0] if len(summaries) == 1 else {"backtests": summaries})
    else:
        with progress_bar("Backtesting equal weight"), quiet():
            lineup = lineup or line_up(results, only_cheap=True)
        show_backtests(lineup)


def show_backtests(lineup: Lineup) -> None:
    with progress_bar("Judging"), quiet():
        verdicts = lineup.verdicts
    first = next(iter(lineup.results.values()))
    say(f"{first.start} to {first.end}, from {money(first.settings.starting_cash)}, after costs\n")
    header, *rows = lineup.table(SHOWN)
    print_table(header, rows)
    for name, summary in lineup.summaries.items():
        result = lineup.results[name]
        measured = result.has_benchmark and len(result.returns) >= MIN_SESSIONS
        tracking = f" and a tracking error of {percent(summary['tracking_error'])} to {result.benchmark}"
        say(
            f"\n{name} ended at {money(summary['final_equity'])} after "
            f"{count(len(result.rebalances), 'rebalance')}, with {percent(1 - summary['exposure'])} in "
            f"cash on average{tracking if measured else ''}."
        )
        if verdict := verdicts.get(name):
            say(f"{verdict.label}. {verdict.sentence}")
        for forecasts in judge_forecasts(result).values():
            say(forecasts.sentence)
        show_parts(summary["parts"])
    say()
    for line in lineup.warnings + lineup.notes:
        say(line)
    if len(lineup.controls) < len(lineup.results):
        say("Add --report FILE to see equal weight of a universe this large, and a verdict.")
    say("One backtest is one draw: `kellybot audit` says whether it could be luck.")
