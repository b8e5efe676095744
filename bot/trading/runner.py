"""Takes a portfolio's runs through their states."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from msgspec.structs import replace

from bot.accounting.news import FROZEN_ADVICE
from bot.accounting.order_ids import sender_name
from bot.logs import RUN
from bot.trading.execute import Execution
from bot.trading.planner import SUSPECTED, SUSPECTED_ADVICE, Plan, Planner
from bot.trading.runs import WORKING, moved
from bot.trading.tick import Tick
from storage.ledger.records import Notice, Record, Run

Status = Literal[
    "working",
    "done",
    "planned",
    "not_due",
    "market_closed",
    "paused",
    "partial",
    "deferred",
    "halted",
    "failed",
]
# After this an open order is cancelled and tried again, so that it holds up no other for ever.
PATIENCE = timedelta(minutes=30)
TITLES = {"rebalance": "Rebalance", "flatten": "Flatten", "split": "Step around a corporate action"}


@dataclass(frozen=True)
class Outcome:
    """What one call to the trader came to. "working" means: call again soon."""

    status: Status
    detail: str = ""
    run: Run | None = None

    @property
    def needs_attention(self) -> bool:
        return self.status in ("working", "partial", "deferred", "halted", "failed")


class Runner:
    def __init__(self, tick: Tick) -> None:
        self.tick, self.journal, self.manager = tick, tick.journal, tick.manager

    def retire(self, *, paused: bool, due: bool) -> list[Run]:
        """Supersede the unfinished runs that events have overtaken, and return the rest."""
        runs = self.journal.unfinished_runs(self.tick.portfolio.id)
        flattening = paused and any(run.kind == "flatten" for run in runs)
        overtaken = {
            "flatten": lambda run: not paused,
            "rebalance": lambda run: due or flattening or self.tick.portfolio.retired,
            "split": lambda run: run.period.start != self.tick.today or flattening,
        }
        ended = [run for run in runs if overtaken[run.kind](run)]
        self.tick.commit(*(moved(run, "superseded", finished_at=self.tick.now) for run in ended))
        return [run for run in runs if run not in ended]

    def can_work(self, run: Run) -> bool:
        if run.session == self.tick.today:
            return self.tick.may_trade and (run.state != "partial" or self._wait_is_over(run))
        return self.tick.may_start(early=run.kind == "flatten")

    def _wait_is_over(self, run: Run) -> bool:
        """Whether some stock that the run waits for can be traded now."""
        quoted = self.tick.broker.prices(run.waiting) if run.waiting else {}
        return bool(quoted and quoted.keys() - Planner(self.tick).shrunk().keys())

    def step_around(self, *, buy_back: bool) -> Run | None:
        """A run that sells what has a corporate action next session, and buys back what was sold for one."""
        tick, portfolio = self.tick, self.tick.portfolio
        targets = {
            s: sold.weight for s, sold in portfolio.buy_back.items() if buy_back and sold.day <= tick.today
        }
        targets |= {
            a.symbol: 0.0 for a in Planner(tick).coming_actions(tick.balance.shares) if a.day > tick.today
        }
        last = self.journal.last_run(portfolio.id, "split") if targets else None
        if not targets or (
            last and last.period.start == tick.today and targets.keys() <= last.targets.keys()
        ):
            return None
        return tick.new_run("split", targets, scope=sorted(targets))

    def start(self, plan: Plan, *records: Record) -> Run:
        run = moved(plan.run, "selling")
        self.tick.books.add(plan.entries)
        self.tick.commit(run, plan.portfolio, *records)
        return run

    def work_and_buy_back(self, run: Run) -> Outcome:
        """A rebalance that leaves a stock alone, as one that holds does, has not bought it back."""
        outcome = self.work(run)
        is_over = run.kind == "rebalance" and outcome.status in ("done", "partial")
        if is_over and self.tick.portfolio.buy_back and (step := self.step_around(buy_back=True)):
            last = self.work(step)
            return outcome if last.status == "done" else last
        return outcome

    def work(self, run: Run) -> Outcome:
        tick, manager = self.tick, self.manager
        RUN.set(run.id)
        on_plan = run.session == tick.today and run.state in ("planned", *WORKING)
        manager.withdraw(
            order
            for order in manager.unfilled()
            if not on_plan
            or order.run_id != run.id
            or (order.status == "open" and tick.now - order.sent_at > PATIENCE)
        )
        if any(order.portfolio != run.portfolio for order in manager.live.values()):
            return Outcome("working", run=run)  # portfolios take turns, so that none trades against another
        if run.state not in WORKING or not on_plan:
            if manager.live or not tick.reconciled:
                return Outcome("working", run=run)
            if run.plan_number and not on_plan:
                run = replace(run, scope=self._execution(run).unfinished())
            run = self.start(Plan(run, tick.portfolio, []) if on_plan else Planner(tick).plan(run))
        execution = self._execution(run)
        return self._conclude(execution) if execution.step() else Outcome("working", run=execution.run)

    def wind_down(self, runs: list[Run]) -> Outcome | None:
        """No run may trade now: cancel what is open, and then conclude any run that was under way."""
        self.manager.withdraw(self.manager.live.values())
        if self.manager.live:
            if self.tick.clock.is_open:
                return Outcome("working")
            return Outcome(
                "partial", "Orders are still open, and the broker has yet to confirm their cancellation."
            )
        if not self.tick.reconciled:
            return Outcome("working")
        # A run that waited only for queued orders is done once they have filled.
        executions = (self._execution(run) for run in runs if run.state in (*WORKING, "partial"))
        outcomes = [self._conclude(e) for e in executions if e.run.state in WORKING or not e.unfinished()]
        return outcomes[-1] if outcomes else None

    def stop(self, state: Literal["paused", "halted"], why: str) -> Outcome:
        """Cancel what is open and leave unfinished runs to be planned again, toward the same targets."""
        tick = self.tick
        for run in self.journal.unfinished_runs(tick.portfolio.id):
            if run.state in WORKING:
                notice = tick.alerts.notice(
                    "run", f"{TITLES[run.kind]} of {run.session}: {state}", why, run_id=run.id
                )
                tick.commit(moved(run, state), notice)
        self.manager.withdraw(self.manager.unfilled())
        if (pause := tick.pause) and pause.by_guard:
            tick.commit(*tick.alerts.open("guard", "Trading is halted", why))
        return Outcome(state, why)

    def _execution(self, run: Run) -> Execution:
        tick = self.tick
        return Execution(
            run, self.manager, tick.settings.min_trade, sender_name(tick.portfolio), tick.context.is_wanted
        )

    def _conclude(self, execution: Execution) -> Outcome:
        tick, run = self.tick, execution.run
        # Where only the bot trades, its own fills are all that can have happened since the tick began.
        if (tick.broker.can.serve_others or not tick.reconciled) and (halt := tick.synchronise()):
            return self.stop("halted", halt)
        unfinished, portfolio, refusals = execution.unfinished(), tick.portfolio, execution.refusals()
        run = moved(
            run,
            "partial" if unfinished else "done",
            finished_at=tick.now,
            notes=run.notes | {order.symbol: f"refused: {order.refusal}" for order in refusals},
            postponed=execution.postponed(),
        )
        unsellable = {
            order.symbol: f"the broker refuses to sell it ({order.refusal})"
            for order in refusals
            if order.permanent and order.side == "sell"
        }
        if run.kind == "split" and not unfinished:
            portfolio = replace(
                portfolio, buy_back={s: b for s, b in portfolio.buy_back.items() if b.day > tick.today}
            )
        detail = f"Left for later: {', '.join(unfinished)}." if unfinished else run.skipped or ""
        title = f"{TITLES[run.kind]} of {run.session}: {run.state}"
        # A stock that cannot be bought may be tried in every session of a month.
        is_same = bool(unfinished) and run.plan_number > 1 and not execution.has_filled()
        told = (
            []
            if is_same or self._is_routine(run)
            else [tick.alerts.notice("run", title, detail, run_id=run.id)]
        )
        tick.commit(run, portfolio, *told, *self._frozen_alerts(run, unsellable))
        return Outcome("partial" if unfinished else "done", detail, run)

    def _is_routine(self, run: Run) -> bool:
        """Of rebalances more frequent than weekly, only a week's first and one that ends a hold are told."""
        (start, end), week = run.period, self.tick.today.isocalendar()[:2]
        is_frequent = run.kind == "rebalance" and end - start < timedelta(days=4)
        is_first = self.tick.portfolio.started == run.session or self.tick.as_of.isocalendar()[:2] != week
        refused = any(note.startswith("refused") for note in run.notes.values())
        if not is_frequent or run.state != "done" or is_first or refused:
            return False
        return not (run.trades and self.journal.decisions_of(run.portfolio, 2)[0].hold)

    def _frozen_alerts(self, run: Run, unsellable: dict[str, str]) -> list[Notice]:
        alerts, holdings = self.tick.alerts, self.tick.balance.shares
        titles = {
            s: f"{s} is {run.notes[s]}"
            for s in (*run.waiting, *run.frozen)
            if s in holdings and s in run.notes
        }
        titles |= {s: f"{s} is frozen: {why}" for s, why in unsellable.items() if s in holdings}
        notices = []
        for symbol, title in titles.items():
            advice = SUSPECTED_ADVICE if title.endswith(SUSPECTED) else FROZEN_ADVICE
            notices += alerts.open(f"frozen:{symbol}", title, advice)
        for key in alerts.keys("frozen:") if run.kind != "split" else ():
            symbol = key.removeprefix("frozen:")
            if symbol not in titles and (run.scope is None or symbol in run.scope):
                notices += alerts.resolve(
                    key, f"{symbol} is no longer frozen" if symbol in holdings else None
                )
        return notices
