"""The journalled state machine. Live, replay and backtest call `advance`; a restart is one more call."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from math import inf

from structlog.contextvars import unbind_contextvars

from bot.alerts import Alerts
from bot.decision.decider import Decider, Past
from bot.settings import Settings
from bot.trading import schedule
from bot.trading.plan import fit_buys
from bot.trading.runner import Outcome, Runner
from bot.trading.schedule import Schedule
from bot.trading.tick import AccountChanged, Tick
from broker.base import ZERO, Broker, BrokerUnavailable
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision
from storage.ledger.journal import Journal
from storage.ledger.records import FLATTENED, Period, Run
from storage.market.calendar import NEW_YORK

OUTAGES = {"broker": "The broker", "data": "Market data"}
FIRST_POLL, LAST_POLL = 0.25, 5.0  # seconds
PATIENCE = 3  # broker failures in a row that raise no alert


class Trader:
    def __init__(self, broker: Broker, journal: Journal, decider: Decider, settings: Settings) -> None:
        self.broker, self.journal, self.decider, self.settings = broker, journal, decider, settings
        self.account: str | None = None
        self.now = datetime.now(UTC)  # the broker's time, once it has answered
        self._started = False  # whether `finish` has begun the rebalance that it was forced to

    def advance(self, *, force: bool = False, patient: bool = False) -> Outcome:
        """Do what is due at the broker's now, without sleeping. "working" means: call again soon."""
        return self._guarded(lambda tick: self._advance(tick, force), patient)

    def finish(self, sleep: Callable[[float], None], *, force: bool = False, limit: float = inf) -> Outcome:
        """Advance until there is nothing to wait for, or for `limit` seconds. It rides out a lost reply."""
        delay, failures, self._started = FIRST_POLL, 0, False
        while True:
            outcome = self.advance(force=force, patient=failures < PATIENCE)
            failures = failures + 1 if outcome.detail else 0
            if outcome.status != "working" or (limit <= 0 and not failures):
                return outcome
            force = force and not self._started
            sleep(delay)
            limit, delay = limit - delay, min(delay * 1.3, LAST_POLL)

    def preview(self, *, force: bool = False) -> Outcome:
        """A dry run: decide and plan, and send nothing. When the market is closed, plan its next session."""
        return self._guarded(lambda tick: self._preview(tick, force), patient=False)

    def is_due(self, day: date) -> bool:
        return self._period_due(day) is not None

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.decider, self.broker.sessions)

    def _period_due(self, day: date) -> Period | None:
        last = self.journal.last_run(str(self.account), "rebalance")
        return self.schedule.due(day, last.period if last else None)

    def tick(self) -> Tick:
        clock = self.broker.clock()
        self.now, self.account = clock.now, self.account or self.broker.account().id
        return Tick(self.broker, self.journal, self.decider.loader, self.settings, self.account, clock)

    def _guarded(self, work: Callable[[Tick], Outcome], patient: bool) -> Outcome:
        """An outage defers the work, with one alert for as long as it lasts and one notice when it ends."""
        try:
            tick = self.tick()
            outcome = work(tick)
            # Data that was not needed this time has not shown that it is back.
            data_is_back = not tick.data_error and (outcome.run or not self.is_due(tick.session.day))
        except AccountChanged:
            self.account = None
            return self._guarded(work, patient)
        except (BrokerUnavailable, DataUnavailable) as error:
            kind = "broker" if isinstance(error, BrokerUnavailable) else "data"
            if patient and kind == "broker" and self.account:
                return Outcome("working", str(error))
            alerts = Alerts(self.journal, self.now)
            self.journal.commit(*alerts.open(f"outage:{kind}", f"{OUTAGES[kind]} is unavailable", str(error)))
            return Outcome("deferred", f"{error} Nothing is lost, and the next run tries again.")
        finally:
            unbind_contextvars("run")
        for kind in OUTAGES if data_is_back else ["broker"]:
            if recovery := tick.alerts.resolve(f"outage:{kind}", f"{OUTAGES[kind]} is back"):
                self.journal.commit(*recovery)
        return outcome

    def _advance(self, tick: Tick, force: bool) -> Outcome:
        runner = Runner(tick)
        if halt := tick.synchronise():
            return runner.stop("halted", halt)
        pause = self.journal.pause()
        due = not pause and (force or self.is_due(tick.today))
        runs = runner.retire(paused=bool(pause), due=due and tick.may_start(force))
        if pause and not (pause == FLATTENED and any(run.kind == "flatten" for run in runs)):
            return runner.stop(
                "halted" if pause.by_guard else "paused", f"{pause.reason}. Run `kellybot resume`."
            )

        if run := next((run for run in runs if runner.can_work(run)), None):
            return runner.work(run)
        if waiting := runner.wind_down(runs):
            return waiting
        if tick.may_start(force) and not pause:
            if run := runner.start_split(buy_back=not due):
                outcome = runner.work(run)
                return Outcome("working") if due and outcome.status != "working" else outcome
            if due:
                run, decision = self._decide(tick)
                tick.planner.plan(run, tick.positions)
                self.journal.commit(run, decision, tick.book)
                self._started = True
                return runner.work(run)
        if tick.data_error:
            raise tick.data_error
        return self._idle(tick, runs, due)

    def _idle(self, tick: Tick, runs: list[Run], due: bool) -> Outcome:
        starts = schedule.trading_starts(tick.session, self.settings.trade_time).astimezone(NEW_YORK)
        if runs and not due and runs[-1].state == "partial" and runs[-1].session == tick.today:
            return Outcome("partial", "Some trades are left for later.", runs[-1])
        if not due and not runs:
            last = self.journal.last_run(tick.book.account, "rebalance")
            return Outcome(
                "not_due", f"The last rebalance was on {last and last.session}. --force does another."
            )
        if tick.clock.is_open and tick.now < starts:
            return Outcome("not_due", f"Trading starts at {starts:%H:%M} New York time.")
        return Outcome(
            "market_closed", "The market is closed, or about to close. The work waits for its next session."
        )

    def _preview(self, tick: Tick, force: bool) -> Outcome:
        if halt := tick.synchronise():
            return Outcome("halted", halt)
        if not (force or self.is_due(tick.session.day)):
            return Outcome("not_due", "No rebalance is due. Add --force to see what one would do.")
        run, decision = self._decide(tick)
        run.dry_run, run.finished_at = True, tick.now
        tick.planner.plan(run, tick.positions)
        fee = self.broker.fee_rate
        proceeds = sum((trade.amount for trade in run.legs if trade.side == "sell"), ZERO) * (1 - fee)
        run.legs = fit_buys(
            run.legs, tick.book.cash - tick.book.reserve + proceeds, fee, self.settings.min_trade
        )
        title = f"Dry run for {tick.session.day}: {len(run.legs)} orders planned, none sent"
        self.journal.commit(run, decision, tick.alerts.notice("run", title, run_id=run.id))
        return Outcome("planned", "Nothing was sent.", run)

    def _decide(self, tick: Tick) -> tuple[Run, Decision]:
        day, book = tick.session.day, tick.book
        period = self._period_due(day) or self.schedule.current(day)
        values = {s: float(held) * book.closes.get(s, book.prices[s]) for s, held in book.holdings.items()}
        equity = float(book.cash - book.reserve) + sum(values.values())
        earlier = self.journal.decisions_of(book.account, self.decider.memory)
        past = Past(earlier, {symbol: value / equity for symbol, value in values.items()})
        decision = self.decider.decide(tick.as_of, day, past)
        targets, frozen = tick.planner.in_brokers_spelling(decision)
        run = tick.new_run("rebalance", period, targets)
        run.frozen, decision.run_id = frozen, run.id
        return run, decision
