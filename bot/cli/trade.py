"""Commands that trade: rebalance and replay."""

from dataclasses import replace
from datetime import date
from typing import Annotated, Any

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, progress_bar, say
from bot.cli.status import show_run, show_status
from bot.errors import UsageError
from bot.logs import quiet
from bot.reports.status import describe_run, read_history, read_status
from bot.service.upkeep import after_command
from bot.settings import Settings
from bot.simulation.history import run_history
from bot.simulation.preview import preview
from bot.trading.runner import Outcome
from bot.wiring import Bot, live_bot, past_bot

LONGEST_WAIT = 3600.0  # seconds that a command waits for its orders


@with_settings("data", "strategy", "universe")
def rebalance(
    settings: Settings,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and send nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Rebalance even if this period's is done.")] = False,
    now: Annotated[date | None, opt.day_option("--now", "Trade on this past day, on the simulator.")] = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot rebalance --dry-run"""
    settings = settings.replace(dry_run=dry_run or settings.dry_run)
    with (
        progress_bar("Rebalancing") as progress,
        past_bot(settings, now, progress=progress) if now else live_bot(settings, progress) as bot,
    ):
        outcome = (
            preview(bot.trader, force=force)
            if settings.dry_run
            else bot.trader.finish(bot.sleep, force=force, limit=LONGEST_WAIT)
        )
        result = describe_outcome(bot, outcome)
    after_command(settings)
    report_outcome(result, outcome, as_json)


def describe_outcome(bot: Bot, outcome: Outcome) -> dict[str, Any]:
    if outcome.status == "working":
        outcome = replace(outcome, status="partial", detail="Orders are still open. Run it again to go on.")
    result = {"status": outcome.status, "detail": outcome.detail, "as_of": None, "regime": None}
    if not (run := outcome.run):
        return result | {"targets": {}, "orders": []}
    described = describe_run(run, bot.ledger.decision(run.id, scores=False), bot.ledger.orders(run.id))
    return result | described | {"data_notes": list(bot.trader.loader.notes)}


def report_outcome(result: dict[str, Any], outcome: Outcome, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        if outcome.run:
            show_run(result)
        for note in result.get("data_notes", ()):
            say(note)
        say(f"{result['status'].replace('_', ' ').capitalize()}. {result['detail']}".strip())
    raise typer.Exit(int(outcome.needs_attention))


@with_settings("data", "strategy", "universe")
def replay(settings: Settings, start: opt.Start, end: opt.End, as_json: opt.Json = False) -> None:
    """Example: kellybot replay --start 2024-01-02 --end 2024-12-31"""
    result = _replay(settings, start, end)
    print_json(result) if as_json else show_status(result)
    raise typer.Exit(int(result["status"] != "done"))


def _replay(settings: Settings, start: date, end: date) -> dict[str, Any]:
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
