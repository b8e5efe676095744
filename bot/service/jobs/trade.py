"""The daemon's main job: do whatever is due, and say when to look again."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from hashlib import sha256
from typing import Any

from bot.alerts import Alerts
from bot.home import PROGRESS, account_kind
from bot.ledger import open_ledger
from bot.notify.channels import open_channels
from bot.portfolios import Roster
from bot.service.state import NO_PROGRESS
from bot.settings import Settings
from bot.simulation.preview import preview
from bot.trading import schedule
from bot.trading.life import refuse_default_switch
from bot.trading.runner import Outcome
from bot.trading.schedule import AFTER_CLOSE
from bot.trading.trader import Trader
from bot.wiring.bots import Bot, build_alpaca
from bot.wiring.deciders import only_decider
from bot.wiring.turns import refuse_lost_file, take_turns
from broker.base import BrokerFault, BrokerUnavailable
from storage.errors import DataUnavailable, LedgerError, WrongLedger
from storage.ledger.records import FINISHED_RUNS, MAIN
from storage.market.calendar import NEW_YORK, local_day, utc_now
from storage.market.market import last_closes

LOCK_WAIT = 30.0  # seconds for a command to finish
BREATH = timedelta(seconds=5)
FUNDS_PRICED = time(21)
BRIEF = 300  # characters of each portfolio's detail: the whole result must fit in a pipe
WORST_FIRST = (
    "failed",
    "halted",
    "deferred",
    "partial",
    "working",
    "done",
    "planned",
    "market_closed",
    "not_due",
    "paused",
)


class DryRunTrader(Trader):
    """A trader whose dry runs use up their period, as real ones do."""

    def is_due(self, day: date) -> bool:
        last = self.journal.last_run(str(self.portfolio), "rebalance", dry_run=True)
        return super().is_due(day) and bool(self.period_due(day, last.period if last else None))


def check(roster: Roster) -> dict[str, Any]:
    """Raises for what is wrong with the settings or keys. An outage is no reason not to start.

    Nor is one of several portfolios: the first job raises its alert, and trades the others.
    """
    settings = roster.settings
    for channel in open_channels(settings):
        channel.check()
    try:
        with open_ledger(settings) as ledger:
            refuse_lost_file(roster, ledger)
            main = None if roster.declared else ledger.named().get(MAIN)
            if main and account_kind(main.account) == settings.broker:
                refuse_default_switch(settings, ledger.last_run(main.id, "rebalance"))
    except WrongLedger:
        raise
    except LedgerError:
        pass  # the first job raises the alert
    if not roster.declared:
        with suppress(DataUnavailable):
            only_decider(settings, None, None)
    if all(each.broker == "alpaca" for each in roster.portfolios.values()):
        with suppress(BrokerUnavailable, BrokerFault):
            build_alpaca(settings).account()
    return {"status": "ok"}


def trade(roster: Roster, file_error: str = "") -> dict[str, Any]:
    """`file_error` says why the portfolios file cannot be read. The `roster` is then the last good one."""
    job = _Job(roster.settings)
    turns = take_turns(roster, job.work, wait=LOCK_WAIT)
    outcomes = {name: turn.outcome for name, turn in turns.items()}
    if previews := [name for name in outcomes if name in job.eves]:
        dry = roster.only(*previews).changed(dry_run=True)
        shown = take_turns(dry, lambda bot: preview(bot.trader), wait=LOCK_WAIT)
        # The morning's rebalance would meet the same.
        outcomes |= {name: turn.outcome for name, turn in shown.items() if turn.outcome.needs_attention}
    if roster.declared:
        _watch_file(roster.settings, file_error)
    wait, wake = min(job.wakes, default=(None, None))
    return _summary(outcomes) | {
        "portfolios": {
            name: {"status": o.status, "detail": o.detail[:BRIEF]} for name, o in outcomes.items()
        },
        "next_run": wake and wake.isoformat(),
        "wait": wait,  # a span rather than a time, since the host's clock need not agree with the broker's
        "record": job.record.hexdigest(),
    }


class _Job:
    """The work of one job, portfolio by portfolio."""

    def __init__(self, settings: Settings) -> None:
        # Orders may rest for longer than a job may run: the next job goes on from the journal.
        self._patience, self._progress = settings.job_deadline / 3, settings.home / PROGRESS
        self.wakes: list[tuple[float, datetime]] = []
        self.eves: set[str] = set()  # those whose next rebalance is to be previewed now
        self.record = sha256()  # changes whenever there is more to judge

    def work(self, bot: Bot) -> Outcome:
        trader, settings = bot.trader, bot.trader.settings
        if settings.dry_run:
            trader = DryRunTrader(
                trader.broker, bot.ledger, trader.decider, settings, trader.name, trader.formerly
            )
            trader.watch = bot.trader.watch
        outcome = Outcome("failed")
        try:
            outcome = (
                preview(trader)
                if settings.dry_run
                else trader.finish(partial(self._sleep, bot), limit=self._patience)
            )
        finally:
            if trader.portfolio:  # else the broker has not answered, and only it knows the time
                with suppress(BrokerUnavailable, BrokerFault):
                    self._look_ahead(trader, outcome)
        return outcome

    def _sleep(self, bot: Bot, seconds: float) -> None:
        self._patience -= seconds
        with suppress(OSError):
            self._progress.touch()
        bot.sleep(seconds)

    def _look_ahead(self, trader: Trader, outcome: Outcome) -> None:
        wake = trader.now + BREATH if outcome.status == "working" else next_wake(trader)
        self.wakes.append(((wake - trader.now).total_seconds(), wake))
        if not trader.settings.dry_run:
            _watch_overdue(trader)
            last, closes = trader.last_rebalance(), trader.journal.closes(str(trader.portfolio), 1)
            self.record.update(repr((trader.name, last and last.version, closes)).encode())
            if outcome.status in ("not_due", "market_closed") and _is_eve(trader):
                self.eves.add(trader.name)


def _summary(outcomes: dict[str, Outcome]) -> dict[str, Any]:
    """The worst outcome. While any portfolio makes progress so does the daemon, and it retries the rest."""
    name, worst = min(outcomes.items(), key=lambda item: WORST_FIRST.index(item[1].status))
    if len(outcomes) == 1:
        return {"status": worst.status, "detail": worst.detail}
    stuck = [outcome for outcome in outcomes.values() if outcome.status in NO_PROGRESS]
    status = "partial" if 0 < len(stuck) < len(outcomes) else worst.status
    return {"status": status, "detail": worst.detail and f"{name}: {worst.detail}", "retry": bool(stuck)}


def _watch_file(settings: Settings, error: str) -> None:
    with open_ledger(settings) as ledger:
        alerts, text = Alerts(ledger, utc_now()), f"{error} Until it is mended, they run as they were."
        ledger.commit(
            *(
                alerts.open("portfolios", "The portfolios file cannot be read", text)
                if error
                else alerts.resolve("portfolios", "The portfolios file is read again")
            )
        )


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
        and not _awaits_closes(trader, closed.day)
    )


def _awaits_closes(trader: Trader, day: date) -> bool:
    """Whether a holding has no close for `day` yet, at an hour when that is normal for a mutual fund."""
    last = trader.last_rebalance()
    if not last or trader.now >= datetime.combine(day, FUNDS_PRICED, NEW_YORK):
        return False
    with suppress(DataUnavailable):  # the preview will meet that too, and say so
        return bool(last.targets.keys() - last_closes(trader.loader.market(day), last.targets, day).keys())
    return False
