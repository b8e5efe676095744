"""Commands that change the account by hand: flatten, adopt, deposit and write-off."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from math import isnan
from typing import Annotated, NamedTuple

import typer

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import confirm, print_json, progress_bar, say
from bot.cli.trade import LONGEST_WAIT, describe_turn, report_outcomes
from bot.decision.sources import open_source
from bot.errors import USER_ERRORS, UsageError
from bot.formats import money, shares
from bot.home import LOCK_WAIT, REPLAY_ACCOUNT, account_kind
from bot.ledger import find_portfolio, open_ledger
from bot.portfolios import Roster
from bot.service.upkeep import after_command
from bot.settings import Settings
from bot.trading import manual
from bot.trading.manual import start_flatten
from bot.wiring.bots import Bot, build_bot, recorded_settings, refuse_alpaca_in_the_past, trading_ledger
from bot.wiring.deciders import no_strategy
from bot.wiring.turns import Turn
from storage.ledger.records import EVERY, FLATTENED, USER, Balance, Pause, Portfolio
from storage.market.calendar import local_day
from storage.market.files.lists import parse_symbols

DOLLARS = re.compile(r"[-+]?\$?(\d{1,12}|\d{1,3}(,\d{3}){1,3})(\.\d{1,2})?")
Now = Annotated[date | None, opt.day_option("--now", "Act on this past day, on the simulator.")]


@with_settings("data")
def flatten(
    roster: Roster,
    yes: opt.Yes = False,
    now: Now = None,
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot flatten --yes"""
    chosen = _choose(roster, portfolio, now)
    _confirm(yes, f"Sell all that {portfolio or 'the bot'} holds, and pause?")
    if chosen.record or not roster.declared:
        with open_ledger(roster.settings) as ledger:  # first: a running rebalance then stops
            ledger.commit(Pause(chosen.record.id if chosen.record else EVERY, FLATTENED))
    say("The bot is paused until `kellybot resume`.", error=True)  # even if the sale now fails
    with progress_bar("Selling"), _open(chosen) as bot:
        start_flatten(bot.trader)
        outcome = bot.trader.finish(bot.sleep, limit=LONGEST_WAIT)
        result = describe_turn(bot.ledger, Turn(outcome, bot))
    report_outcomes({chosen.name: result}, as_json)


@with_settings("data")
def adopt(
    roster: Roster,
    symbols: Annotated[
        list[str] | None, typer.Argument(help="Which to hand over; all if none is named.")
    ] = None,
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """The bot counts adopted shares as capital, and may sell them. During a halt, with no symbol named, it
    takes over only what another copy of the bot traded, and each portfolio gets its own trades.

    Example: kellybot adopt TSLA
    """
    named = parse_symbols(" ".join(symbols), "The symbols") if symbols else []
    at_alpaca = [name for name, settings in roster.portfolios.items() if settings.broker == "alpaca"]
    # Any portfolio in the account can end a halt for all, so that needs no choice.
    stand_in = at_alpaca[0] if at_alpaca and len(roster.portfolios) > 1 and not (portfolio or named) else None
    chosen = _choose(roster, portfolio or stand_in)
    starting_cash = {
        known_as: settings.starting_cash
        for name, settings in roster.portfolios.items()
        for known_as in (name, roster.declared.get(name, ""))
    }

    def ask(found: list[str]) -> None:
        at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        _confirm(not at_a_terminal, f"Let the bot count and sell your {', '.join(found)}?")

    with _open(chosen) as bot:
        is_chosen = not stand_in or len(at_alpaca) == 1
        adopted = manual.adopt(bot.trader, named, ask, starting_cash=starting_cash, is_chosen=is_chosen)
    if chosen.name in at_alpaca:
        _bring_up_to_date(roster, [name for name in at_alpaca if name != chosen.name])
    if as_json:
        print_json({"adopted": adopted[chosen.name]} | ({"portfolios": adopted} if roster.declared else {}))
        return
    for name, gained in adopted.items():
        if gained or name == chosen.name:
            listed = ", ".join(f"{shares(quantity)} {symbol}" for symbol, quantity in gained.items())
            say(f"{f'{name} adopted' if roster.declared else 'Adopted'} {listed or 'no shares'}.")
    say("The ledger agrees with the broker.")


def _bring_up_to_date(roster: Roster, names: list[str]) -> None:
    """Each of these portfolios values what it now holds, and ends its alert of a halt that is over."""
    for name in names:
        # The adoption stands if one of them cannot look now. Its next turn says why.
        with suppress(*USER_ERRORS), _open(_choose(roster, name)) as bot:
            bot.trader.tick().synchronise()


@with_settings("data")
def write_off(
    roster: Roster,
    symbol: Annotated[str, typer.Argument(help="A ticker that the bot holds.")],
    price: Annotated[float, typer.Option(min=0, max=1e7, help="Dollars a share; 0 is a total loss.")] = 0,
    yes: opt.Yes = False,
    portfolio: opt.Portfolio = None,
) -> None:
    """Example: kellybot write-off SIVB --price 0.5"""
    if isnan(price):
        raise UsageError("--price should be a number, such as 0.5.")
    name, chosen = symbol.upper().replace(".", "-"), _choose(roster, portfolio)
    _confirm(yes, f"Settle all of {name} at {money(price)} a share?")
    with _open(chosen) as bot:
        loss = manual.write_off(bot.trader, name, Decimal(str(price)))
        is_kept = name in bot.ledger.balances(str(bot.trader.account)).get(USER, Balance()).shares
    say(f"Wrote off {money(loss)}." if loss >= 0 else f"Settled {name}, {money(-loss)} above its last value.")
    if is_kept:
        say(f"`kellybot adopt {name}` would take the shares back.")


@with_settings("data")
def deposit(
    roster: Roster,
    amount: Annotated[str, typer.Argument(help="Dollars to pay in, or to take out if negative.")],
    portfolio: opt.Portfolio = None,
    as_json: opt.Json = False,
) -> None:
    """It is no return, and is invested at the next rebalance.

    Example: kellybot deposit 5000 --portfolio momentum
    """
    if not DOLLARS.fullmatch(amount) or not (dollars := Decimal(amount.replace("$", "").replace(",", ""))):
        raise UsageError("The amount should be in dollars, such as 5000 or -250.50, and not zero.")
    with _open(_choose(roster, portfolio)) as bot:
        cash = manual.deposit(bot.trader, dollars)
    if as_json:
        print_json({"portfolio": bot.trader.name, "amount": dollars, "cash": cash})
    else:
        say(f"{'Paid in' if dollars > 0 else 'Took out'} {money(abs(dollars))}. Cash is now {money(cash)}.")


class Chosen(NamedTuple):
    """The one portfolio that a command acts on."""

    name: str
    formerly: str
    settings: Settings
    record: Portfolio | None
    day: date | None  # None for the present


def _choose(roster: Roster, name: str | None, day: date | None = None) -> Chosen:
    """The portfolio as `status` shows it: a record made in the past keeps its day and its data."""
    with open_ledger(roster.settings) as ledger:
        if not name and len(roster.portfolios) > 1:
            raise UsageError(
                f"There are several portfolios: {', '.join(roster.portfolios)}. Name one with --portfolio."
            )
        named, name = ledger.named(), name.lower() if name else None
        if name not in roster.portfolios and (name or not roster.declared):
            found = find_portfolio(ledger, name)
            name = found.name if found else None
        name = name or next(iter(roster.portfolios))
        formerly = roster.declared.get(name, "")
        record = named.get(name) or named.get(formerly)
        is_recorded = record and (name not in roster.portfolios or record.retired)
        settings = (
            recorded_settings(roster.settings, ledger, record)
            if record and is_recorded
            else roster.portfolios[name]
        )
        if record and account_kind(record.account) == REPLAY_ACCOUNT and settings.broker == "simulated":
            state, run = ledger.account_state(record.account), ledger.last_run(record.id, "rebalance")
            if state and run:
                day = day or local_day(state.checked_at)
                settings = (
                    settings.replace(data=run.settings["data"]) if settings.data == "yahoo" else settings
                )
    if settings.dry_run:
        raise UsageError("This changes the account, and dry_run is set. Add --set dry_run=false.")
    if day:
        refuse_alpaca_in_the_past(settings)
    return Chosen(name, formerly, settings, record, day)


def _confirm(yes: bool, question: str) -> None:
    if not yes:
        confirm(question)


@contextmanager
def _open(chosen: Chosen) -> Iterator[Bot]:
    settings, day = chosen.settings, chosen.day
    decider = no_strategy(settings, open_source(settings), (day, day) if day else None)
    with trading_ledger(settings, LOCK_WAIT, past=bool(day)) as ledger:
        yield build_bot(settings, decider, ledger, day, chosen.name, chosen.formerly)
    after_command(settings)
