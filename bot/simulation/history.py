"""Drives a trader through past sessions: the loop that replay and backtest share."""

import os
from datetime import date

from bot.errors import UsageError
from bot.simulation.clock import SimulatedClock
from bot.trading import schedule
from bot.trading.runner import Outcome
from bot.trading.schedule import AFTER_CLOSE
from bot.trading.trader import Trader
from broker.base import Session
from storage.market.market import Progress

DECISION_WEIGHT = 50  # in sessions, for the progress bar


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
    wakes only to trade, and records the closes in between as it does after downtime, to the same effect.
    """
    sessions = trader.broker.sessions(start, end)
    if not sessions:
        raise UsageError(f"The market is closed from {start} to {end}.")
    account = trader.account = trader.broker.account().id
    dates = _rebalance_dates(trader, sessions)
    done, total = 0, len(dates) * DECISION_WEIGHT + len(sessions)

    def report(weight: int = 1) -> None:
        nonlocal done
        done += weight
        if progress:
            progress(done, total)

    trader.decider.prepare(dates, workers or os.cpu_count() or 1, lambda: report(DECISION_WEIGHT))
    outcomes, planned, idle = {}, {day for _, day in dates}, True
    for session in sessions:
        if daily or session.day in planned or not idle:
            clock.now = max(clock.now, schedule.trading_starts(session, trader.settings.trade_time))
            outcome = trader.finish(clock.sleep)
            idle = not trader.is_due(session.day) and not trader.journal.unfinished_runs(account)
            if outcome.status != "not_due":
                outcomes[session.day] = outcome
        if daily or session is sessions[-1]:
            clock.now = max(clock.now, session.close + AFTER_CLOSE)
            trader.finish(clock.sleep)
        report()
    return outcomes


def _rebalance_dates(trader: Trader, sessions: list[Session]) -> list[tuple[date, date]]:
    """The (as_of, trade_date) of each rebalance, if none is deferred."""
    last = trader.journal.last_run(str(trader.account), "rebalance")
    period, cadence, dates = last.period if last else None, trader.decider.cadence, []
    for session in sessions:
        if due := schedule.period_due(
            session.day, period, cadence, trader.settings.rebalance_day, trader.broker.sessions
        ):
            period = due
            dates.append((schedule.around(session.open, trader.broker.sessions)[0].day, session.day))
    return dates
