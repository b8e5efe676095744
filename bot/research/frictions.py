"""What sets a live account apart from a shadow: a backtest of the same decisions on the same days."""

from datetime import date
from itertools import accumulate
from math import log
from operator import mul

import numpy as np
import pandas as pd

from bot.research.backtest import Backtest
from bot.research.record import Record, Step
from storage.ledger.records import Fill
from storage.market.calendar import local_day
from storage.market.market import Market

DUST = 0.001  # of the account: a smaller flow explains nothing
NO_SLIPPAGE = log(1.4)  # a fill this far from the open is on another scale, by a split that nobody lists


def execution_steps(record: Record, shadow: Backtest, missed: dict[date, list[str]]) -> dict[str, pd.Series]:
    """Daily returns that lead from the shadow's to the live account's, each with one more cause in it.

    They are found backwards, by taking each cause out of the live returns.
    """
    live, idle = record.equity, _idle_deposits(record)
    capital = (live["equity"] / (1 + live["paid"])).where(lambda morning: morning > 0)
    at_work = (capital - idle).where(lambda rest: rest > 0, capital)
    undiluted = (live["returns"] * capital / at_work).fillna(live["returns"])

    rate, market = float(shadow.settings.cost_bps) / 10_000, shadow.decider.feed.market(shadow.start)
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


def missed_orders(record: Record, shadow: Backtest) -> dict[date, list[str]]:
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
    found = {leg.symbol: f"{leg.side} not sent" for leg in step.run.legs if leg.symbol not in last}
    found |= step.run.notes
    found |= {symbol: f"{o.side} {o.status}" for symbol, o in last.items() if o.status != "filled"}
    return found | dict.fromkeys(sorted(late), "filled in a later session")


def _short_of_plan(record: Record, missed: dict[date, list[str]]) -> pd.Series:
    """From each rebalance that missed a fill through the day of the next."""
    governing = pd.Series({pd.Timestamp(step.day): step.day in missed for step in record.steps})
    short = governing.reindex(record.equity.index, method="ffill", fill_value=False)
    return short | short.shift(fill_value=False)


def _idle_deposits(record: Record) -> pd.Series:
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
