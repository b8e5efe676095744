"""The daemon's main job: do whatever is due, and say when to look again."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from bot.alerts import Alerts
from bot.decision.decider import build_decider
from bot.errors import UsageError
from bot.ledger import open_ledger
from bot.notify.channels import open_channels
from bot.settings import Settings
from bot.simulation.preview import preview
from bot.trading import schedule
from bot.trading.runner import Outcome
from bot.trading.schedule import AFTER_CLOSE
from bot.trading.trader import Trader
from bot.wiring import build_alpaca, live_bot, lost_strategy
from broker.base import BrokerUnavailable
from storage.errors import DataError, DataUnavailable, LedgerError
from storage.ledger.engine import WrongLedger
from storage.ledger.records import FINISHED_RUNS
from storage.market.calendar import local_day

LOCK_WAIT = 30.0  # seconds for a command to finish
BREATH = timedelta(seconds=5)


class DryRunTrader(Trader):
    """A trader whose dry runs use up their period, as real ones do."""

    def is_due(self, day: date) -> bool:
        last = self.journal.last_run(str(self.portfolio), "rebalance", dry_run=True)
        return super().is_due(day) and bool(self.period_due(day, last.period if last else None))


def check(settings: Settings) -> dict[str, Any]:
    """Raises for what is wrong with the settings or keys. An outage is no reason not to start."""
    try:
        with suppress(DataUnavailable):
            build_decider(settings)
    except (UsageError, DataError):
        if not lost_strategy(settings):  # else its holdings must still be valued
            raise
    for channel in open_channels(settings):
        channel.check()
    try:
        with open_ledger(settings):
            pass
    except WrongLedger:
        raise
    except LedgerError:
        pass  # the first job raises the alert
    if settings.broker == "alpaca":
        with suppress(BrokerUnavailable):
            build_alpaca(settings).account()
    return {"status": "ok"}


def trade(settings: Settings) -> dict[str, Any]:
    wake, wants_preview = None, False
    with live_bot(settings, wait=LOCK_WAIT) as bot:
        if settings.dry_run:
            trader: Trader = DryRunTrader(bot.trader.broker, bot.ledger, bot.trader.decider, settings)
            outcome = preview(trader)
        else:
            # Orders may rest for longer than a job may run: the next job goes on from the journal.
            trader, outcome = bot.trader, bot.trader.finish(bot.sleep, limit=settings.job_deadline / 3)
        if trader.portfolio:  # else the broker has not answered, and only it knows the time
            with suppress(BrokerUnavailable):
                wake = trader.now + BREATH if outcome.status == "working" else next_wake(trader)
                if not settings.dry_run:
                    _watch_overdue(trader)
                    wants_preview = outcome.status in ("not_due", "market_closed") and _is_eve(trader)
    if wants_preview:
        outcome = _preview(settings) or outcome
    return {
        "status": outcome.status,
        "detail": outcome.detail,
        "next_run": wake and wake.isoformat(),
        # A span rather than a time, since the host's clock need not agree with the broker's.
        "wait": wake and (wake - trader.now).total_seconds(),
    }


def next_wake(trader: Trader) -> datetime:
    """The next trade time or close on the broker's calendar. A flatten does not wait for the trade time."""
    flattening = any(run.kind == "flatten" for run in trader.journal.unfinished_runs(str(trader.portfolio)))
    moments = []
    for session in schedule.around(trader.now, trader.broker.sessions):
        moments += [schedule.trading_starts(session, trader.settings.trade_time), session.close + AFTER_CLOSE]
        moments += [session.open] * flattening
    return min(moment for moment in moments if moment > trader.now)


def _watch_overdue(trader: Trader) -> None:
    """Overdue: a session has closed with its rebalance not begun, or a second one with it unfinished."""
    journal, alerts = trader.journal, Alerts(trader.journal, trader.now, trader.portfolio)
    closed = schedule.around(trader.now, trader.broker.sessions)[0].day
    if not (last := journal.last_run(str(trader.portfolio), "rebalance")):
        return
    dragging = last.state not in FINISHED_RUNS and local_day(last.started_at) < closed
    if journal.pause(trader.portfolio):
        notices = alerts.resolve("overdue")
    elif dragging or trader.is_due(closed):
        text = f"It was not done by the close of {closed}. The bot tries again whenever the market is open."
        notices = alerts.open("overdue", "The rebalance is overdue", text)
    else:
        notices = alerts.resolve("overdue", "The rebalance is no longer overdue")
    journal.commit(*notices)


def _is_eve(trader: Trader) -> bool:
    """Whether the next session has a rebalance, the data is in, and its week has had no preview."""
    closed, coming, _ = schedule.around(trader.now, trader.broker.sessions)
    shown = trader.journal.last_run(str(trader.portfolio), "rebalance", dry_run=True)
    return (
        closed.close + AFTER_CLOSE <= trader.now < coming.open
        and trader.is_due(coming.day)
        and not (shown and shown.session and shown.session.isocalendar()[:2] == coming.day.isocalendar()[:2])
    )


def _preview(settings: Settings) -> Outcome | None:
    """Returns the outcome only if it needs attention: the morning's rebalance would meet the same."""
    with live_bot(settings.replace(dry_run=True), wait=LOCK_WAIT) as bot:
        outcome = preview(bot.trader)
    return outcome if outcome.needs_attention else None
