"""The journalled state machine. Live, replay and backtest call `advance`; a restart is one more call."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, date, datetime, timedelta
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from bot.accounting.valuer import NO_LAG
from bot.alerts import Alerts
from bot.decision.decider import Decider, Past
from bot.decision.loader import MarketLoader
from bot.errors import FAULT_REMEDY
from bot.logs import RUN
from bot.settings import Settings
from bot.trading import life, schedule
from bot.trading.planner import Plan, Planner, Quotes
from bot.trading.runner import Outcome, Runner
from bot.trading.schedule import Schedule
from bot.trading.tick import AccountChanged, Context, Tick
from broker.base import Broker, BrokerFault, BrokerUnavailable
from storage.errors import DataFault, DataUnavailable
from storage.ledger.decisions import Decision
from storage.ledger.journal import Journal
from storage.ledger.records import FLATTENED, MAIN, Period, Run
from storage.market.calendar import NEW_YORK

RECOVERIES = {  # by the key of the alert that each ends
    "outage:broker": "The broker is back",
    "outage:data": "Market data is back",
    "fault": "The request that failed now works",
}
FIRST_POLL, LAST_POLL = 0.25, 5.0  # seconds
PATIENCE = 3  # broker failures in a row that raise no alert


class NoStrategy(NamedTuple):
    """In place of a decider. Selling, adopting and valuing go on; a rebalance that is due raises `error`."""

    loader: MarketLoader
    error: Exception | None = None  # None if no rebalance is wanted


class Trader(Context):
    def __init__(
        self,
        broker: Broker,
        journal: Journal,
        decider: Decider | NoStrategy,
        settings: Settings,
        name: str = MAIN,
        formerly: str = "",
    ) -> None:
        super().__init__(broker, journal, decider.loader, settings, name, formerly)
        self.decider = decider
        self.watch: Callable[[], AbstractContextManager[None]] = nullcontext  # is around each decision
        self.account: str | None = None  # these two are known once the broker has answered
        self.portfolio: str | None = None
        self.now = datetime.now(UTC)  # the broker's time, from then on
        self._started = False  # whether `finish` has begun the rebalance that it was forced to

    def advance(self, *, force: bool = False, patient: bool = False, lag: timedelta = NO_LAG) -> Outcome:
        """Do what is due at the broker's now, without sleeping. "working" means: call again soon.

        New closes may wait to be valued for as long as `lag`, unless something reads them.
        """
        return self.attempt(lambda tick: self._advance(tick, force, lag), patient)

    def finish(
        self,
        sleep: Callable[[float], None],
        *,
        force: bool = False,
        limit: float = inf,
        lag: timedelta = NO_LAG,
    ) -> Outcome:
        """Advance until there is nothing to wait for, or for `limit` seconds. It rides out a lost reply."""
        delay, failures, self._started = FIRST_POLL, 0, False
        while True:
            outcome = self.advance(force=force, patient=failures < PATIENCE, lag=lag)
            failures = failures + 1 if outcome.detail else 0
            if outcome.status != "working" or (limit <= 0 and not failures):
                return outcome
            force = force and not self._started
            sleep(delay)
            limit, delay = limit - delay, min(delay * 1.3, LAST_POLL)

    def tick(self) -> Tick:
        clock = self.broker.clock()
        self.now, self.account = clock.now, self.account or self.broker.account().id
        tick = Tick(self, self.account, clock)
        self.portfolio = tick.portfolio.id
        return tick

    def last_rebalance(self) -> Run | None:
        return self.journal.last_run(str(self.portfolio), "rebalance")

    def is_due(self, day: date) -> bool:
        last = self.last_rebalance()
        return self.period_due(day, last.period if last else None) is not None

    def period_due(self, day: date, last: Period | None) -> Period | None:
        """What a rebalance on `day` would use up, if one is due after the `last`."""
        if isinstance(self.decider, Decider):
            return Schedule(self.decider, self.broker.sessions).due(day, last)
        return Period(day, day) if self.decider.error and not (last and day <= last.end) else None

    def propose(self, tick: Tick, quotes: Quotes | None = None) -> tuple[Plan, Decision]:
        """Decide and plan a rebalance for the tick's session. Nothing is committed."""
        decider, day, last = self.decider, tick.session.day, self.last_rebalance()
        if isinstance(decider, NoStrategy):
            raise decider.error or ValueError("There is no strategy to rebalance with.")
        # A stock that is only stepped out of for a corporate action is still the strategy's.
        weights = tick.portfolio.weights | {s: sold.weight for s, sold in tick.portfolio.buy_back.items()}
        past = Past(self.journal.decisions_of(tick.portfolio.id, decider.memory), weights)
        life.refuse_default_switch(self.settings, last)
        with self.watch():
            decision = decider.decide(tick.as_of, day, past)
        period = self.period_due(day, last.period if last else None)
        period = period or Schedule(decider, self.broker.sessions).current(day)
        run = tick.new_run("rebalance", {}, period, **decider.journalled())
        decision.run_id = run.id
        versions = life.next_version(tick.portfolio, run, last, decider)
        plan = Planner(tick, quotes).plan_decision(replace(run, version=len(versions)), decision)
        return plan._replace(portfolio=replace(plan.portfolio, versions=versions)), decision

    def next_rebalance(self) -> datetime | None:
        """When the next rebalance is to begin, by the broker's calendar. It is past if one is overdue."""
        last, coming = (
            self.last_rebalance(),
            schedule.around(self.now + schedule.CUTOFF, self.broker.sessions)[1],
        )
        for reach in (35, 370):  # most cadences need only the first
            for session in self.broker.sessions(coming.day, coming.day + timedelta(days=reach)):
                if self.period_due(session.day, last.period if last else None):
                    return schedule.trading_starts(session, self.settings.trade_time)
        return None

    def attempt(self, work: Callable[[Tick], Outcome], patient: bool = False) -> Outcome:
        """An outage defers the work, and a fault halts it. Either has an alert for as long as it lasts."""
        try:
            tick = self.tick()
            outcome = work(tick)
            mended = [key for key in tick.alerts.keys("") if key in RECOVERIES]
            # What only a rebalance asks for has not shown that it works while the rebalance waits.
            if mended and (tick.data_error or (not outcome.run and self.is_due(tick.session.day))):
                mended = [key for key in mended if key == "outage:broker"]
        except AccountChanged:
            self.account = None
            return self.attempt(work, patient)
        except (BrokerFault, DataFault) as error:
            self._alert("fault", "A request of Kellybot's fails", f"{error} {FAULT_REMEDY}", self.portfolio)
            return Outcome("halted", f"{error} {FAULT_REMEDY}")
        except (BrokerUnavailable, DataUnavailable) as error:
            if isinstance(error, DataUnavailable):
                self._alert("outage:data", "Market data is unavailable", str(error), self.portfolio)
            elif patient and self.account:
                return Outcome("working", str(error))
            else:
                self._alert("outage:broker", "The broker is unavailable", str(error), None)
            return Outcome("deferred", f"{error} Nothing is lost, and the next run tries again.")
        finally:
            RUN.set(None)
        for key in mended:
            tick.commit(*tick.alerts.resolve(key, RECOVERIES[key]))
        return outcome

    def _alert(self, key: str, title: str, text: str, portfolio: str | None) -> None:
        self.journal.commit(*Alerts(self.journal, self.now, portfolio).open_daily(key, title, text))

    def _advance(self, tick: Tick, force: bool, lag: timedelta) -> Outcome:
        runner = Runner(tick)
        if halt := tick.synchronise(lag=lag):
            return runner.stop("halted", halt)
        if not self.is_wanted():  # the next job retires it
            return runner.stop("paused", "It has been taken out of the portfolios file.")
        if isinstance(self.decider, Decider):
            tick.books.add(life.first_cash(tick))
        tick.books.add(life.last_cash(tick))
        tick.commit()
        pause, last = tick.pause, self.last_rebalance()
        due = not pause and (force or bool(self.period_due(tick.today, last.period if last else None)))
        can_rebalance = due and isinstance(self.decider, Decider)
        runs = runner.retire(paused=bool(pause), due=can_rebalance and tick.may_start(force))
        if pause and not (pause.reason == FLATTENED and any(run.kind == "flatten" for run in runs)):
            return runner.stop(
                "halted" if pause.by_guard else "paused", f"{pause.reason}. Run `kellybot resume`."
            )
        if run := next((run for run in runs if runner.can_work(run)), None):
            return runner.work_and_buy_back(run)
        if waiting := runner.wind_down(runs):
            return waiting
        if tick.may_start(force) and not pause:
            if run := runner.step_around(buy_back=not can_rebalance):
                outcome = runner.work(run)
                return Outcome("working") if due and outcome.status != "working" else outcome
            if due:
                plan, decision = self.propose(tick)
                begun = plan.portfolio.versions[max(len(tick.portfolio.versions), 1) :]
                run = runner.start(plan, decision, *(life.version_notice(v, tick.alerts) for v in begun))
                self._started = True
                return runner.work_and_buy_back(run)
        if tick.data_error:
            raise tick.data_error
        return self._idle(tick, runs, due, last)

    def _idle(self, tick: Tick, runs: list[Run], due: bool, last: Run | None) -> Outcome:
        if runs and not due and runs[-1].state == "partial" and runs[-1].session == tick.today:
            return Outcome("partial", "Some trades are left for later.", runs[-1])
        if not due and not runs:
            return Outcome(
                "not_due", f"The last rebalance was on {last and last.session}. --force does another."
            )
        starts = schedule.trading_starts(tick.session, self.settings.trade_time).astimezone(NEW_YORK)
        if tick.clock.is_open and tick.now < starts:
            return Outcome("not_due", f"Trading starts at {starts:%H:%M} New York time.")
        return Outcome(
            "market_closed", "The market is closed, or about to close. The work waits for its next session."
        )
