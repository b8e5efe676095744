"""Drives a trader through past sessions: the loop that replay and backtest share."""

import os
from collections.abc import Mapping
from datetime import date, timedelta
from typing import NamedTuple

from bot.accounting.valuer import NO_LAG
from bot.decision.decider import Decider
from bot.errors import UsageError
from bot.settings import Settings
from bot.simulation.clock import SimulatedClock, trading_time
from bot.simulation.market import SimulatedMarket, build_simulator
from bot.trading import schedule
from bot.trading.runner import Outcome
from bot.trading.schedule import AFTER_CLOSE
from bot.trading.trader import Trader
from broker.base import Session
from storage.ledger.journal import MemoryJournal
from storage.market.market import Progress

DECISION_WEIGHT = 50  # in sessions, for the progress bar
ACCOUNT = "backtest"
LAG = timedelta(days=28)  # less than the 30 sessions that the trading path keeps open


def run_history(
    trader: Trader,
    clock: SimulatedClock,
    start: date,
    end: date,
    *,
    daily: bool,
    progress: Progress | None = None,
    workers: int | None = None,
) -> dict[date, Outcome]:
    """Returns the outcome of each session that had trading to do.

    With `daily`, the trader wakes as the daemon does, at each trade time and after each close. Without, it
    wakes only to trade, and records the closes in between as it does after downtime, to the same effect: a
    month of them at a time, unless the strategy or the drawdown halt reads them.
    """
    sessions = trader.broker.sessions(start, end)
    if not sessions:
        raise UsageError(f"The market is closed from {start} to {end}.")
    portfolio = trader.tick().portfolio.id
    dates = _rebalance_dates(trader, sessions)
    done, total = 0, len(dates) * DECISION_WEIGHT + len(sessions)

    def report(weight: int = 1) -> None:
        nonlocal done
        done += weight
        if progress:
            progress(done, total)

    lag = NO_LAG
    if isinstance(trader.decider, Decider):
        trader.decider.prepare(dates, workers or os.cpu_count() or 1, lambda: report(DECISION_WEIGHT))
        if not (daily or trader.settings.drawdown_halt or trader.decider.reads_weights):
            lag = LAG
    outcomes, planned, idle = {}, {day for _, day in dates}, True
    for session in sessions:
        if daily or session.day in planned or not idle or not trader.broker.can.apply_actions:
            clock.now = max(clock.now, schedule.trading_starts(session, trader.settings.trade_time))
            outcome = trader.finish(clock.sleep, lag=lag)
            idle = daily or not (trader.is_due(session.day) or trader.journal.unfinished_runs(portfolio))
            if outcome.status != "not_due":
                outcomes[session.day] = outcome
        if daily or session is sessions[-1]:
            clock.now = max(clock.now, session.close + AFTER_CLOSE)
            trader.finish(clock.sleep)
        report()
    return outcomes


def _rebalance_dates(trader: Trader, sessions: list[Session]) -> list[tuple[date, date]]:
    """The (as_of, trade_date) of each rebalance, if none is deferred."""
    last = trader.last_rebalance()
    period, dates = last.period if last else None, []
    for session in sessions:
        if due := trader.period_due(session.day, period):
            period = due
            dates.append((schedule.around(session.open, trader.broker.sessions)[0].day, session.day))
    return dates


def _run_days(
    trader: Trader, clock: SimulatedClock, days: Mapping[date, Settings], end: date
) -> dict[date, Outcome]:
    outcomes = {}
    for day, settings in sorted(days.items()):
        trader.settings, clock.now = settings, trading_time(day, settings)
        outcomes[day] = trader.finish(clock.sleep, force=True)
    clock.now = SimulatedMarket.sessions(min(days), end)[-1].close + AFTER_CLOSE
    trader.finish(clock.sleep)
    return outcomes


class Simulation(NamedTuple):
    journal: MemoryJournal
    profits: dict[str, float]  # by part of a blend
    deferred: list[date]  # sessions on which a due rebalance had to wait for sound data
    delisted: list[str]  # holdings whose bars stopped for good, and became cash


def simulate(
    settings: Settings,
    decider: Decider,
    start: date,
    end: date,
    *,
    progress: Progress | None = None,
    workers: int | None = None,
    days: Mapping[date, Settings] | None = None,
) -> Simulation:
    """The trading path over history, on the simulator and a journal in memory.

    With `days`, it rebalances on just those sessions, and plans each under the settings given for it.
    """
    clock, journal = SimulatedClock(trading_time(start, settings)), MemoryJournal()
    simulator = build_simulator(settings, decider.loader, clock, ACCOUNT)
    trader = Trader(simulator, journal, decider, settings)
    if days is None:
        outcomes = run_history(trader, clock, start, end, daily=False, progress=progress, workers=workers)
    else:
        outcomes = _run_days(trader, clock, days, end)
    if not journal.equity:
        cause = next(iter(journal.alerts().values()), None)
        raise UsageError(f"Nothing could be traded from {start} to {end}. {cause.text if cause else ''}")
    return Simulation(
        journal,
        journal.equity[-1].parts,
        [day for day, outcome in outcomes.items() if outcome.status == "deferred"],
        list(
            dict.fromkeys(
                entry.symbol for entry in journal.entries(ACCOUNT, start, ["delisting"]) if entry.shares < 0
            )
        ),
    )
