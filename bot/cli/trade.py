"""Commands that trade: rebalance and replay."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli import options as opt
from bot.cli.output import print_json, progress_bar, say
from bot.cli.views import show_run, show_status
from bot.errors import UsageError

if TYPE_CHECKING:
    from bot.settings import Settings
    from bot.trading.outcome import Outcome
    from bot.wiring import Bot

app = typer.Typer()


@app.command()
def rebalance(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and send nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Rebalance even if this period's is done.")] = False,
    now: Annotated[
        date | None, opt.day_option("--now", "Trade on this past day, on the simulated broker.")
    ] = None,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Do the rebalance that is due; safe to repeat.

    \b
    Example: kellybot rebalance --dry-run
    """
    settings = opt.settings_from(
        assignments, data=data, strategy=strategy, universe=universe, dry_run=dry_run or None
    )
    from bot.service.upkeep import after_command
    from bot.wiring import live_bot, past_bot

    with (
        progress_bar("Rebalancing") as progress,
        past_bot(settings, now, progress=progress) if now else live_bot(settings, progress) as bot,
    ):
        outcome = (
            bot.trader.preview(force=force) if settings.dry_run else bot.trader.finish(bot.sleep, force=force)
        )
        result = describe_outcome(bot, outcome)
    after_command(settings)
    report_outcome(result, outcome, as_json)


def describe_outcome(bot: "Bot", outcome: "Outcome") -> dict[str, Any]:
    from bot.status import describe_run

    result = {"status": outcome.status, "detail": outcome.detail, "as_of": None, "regime": None}
    if not (run := outcome.run):
        return result | {"targets": {}, "orders": []}
    described = describe_run(run, bot.ledger.decision(run.id, scores=False), bot.ledger.orders(run.id))
    return result | described | {"data_notes": list(bot.trader.decider.feed.notes)}


def report_outcome(result: dict[str, Any], outcome: "Outcome", as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        if outcome.run:
            show_run(result)
        for note in result.get("data_notes", ()):
            say(note)
        say(f"{outcome.status.replace('_', ' ').capitalize()}. {outcome.detail}".strip())
    raise typer.Exit(int(outcome.needs_attention))


@app.command()
def replay(
    start: opt.Start,
    end: opt.End,
    data: opt.Data = None,
    strategy: opt.Strategy = None,
    universe: opt.Universe = None,
    assignments: opt.Set = None,
    as_json: opt.Json = False,
) -> None:
    """Run the daemon's jobs over history, into the ledger.

    \b
    Example: kellybot replay --start 2024-01-02 --end 2024-12-31
    """
    settings = opt.settings_from(assignments, data=data, strategy=strategy, universe=universe)
    result = _replay(settings, start, end)
    print_json(result) if as_json else show_status(result)
    raise typer.Exit(int(result["status"] != "done"))


def _replay(settings: "Settings", start: date, end: date) -> dict[str, Any]:
    from bot.logs import quiet
    from bot.research.history import run_history
    from bot.status import read_history, read_status
    from bot.wiring import past_bot

    if settings.dry_run:
        raise UsageError("A replay writes to the ledger, so it cannot be a dry run. Use `kellybot backtest`.")
    with progress_bar("Replaying") as progress, past_bot(settings, start, end, progress) as bot, quiet():
        assert bot.clock
        outcomes = run_history(bot.trader, bot.clock, start, end, daily=True, progress=progress)
        last, status = next(reversed(outcomes.values()), None), read_status(bot.ledger)
        return status | {
            "status": last.status if last and last.needs_attention else "done",
            "final_equity": status.get("equity"),
            "rebalances": read_history(bot.ledger),
        }
