"""The live record against a backtest of the same dates.

The backtest becomes the record one cause at a time, and each part is the change in total return at its step,
so the parts sum to the gap.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from itertools import pairwise
from typing import Any

import pandas as pd

from bot.research.backtest import Backtest, run_backtest
from bot.research.frictions import execution_steps, missed_orders
from bot.research.record import Record, Step
from bot.research.variants import material
from bot.settings import Settings
from bot.sources import open_source
from bot.trading.decide import Decider
from bot.wiring import build_decider
from storage.ledger.records import Decision
from storage.market.market import Progress
from storage.market.wording import some

SAME = 1e-4  # the share of equity by which two sets of targets may differ through rounding
PLANNING = ("cash_buffer", "min_trade", "max_capital")
# They change no decision. What they do change is told apart as timing or costs.
NOT_DECIDING = ("starting_cash", "cost_bps", "annual_drag", "rebalance_day", "drawdown_halt")


@dataclass(frozen=True)
class Finding:
    date: date
    part: str
    text: str


@dataclass(frozen=True)
class Comparison:
    account: str
    strategy: str
    growth: pd.DataFrame  # from 1, of the `live` account and the `backtest`
    parts: dict[str, float]  # of the gap in total return, live less backtest
    findings: list[Finding]

    def summary(self) -> dict[str, Any]:
        live, backtest = (float(self.growth[name].iloc[-1] - 1) for name in ("live", "backtest"))
        return {
            "account": self.account,
            "strategy": self.strategy,
            "start": self.growth.index[0].date(),
            "end": self.growth.index[-1].date(),
            "live_return": live,
            "backtest_return": backtest,
            "gap": live - backtest,
            "parts": self.parts,
            "findings": [asdict(finding) for finding in self.findings],
        }


class Recorded(Decider):
    """Decides what the record says was decided."""

    def __init__(self, model: Decider, steps: Mapping[date, Step]) -> None:
        super().__init__(model.parts, model.feed, model.settings)
        self._steps = steps

    def decide(self, as_of: date, trade_date: date, previous: Decision | None = None) -> Decision:
        decision = self._steps[trade_date].decision
        return replace(decision) if decision else Decision(as_of, None, {}, [], {}, {}, {}, 0, 0, "")


def compare_record(record: Record, settings: Settings, progress: Progress | None = None) -> Comparison:
    steps = {step.day: step for step in record.steps}  # of several in a day, the last stands
    decided = {step.day: step for step in record.steps if step.decision}
    start, end = min(steps), record.closes[-1].day
    decider = build_decider(settings, open_source(settings, progress), (start, end))
    backtest = run_backtest(settings, start, end, decider=decider, progress=progress)

    unhalted = settings.replace(drawdown_halt=None)  # the record's days already show any halt
    retimed = run_backtest(unhalted, start, end, decider=decider, days=dict.fromkeys(decided, unhalted))
    traded = {fill.symbol for fill in record.fills}.union(*(step.run.targets for step in record.steps))
    decider.feed.market(start, traded)
    as_planned = {day: unhalted.replace(**_of(step, PLANNING.__contains__)) for day, step in steps.items()}
    shadow = run_backtest(unhalted, start, end, decider=Recorded(decider, steps), days=as_planned)

    missed = missed_orders(record, shadow)
    chain = {"backtest": backtest.returns, "timing": retimed.returns, "decisions": shadow.returns}
    chain |= execution_steps(record, shadow, missed)
    growth = (1 + pd.DataFrame(chain).fillna(0.0)).cumprod()
    parts = {name: float(now - before) for (_, before), (name, now) in pairwise(growth.iloc[-1].items())}
    findings = _timing(backtest, list(decided)) + _decisions(record.steps, retimed)
    findings += [Finding(day, "missed_fills", some(orders)) for day, orders in missed.items()]
    return Comparison(
        record.account,
        backtest.name,
        pd.DataFrame({"live": growth.iloc[:, -1], "backtest": growth["backtest"]}),
        {name: parts[name] for name in sorted(parts, key="other".__eq__)},
        sorted(findings, key=lambda finding: finding.date),
    )


def _timing(backtest: Backtest, live: Sequence[date]) -> list[Finding]:
    due = set(backtest.targets.index.date)
    return [
        Finding(day, "timing", f"only the {'backtest' if day in due else 'bot'} rebalanced")
        for day in due.symmetric_difference(live)
    ]


def _decisions(steps: Sequence[Step], retimed: Backtest) -> list[Finding]:
    today = {run.started_at.date(): decision for run, decision in retimed.rebalances}
    present, findings = material(retimed.settings.public()), []
    for step in steps:
        then, now = step.decision, today.get(step.day)
        if not then or not now:
            text = "today's data allows no decision" if then else "the account was flattened"
            findings.append(Finding(step.day, "decisions", text))
            continue
        moved = sum(
            abs(then.targets.get(s, 0) - now.targets.get(s, 0)) for s in {*then.targets, *now.targets}
        )
        changed = _of(step, lambda name: name in present and name not in NOT_DECIDING)
        changed = {name: value for name, value in changed.items() if value != present[name]}
        if moved > SAME or changed.keys() & set(PLANNING):
            if changed:
                cause = "it ran with " + some((f"{name}={value}" for name, value in changed.items()), 3)
            elif then.data_hash != now.data_hash:
                cause = "the data has been revised since"
            else:
                cause = "an earlier decision, the regime's data, or the strategy's code or file differs"
            findings.append(
                Finding(step.day, "decisions", f"targets differ by {moved:.1%} of equity: {cause}")
            )
    return findings


def _of(step: Step, wanted: Callable[[str], bool]) -> dict[str, Any]:
    return {name: value for name, value in step.run.settings.items() if wanted(name)}
