"""Gives each portfolio its turn at some work. One that fails stops no other."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from bot.alerts import Alerts
from bot.decision.decider import Decider
from bot.decision.sources import open_source
from bot.errors import USER_ERRORS, UsageError, describe
from bot.home import REPLAY_ACCOUNT, account_kind
from bot.logs import redact
from bot.portfolios import Roster
from bot.settings import Settings
from bot.simulation.clock import trading_time
from bot.simulation.history import run_history
from bot.trading.life import retirement
from bot.trading.runner import Outcome
from bot.trading.trader import NoStrategy
from bot.wiring.bots import Bot, build_bot, recorded_settings, refuse_alpaca_in_the_past, trading_ledger
from bot.wiring.deciders import Dates, no_strategy, only_decider, shared_deciders
from bot.wiring.watchdog import Watchdog
from broker.base import BrokerFault, BrokerUnavailable
from storage.errors import LedgerError
from storage.ledger.database import Ledger
from storage.ledger.records import LIVE_ORDERS, MAIN, Portfolio
from storage.market.calendar import local_day, utc_now
from storage.market.market import Progress

log = logging.getLogger(__name__)

Work = Callable[[Bot], Outcome]


class Turn(NamedTuple):
    outcome: Outcome
    bot: Bot | None  # None if it could not be built


def take_turns(
    roster: Roster, work: Work, progress: Progress | None = None, *, dates: Dates = None, wait: float = 0.2
) -> dict[str, Turn]:
    """Runs `work` for each portfolio under the trading lock, in the past if there are `dates`.

    A declared portfolio's error becomes its outcome and its alert. That of a home's only one is raised.
    """
    turns, home = {}, roster.settings
    for settings in roster.portfolios.values() if dates else ():
        refuse_alpaca_in_the_past(settings)
    groups = Watchdog(home).groups(roster.portfolios) if roster.declared else [[MAIN]]
    for names in groups:
        portfolios = {name: roster.portfolios[name] for name in names}
        deciders = (
            shared_deciders(portfolios, progress, dates)
            if roster.declared
            else {MAIN: only_decider(home, progress, dates)}
        )
        with trading_ledger(home, wait, past=bool(dates)) as ledger:
            refuse_lost_file(roster, ledger, dates)
            if names is groups[0] and not home.dry_run:
                _retire_undeclared(roster, ledger, dates)
                for portfolio in _retired_with_work(ledger, dates) if roster.is_whole else ():
                    with suppress(*USER_ERRORS):  # its data or its keys may have gone with it
                        settings = recorded_settings(home, ledger, portfolio)
                        deciders[portfolio.name] = no_strategy(settings, open_source(settings), dates)
                        portfolios[portfolio.name] = settings
            for name in in_order(portfolios, ledger):
                turns[name] = _take_turn(roster, name, portfolios[name], deciders[name], ledger, dates, work)
    return {name: turns[name] for name in roster.portfolios}


def replay_turns(
    roster: Roster, start: date, end: date, progress: Progress | None = None, *, daily: bool = True
) -> dict[str, Turn]:
    """Each portfolio through the sessions from `start` to `end`. It is "done" unless it ends in trouble."""

    def work(bot: Bot) -> Outcome:
        assert bot.clock
        outcomes = run_history(bot.trader, bot.clock, start, end, daily=daily, progress=progress)
        last = next(reversed(outcomes.values()), None)
        return last if last and last.needs_attention else Outcome("done")

    return take_turns(roster, work, progress, dates=(start, end))


def deciders_of(turns: dict[str, Turn]) -> dict[str, Decider | NoStrategy]:
    return {name: turn.bot.trader.decider for name, turn in turns.items() if turn.bot}


def _take_turn(
    roster: Roster,
    name: str,
    settings: Settings,
    decider: Decider | NoStrategy | Exception,
    ledger: Ledger,
    dates: Dates,
    work: Work,
) -> Turn:
    bot, is_alone = None, not roster.declared and name == MAIN
    try:
        if isinstance(decider, Exception):
            raise decider
        bot = build_bot(settings, decider, ledger, dates and dates[0], name, roster.declared.get(name, ""))
        if not (is_alone or dates):
            bot.trader.watch = partial(Watchdog(settings).watch, name, "decide")
        if name in roster.declared and not dates:
            bot.trader.is_wanted = partial(roster.still_declares, name)
        outcome = work(bot)
        if not is_alone and isinstance(decider, NoStrategy) and decider.error:
            raise decider.error
    except Exception as error:
        if is_alone or isinstance(error, LedgerError):
            raise
        if not isinstance(error, USER_ERRORS):
            log.exception("A portfolio crashed", extra={"portfolio": name})
        detail = describe(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
        outcome = Outcome("failed", redact(detail))
    if not settings.dry_run:
        with suppress(BrokerUnavailable, BrokerFault):
            _note_result(name, outcome, bot, ledger)
    return Turn(outcome, bot)


def _note_result(name: str, outcome: Outcome, bot: Bot | None, ledger: Ledger) -> None:
    """Raise or resolve its alert, and say what it will do next."""
    portfolio = (
        ledger.portfolio(bot.trader.portfolio) if bot and bot.trader.portfolio else ledger.named().get(name)
    )
    alerts = Alerts(ledger, bot.trader.now if bot else utc_now(), portfolio.id if portfolio else None)
    if outcome.status == "failed":
        text = f"{outcome.detail} The other portfolios go on, and this one is tried again."
        ledger.commit(*alerts.open(f"failed:{name}", f"{name} cannot trade", text))
    if not (bot and bot.trader.portfolio and portfolio and isinstance(bot.trader.decider, Decider)):
        return
    trader, decider, coming = bot.trader, bot.trader.decider, bot.trader.next_rebalance()
    outlook = replace(
        portfolio,
        strategy=decider.journalled()["strategy"],
        cadence=decider.cadence,
        benchmark=trader.settings.benchmark,
        next_rebalance=coming,
    )
    # A strategy that failed to decide has not shown that it works until it decides again.
    is_well = outcome.status != "failed" and (outcome.run or not trader.is_due(local_day(trader.now)))
    recovery = alerts.resolve(f"failed:{name}", f"{name} is working again") if is_well else []
    ledger.commit(*([outlook] if outlook != portfolio else []), *recovery)


def in_order(portfolios: dict[str, Settings], ledger: Ledger) -> list[str]:
    """The simulator never waits, so it goes first. In a shared account, open orders keep their turn."""
    named = ledger.named()
    live = (o for a in {p.account for p in named.values()} for o in ledger.unsettled_orders(a))
    busy = {order.portfolio for order in live if order.status in LIVE_ORDERS}
    return sorted(
        portfolios, key=lambda n: (portfolios[n].broker == "alpaca", not (n in named and named[n].id in busy))
    )


def _in_this_time(portfolio: Portfolio, dates: Dates) -> bool:
    return (account_kind(portfolio.account) == REPLAY_ACCOUNT) == bool(dates)


def refuse_lost_file(roster: Roster, ledger: Ledger, dates: Dates = None) -> None:
    """A command in the wrong folder must not retire every portfolio, and start the default in their place."""
    if "portfolios" in roster.settings.model_fields_set:
        return
    for portfolio in ledger.named().values():
        last = ledger.last_run(portfolio.id, "rebalance")
        was_declared = portfolio.name != MAIN or (last and last.settings.get("portfolios"))
        if last and was_declared and not portfolio.retired and _in_this_time(portfolio, dates):
            raise UsageError(
                f"{roster.settings.home} runs portfolios from a file, and there is no portfolios.toml here. "
                "Name it in KELLYBOT_PORTFOLIOS, or set that to none to retire them and run main alone."
            )


def _retire_undeclared(roster: Roster, ledger: Ledger, dates: Dates) -> None:
    declared = {*roster.declared, *roster.declared.values()} or {MAIN}
    now = trading_time(dates[0], roster.settings) if dates else utc_now()
    for portfolio in ledger.portfolios():
        alerts = Alerts(ledger, now, portfolio.id)
        ledger.commit(*retirement(portfolio, portfolio.name in declared, alerts))


def _retired_with_work(ledger: Ledger, dates: Dates) -> Iterator[Portfolio]:
    """Those that have holdings to value, a run to end, or cash to give back."""
    for portfolio in ledger.named().values():
        if portfolio.retired and _in_this_time(portfolio, dates):
            balance = ledger.balances(portfolio.account).get(portfolio.id)
            owes = balance and (
                balance.shares or (balance.cash and account_kind(portfolio.account) == "alpaca")
            )
            if owes or ledger.unfinished_runs(portfolio.id):
                yield portfolio
