"""Commands that trade: rebalance and replay."""

from dataclasses import replace
from datetime import date
from typing import Annotated, Any

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, progress_bar, say
from bot.cli.status import show_portfolios, show_run, show_status
from bot.errors import UsageError
from bot.ledger import open_ledger
from bot.logs import quiet
from bot.portfolios import Roster
from bot.reports.status import describe_run, read_history, read_status
from bot.service.upkeep import after_command
from bot.simulation.preview import preview
from bot.trading.runner import Outcome
from bot.wiring.bots import Bot
from bot.wiring.judging import judge_portfolios
from bot.wiring.turns import Turn, deciders_of, replay_turns, take_turns
from storage.ledger.database import Ledger

LONGEST_WAIT = 3600.0  # seconds that a command waits for its orders


@with_settings("data", "strategy", "universe")
def rebalance(
    roster: Roster,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and send nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Rebalance even if this period's is done.")] = False,
    now: Annotated[date | None, opt.day_option("--now", "Trade on this past day, on the simulator.")] = None,
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot rebalance --dry-run"""
    roster = (roster.changed(dry_run=True) if dry_run else roster).chosen(portfolio)

    def work(bot: Bot) -> Outcome:
        if bot.trader.settings.dry_run:
            return preview(bot.trader, force=force)
        return bot.trader.finish(bot.sleep, force=force, limit=LONGEST_WAIT)

    with progress_bar("Rebalancing") as progress:
        turns = take_turns(roster, work, progress, dates=(now, now) if now else None)
    after_command(roster.settings)
    with progress_bar("Judging"), open_ledger(roster.settings) as ledger:
        judge_portfolios(roster, deciders_of(turns), expect=_asks_for_expectation(roster))
        results = {name: describe_turn(ledger, turn) for name, turn in turns.items()}
    report_outcomes(results, as_json, by_name=bool(roster.declared and not portfolio))


def _asks_for_expectation(roster: Roster) -> bool:
    """Its backtest may take minutes, which a one-off command spends only if the user has set its length."""
    return "expectation_years" in roster.settings.model_fields_set


def describe_turn(ledger: Ledger, turn: Turn) -> dict[str, Any]:
    outcome = turn.outcome
    if outcome.status == "working":
        outcome = replace(outcome, status="partial", detail="Orders are still open. Run it again to go on.")
    result = {"status": outcome.status, "detail": outcome.detail, "as_of": None, "regime": None}
    if not ((run := outcome.run) and turn.bot):
        return result | {"targets": {}, "orders": []}
    described = describe_run(run, ledger.decision(run.id, scores=False), ledger.orders(run.id))
    return result | described | {"data_notes": list(turn.bot.trader.loader.notes)}


def report_outcomes(results: dict[str, dict[str, Any]], as_json: bool, *, by_name: bool = False) -> None:
    if as_json:
        print_json({"portfolios": results} if by_name else next(iter(results.values())))
    for name, result in () if as_json else results.items():
        if by_name:
            say(f"\n[{name}]")
        if "id" in result:
            show_run(result)
        for note in result.get("data_notes", ()):
            say(note)
        say(f"{result['status'].replace('_', ' ').capitalize()}. {result['detail']}".strip())
    _exit(results)


def _exit(results: dict[str, dict[str, Any]]) -> None:
    failed = {name: result["detail"] for name, result in results.items() if result["status"] == "failed"}
    for name, detail in failed.items():
        say(f"Error in {name}: {detail}", error=True)
    raise typer.Exit(
        2 if failed else int(any(Outcome(r["status"]).needs_attention for r in results.values()))
    )


@with_settings("data", "strategy", "universe")
def replay(
    roster: Roster, start: opt.Start, end: opt.End, portfolio: opt.Portfolio = None, as_json: opt.Json = False
) -> None:
    """Example: kellybot replay --start 2024-01-02 --end 2024-12-31"""
    roster = roster.chosen(portfolio)
    if any(settings.dry_run for settings in roster.portfolios.values()):
        raise UsageError("A replay writes to the ledger, so it cannot be a dry run. Use `kellybot backtest`.")
    with progress_bar("Replaying") as progress, quiet():
        turns = replay_turns(roster, start, end, progress)
    with progress_bar("Judging"), open_ledger(roster.settings) as ledger, quiet():
        judge_portfolios(
            roster, deciders_of(turns), expect=bool(roster.declared) or _asks_for_expectation(roster)
        )
        results = {name: _describe_replay(ledger, turn) for name, turn in turns.items()}
    by_name, traded = roster.declared and not portfolio, {n: r for n, r in results.items() if "holdings" in r}
    if as_json:
        print_json({"portfolios": results} if by_name else next(iter(results.values())))
    elif traded:
        show_portfolios(traded) if by_name else show_status(*traded.values())
        say("\nTo see it in a browser: kellybot dashboard")
    _exit(results)


def _describe_replay(ledger: Ledger, turn: Turn) -> dict[str, Any]:
    result = {"status": turn.outcome.status, "detail": turn.outcome.detail}
    if not (turn.bot and (key := turn.bot.trader.portfolio) and ledger.portfolio(key)):
        return result
    status = read_status(ledger, key)
    return status | result | {"final_equity": status.get("equity"), "rebalances": read_history(ledger, key)}
