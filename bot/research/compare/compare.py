"""The live record against a backtest of the same dates.

The backtest becomes the record one cause at a time, and each part is the change in total return at its step,
so the parts sum to the gap.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from itertools import accumulate, pairwise
from math import log
from operator import mul
from typing import Any

import numpy as np
import pandas as pd

from bot.decision.decider import NO_PAST, Decider, Past, build_decider
from bot.decision.sources import open_source
from bot.research.backtest import Backtest, run_backtest
from bot.research.compare.record import LiveRecord, Step
from bot.research.variants import material
from bot.settings import Settings
from storage.ledger.decisions import Decision
from storage.ledger.records import Fill
from storage.market.calendar import local_day
from storage.market.market import Market, Progress
from storage.wording import some

SAME = 1e-4  # the share of equity by which two sets of targets may differ through rounding
PLANNING = ("cash_buffer", "min_trade", "max_capital")
# They change no decision. What they do change is told apart as timing or costs.
NOT_DECIDING = ("starting_cash", "cost_bps", "annual_drag", "rebalance_day", "drawdown_halt")
DUST = 0.001  # of the account: a smaller flow explains nothing
NO_SLIPPAGE = log(1.4)  # a fill this far from the open is on another scale, by a split that nobody lists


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
        super().__init__(model.allocations, model.loader, model.settings)
        self._steps = steps

    def decide(self, as_of: date, trade_date: date, past: Past = NO_PAST) -> Decision:
        decision = self._steps[trade_date].decision
        return replace(decision) if decision else Decision(as_of, None, {}, [], {}, {}, {}, 0, 0, "")


def compare_record(record: LiveRecord, settings: Settings, progress: Progress | None = None) -> Comparison:
    steps = {step.day: step for step in record.steps}  # of several in a day, the last stands
    decided = {step.day: step for step in record.steps if step.decision}
    start, end = min(steps), record.closes[-1].day
    decider = build_decider(settings, open_source(settings, progress), (start, end))
    backtest = run_backtest(settings, start, end, decider=decider, progress=progress)

    unhalted = settings.replace(drawdown_halt=None)  # the record's days already show any halt
    retimed = run_backtest(unhalted, start, end, decider=decider, days=dict.fromkeys(decided, unhalted))
    traded = {fill.symbol for fill in record.fills}.union(*(step.run.targets for step in record.steps))
    decider.loader.market(start, traded)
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


def execution_steps(
    record: LiveRecord, shadow: Backtest, missed: dict[date, list[str]]
) -> dict[str, pd.Series]:
    """Daily returns that lead from the shadow's to the live account's, each with one more cause in it.

    They are found backwards, by taking each cause out of the live returns.
    """
    live, idle = record.equity, _idle_deposits(record)
    capital = (live["equity"] / (1 + live["paid"])).where(lambda morning: morning > 0)
    at_work = (capital - idle).where(lambda rest: rest > 0, capital)
    undiluted = (live["returns"] * capital / at_work).fillna(live["returns"])

    rate, market = float(shadow.settings.cost_bps) / 10_000, shadow.decider.loader.market(shadow.start)
    dollars = pd.DataFrame(
        [(float(f.fee) - round(rate * float(f.value), 2), _slippage(f, market)) for f in record.fills],
        pd.DatetimeIndex([local_day(fill.at) for fill in record.fills]),
        ["fees", "slippage"],
        dtype=float,
    )
    lost = dollars.groupby(level=0).sum().reindex(live.index).div(at_work, axis=0).fillna(0.0)
    ideal = shadow.returns.reindex(live.index, fill_value=0.0)
    unexplained = undiluted + lost.sum(axis=1) - ideal

    # A miss also shrinks other orders, so all that still differs counts, until the next rebalance mends it.
    short = _short_of_plan(record, missed)
    # A deposit misses the night before the rebalance that invests it, and pays for its purchases.
    investing = (idle == 0) & ((idle.shift(fill_value=0.0) + live["flow"]).abs() > DUST * capital)
    undiluted -= unexplained.where(investing & ~short, 0.0)
    return {
        "other": ideal + unexplained.mask(short | investing, 0.0),
        "missed_fills": undiluted + lost.sum(axis=1),
        "slippage": undiluted + lost["fees"],
        "costs": undiluted,
        "deposits": live["returns"],
        "dividends": live["paid"],
    }


def missed_orders(record: LiveRecord, shadow: Backtest) -> dict[date, list[str]]:
    """By rebalance, the trades that were not filled in their own session although the shadow's were."""
    shadows = {run.started_at.date(): run for run, _ in shadow.rebalances}
    missed = {}
    for step in {step.day: step for step in record.steps}.values():
        excused = shadows[step.day].notes if step.day in shadows else {}
        if found := [f"{symbol} ({why})" for symbol, why in _unfilled(step).items() if symbol not in excused]:
            missed[step.day] = found
    return missed


def _unfilled(step: Step) -> dict[str, str]:
    last = {order.symbol: order for order in step.orders if local_day(order.sent_at) == step.day}
    late = {o.symbol for o in step.orders if o.filled_quantity and local_day(o.sent_at) > step.day}
    found = {trade.symbol: f"{trade.side} not sent" for trade in step.run.trades if trade.symbol not in last}
    found |= step.run.notes
    found |= {symbol: f"{o.side} {o.status}" for symbol, o in last.items() if o.status != "filled"}
    return found | dict.fromkeys(sorted(late), "filled in a later session")


def _short_of_plan(record: LiveRecord, missed: dict[date, list[str]]) -> pd.Series:
    """From each rebalance that missed a fill through the day of the next."""
    governing = pd.Series({pd.Timestamp(step.day): step.day in missed for step in record.steps})
    short = governing.reindex(record.equity.index, method="ffill", fill_value=False)
    return short | short.shift(fill_value=False)


def _idle_deposits(record: LiveRecord) -> pd.Series:
    """Money paid in, or taken out, since the last rebalance: it dilutes the return until the next."""
    flows = record.equity["flow"]
    trading = flows.index.isin(pd.DatetimeIndex([step.day for step in record.steps]))
    return flows.mask(trading, 0.0).groupby(np.cumsum(trading)).cumsum()


def _slippage(fill: Fill, market: Market) -> float:
    """The dollars lost by not filling at that session's open."""
    day, column = local_day(fill.at), market.columns.get(fill.symbol)
    row, value = market.rows_through(day) - 1, float(fill.value)
    if column is None or market.days[row] != day or not market.open[row, column] > 0 or not value:
        return 0.0
    # Today's prices are divided by later splits. The fill's were too, for those that its source knew of.
    later = [s.ratio for s in sorted(market.splits) if s.symbol == market.symbols[column] and s.day > day]
    at_open = float(fill.quantity) * market.open.item(row, column)
    at_open *= min(accumulate(later[::-1], mul, initial=1.0), key=lambda k: abs(log(at_open * k / value)))
    if abs(log(at_open / value)) > NO_SLIPPAGE:
        return 0.0
    return (value - round(at_open, 2)) * (1 if fill.side == "buy" else -1)
