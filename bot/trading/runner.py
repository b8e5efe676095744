"""Moves runs through their states: planned, selling, buying, done; or partial, paused, halted, superseded."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from structlog.contextvars import bind_contextvars

from bot.trading.execute import Execution
from bot.trading.planner import NO_PRICE
from bot.trading.tick import Tick
from storage.ledger.records import Notice, Period, Run

# After this an open order is cancelled and tried again, so that it holds up no other for ever.
PATIENCE = timedelta(minutes=30)
WORKING = ("selling", "buying")
TITLES = {"rebalance": "Rebalance", "flatten": "Flatten", "split": "Step around a split"}
Status = Literal[
    "working", "done", "planned", "not_due", "market_closed", "paused", "partial", "deferred", "halted"
]


@dataclass(frozen=True)
class Outcome:
    """What one call to the trader came to. "working" means: call again soon."""

    status: Status
    detail: str = ""
    run: Run | None = None

    @property
    def needs_attention(self) -> bool:
        return self.status in ("partial", "deferred", "halted")


class Runner:
    def __init__(self, tick: Tick) -> None:
        self.tick, self.journal, self.manager = tick, tick.journal, tick.manager

    def retire(self, *, paused: bool, due: bool) -> list[Run]:
        """Supersede the unfinished runs that events have overtaken, and return the rest."""
        runs = self.journal.unfinished_runs(self.tick.book.account)
        flattening = paused and any(run.kind == "flatten" for run in runs)
        overtaken = {
            "flatten": lambda run: not paused,
            "rebalance": lambda run: due or flattening,
            "split": lambda run: run.period.start != self.tick.today or flattening,
        }
        for run in runs:
            if overtaken[run.kind](run):
                run.state, run.finished_at = "superseded", self.tick.now
                self.journal.commit(run)
        return [run for run in runs if run.state != "superseded"]

    def can_work(self, run: Run) -> bool:
        if run.session == self.tick.today:
            return self.tick.may_trade and (run.state != "partial" or self._quoted(run))
        return self.tick.may_start(early=run.kind == "flatten")

    def _quoted(self, run: Run) -> bool:
        return bool(run.waiting and self.tick.broker.prices(run.waiting))

    def start_split(self, *, buy_back: bool) -> Run | None:
        """A run that sells what splits next session, and buys back what was sold for an earlier split."""
        tick, book = self.tick, self.tick.book
        splits = tick.planner.splits(book.holdings)
        targets = {
            symbol: weight for symbol, (day, weight) in book.aside.items() if buy_back and day <= tick.today
        }
        targets |= {split.symbol: 0.0 for split in splits if split.day > tick.today}
        last = self.journal.last_run(book.account, "split") if targets else None
        if not targets or (last and last.period.start == tick.today):
            return None
        run = tick.new_run("split", Period(tick.today, tick.today), targets)
        run.scope = sorted(targets)
        return run

    def work(self, run: Run) -> Outcome:
        tick, manager = self.tick, self.manager
        bind_contextvars(run=run.id)
        on_plan = run.session == tick.today and run.state in ("planned", *WORKING)
        manager.withdraw(
            order
            for order in manager.live.values()
            if not on_plan
            or order.run_id != run.id
            or (order.broker_id and tick.now - order.sent_at > PATIENCE)
        )
        if run.state not in WORKING or not on_plan:
            if manager.live or not tick.reconciled:
                return Outcome("working", run=run)
            if not on_plan:
                if run.plan_number:
                    run.scope = self._execution(run).unfinished()
                tick.planner.plan(run, tick.positions)
            run.state = "selling"
            self.journal.commit(run, tick.book)
        execution = self._execution(run)
        return self._conclude(run, execution) if execution.step() else Outcome("working", run=run)

    def wind_down(self, runs: list[Run]) -> Outcome | None:
        """No run may trade now: cancel what is open, then conclude any run that was under way."""
        self.manager.withdraw(self.manager.live.values())
        if self.manager.live:
            if self.tick.clock.is_open:
                return Outcome("working")
            return Outcome(
                "partial", "Orders are still open, and the broker has yet to confirm their cancellation."
            )
        if not self.tick.reconciled:
            return Outcome("working")
        outcomes = [self._conclude(run, self._execution(run)) for run in runs if run.state in WORKING]
        return outcomes[-1] if outcomes else None

    def stop(self, state: Literal["paused", "halted"], why: str) -> Outcome:
        """Cancel what is open and leave unfinished runs to be planned again, toward the same targets."""
        for run in self.journal.unfinished_runs(self.tick.book.account):
            if run.state in WORKING:
                run.state = state
                self.journal.commit(run)
        self.manager.withdraw(self.manager.live.values())
        if (pause := self.journal.pause()) and pause.by_guard:
            self.journal.commit(*self.tick.alerts.open("guard", "Trading is halted", why))
        return Outcome(state, why)

    def _execution(self, run: Run) -> Execution:
        return Execution(run, self.manager, self.tick.settings.min_trade)

    def _conclude(self, run: Run, execution: Execution) -> Outcome:
        tick, book = self.tick, self.tick.book
        if halt := tick.synchronise():
            return self.stop("halted", halt)
        unfinished = execution.unfinished()
        for order in execution.refusals():
            run.notes[order.symbol] = f"refused: {order.refusal}"
            if order.lasting and order.side == "sell":
                run.frozen[order.symbol] = f"the broker refuses to sell it ({order.refusal})"
        run.state, run.finished_at = "partial" if unfinished else "done", tick.now
        if run.kind == "split" and not unfinished:
            book.aside = {symbol: entry for symbol, entry in book.aside.items() if entry[0] > tick.today}
        detail = f"Left for later: {', '.join(unfinished)}." if unfinished else ""
        title = f"{TITLES[run.kind]} of {run.session}: {run.state}"
        notice = tick.alerts.notice("run", title, detail, run_id=run.id)
        self.journal.commit(run, book, notice, *self._frozen_alerts(run))
        return Outcome(run.state, detail, run)

    def _frozen_alerts(self, run: Run) -> list[Notice]:
        alerts, holdings = self.tick.alerts, self.tick.book.holdings
        frozen = {
            s: why for s, why in (dict.fromkeys(run.waiting, NO_PRICE) | run.frozen).items() if s in holdings
        }
        notices = []
        for symbol, why in frozen.items():
            advice = (
                f"It is neither bought nor sold. If it is gone for good, run `kellybot write-off {symbol}`."
            )
            notices += alerts.open(f"frozen:{symbol}", f"{symbol} is frozen: {why}", advice)
        for key in alerts.keys("frozen:") if run.kind != "split" else ():
            if (symbol := key.removeprefix("frozen:")) not in frozen:
                notices += alerts.resolve(key, f"{symbol} is no longer frozen")
        return notices
