"""Commands that change the account by hand: flatten, adopt and write-off."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from math import isnan
from typing import Annotated

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import confirm, print_json, progress_bar, say
from bot.cli.trade import LONGEST_WAIT, describe_outcome, report_outcome
from bot.errors import UsageError
from bot.formats import money, shares
from bot.home import LOCK_WAIT, REPLAY_ACCOUNT
from bot.ledger import open_ledger
from bot.service.upkeep import after_command
from bot.settings import Settings
from bot.trading import manual
from bot.trading.manual import start_flatten
from bot.wiring import Bot, live_bot, past_bot
from storage.ledger.records import EVERY, FLATTENED, USER, Balance, Pause
from storage.market.calendar import local_day
from storage.market.files.lists import parse_symbols

Now = Annotated[date | None, opt.day_option("--now", "Act on this past day, on the simulator.")]


@with_settings("data")
def flatten(settings: Settings, yes: opt.Yes = False, now: Now = None, as_json: opt.Json = False) -> None:
    """Example: kellybot flatten --yes"""
    _confirm(settings, yes, "Sell all that the bot holds, and pause?")
    with open_ledger(settings) as ledger:
        ledger.commit(Pause(ledger.account() or EVERY, FLATTENED))  # first: a running rebalance then stops
    say("The bot is paused until `kellybot resume`.", error=True)  # even if the sale now fails
    with progress_bar("Selling"), _current_bot(settings, now) as bot:
        start_flatten(bot.trader)
        outcome = bot.trader.finish(bot.sleep, limit=LONGEST_WAIT)
        result = describe_outcome(bot, outcome)
    report_outcome(result, outcome, as_json)


@with_settings("data")
def adopt(
    settings: Settings,
    symbols: Annotated[
        list[str] | None, typer.Argument(help="Which to hand over; all if none is named.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """The bot counts adopted shares as capital, and may sell them. During a halt, with no symbol named, it
    takes over only what another copy of the bot bought.

    Example: kellybot adopt TSLA
    """
    _refuse_dry_run(settings)
    named = parse_symbols(" ".join(symbols), "The symbols") if symbols else []

    def ask(found: list[str]) -> None:
        at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        _confirm(settings, not at_a_terminal, f"Let the bot count and sell your {', '.join(found)}?")

    with _current_bot(settings) as bot:
        adopted = manual.adopt(bot.trader, named, ask)
    if as_json:
        print_json({"adopted": adopted})
    else:
        listed = ", ".join(f"{shares(quantity)} {symbol}" for symbol, quantity in adopted.items())
        say(f"Adopted {listed or 'no shares'}. The ledger agrees with the broker.")


@with_settings("data")
def write_off(
    settings: Settings,
    symbol: Annotated[str, typer.Argument(help="A ticker that the bot holds.")],
    price: Annotated[float, typer.Option(min=0, max=1e7, help="Dollars a share; 0 is a total loss.")] = 0,
    yes: opt.Yes = False,
) -> None:
    """Example: kellybot write-off SIVB --price 0.5"""
    if isnan(price):
        raise UsageError("--price should be a number, such as 0.5.")
    name = symbol.upper().replace(".", "-")
    _confirm(settings, yes, f"Settle all of {name} at {money(price)} a share?")
    with _current_bot(settings) as bot:
        loss = manual.write_off(bot.trader, name, Decimal(str(price)))
        is_kept = name in bot.ledger.balances(str(bot.trader.account)).get(USER, Balance()).shares
    say(f"Wrote off {money(loss)}." if loss >= 0 else f"Settled {name}, {money(-loss)} above its last value.")
    if is_kept:
        say(f"`kellybot adopt {name}` would take the shares back.")


def _refuse_dry_run(settings: Settings) -> None:
    if settings.dry_run:
        raise UsageError("This changes the account, and dry_run is set. Add --set dry_run=false.")


def _confirm(settings: Settings, yes: bool, question: str) -> None:
    _refuse_dry_run(settings)
    if not yes:
        confirm(question)


@contextmanager
def _current_bot(settings: Settings, now: date | None = None) -> Iterator[Bot]:
    """The bot on the account that `status` shows: a record made in the past keeps its day and data."""
    with open_ledger(settings) as ledger:
        state, run = ledger.account_state(REPLAY_ACCOUNT), ledger.last_run(REPLAY_ACCOUNT, "rebalance")
        if state and run and ledger.account() == REPLAY_ACCOUNT and settings.broker == "simulated":
            now = now or local_day(state.checked_at)
            if settings.data == "yahoo":
                settings = settings.replace(data=run.settings["data"])
    with (
        past_bot(settings, now, deciding=False)
        if now
        else live_bot(settings, wait=LOCK_WAIT, deciding=False) as bot
    ):
        yield bot
    after_command(settings)
