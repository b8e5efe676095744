"""Commands that study a strategy on history."""

import typer

from bot.cli import options as opt
from bot.cli.output import print_json, print_table, progress_bar, say
from bot.cli.views import show_parts
from bot.formats import money, percent

app = typer.Typer()


@app.command()
def backtest(
    start: opt.Start,
    end: opt.End,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Run a strategy over history; never touches the ledger.

    \b
    Example: kellybot backtest --start 2023-02-01 --end 2025-01-02
    """
    settings = opt.settings_from(assignments, data=data, strategy=strategy, universe=universe)
    from bot.logs import quiet
    from bot.research.backtest import run_backtest
    from bot.sources import open_source

    with progress_bar("Backtesting") as progress, quiet():
        summary = run_backtest(
            settings, start, end, source=open_source(settings, progress), progress=progress
        ).summary()
    if as_json:
        print_json(summary)
        return
    rows = [
        [name, percent(summary[name]), percent(summary["benchmark"][name])]
        for name in ("total_return", "cagr", "max_drawdown")
    ]
    print_table(["", settings.strategy, "SPY"], rows)
    show_parts(summary["parts"])
    say(
        f"Final equity {money(summary['final_equity'])}. {percent(summary['members_priced'])} of members had prices."
    )
