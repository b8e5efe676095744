"""Prices that leave their level and come back to it. Only the bar that comes back can show that."""

from collections.abc import Iterator
from math import isnan, log

import numpy as np

from storage.market.checks.bars import OHLC, SURGE, Bars, Steps, times, wrong_unit
from storage.market.checks.breaks import is_impossible
from storage.market.checks.dividends import UNPAID, factor_steps
from storage.market.market import BENCHMARK, PRICES

BRIEF = 5  # bars
ONE_DAY, SEVERAL_DAYS, UNWITNESSED, HUGE = log(1.09), log(1.25), log(1.5), log(3)
SWINGS = 5
MARKET_WIDE = 0.04  # a move of SPY
BUSY = 1.8  # times the usual volume
Excursion = tuple[int, int, int, int, float, float]  # column; rows before, first and after; steps in and out


def check_adjusted_spikes(bars: Bars) -> None:
    """Where the close and the adjusted close part for a while, the steadier one shows the other's value."""
    for column, previous, first, after, size, _ in _excursions(factor_steps(bars), 0.25):
        last, rows = after - 1, slice(first, after)
        back = bars.before(column, after) or last
        in_close = (bars.move(column, previous, first) - bars.move(column, back, after)) / 2
        factor = bars.adj_close[previous, column] / bars.close[previous, column]
        if abs(in_close + size) < abs(in_close) and abs(size) > 3 * bars.swing(column, first):
            if after - first <= BRIEF:  # or else it is a split, and a reverse split after it
                bars.scale(column, rows, OHLC, np.exp(size))
                bars.fault(
                    column, first, f"the close is {times(-size)} off adj_close", "repaired", size, last
                )
        elif after - first <= BRIEF or abs(size) > 3 * bars.swing(column, first):
            if 0 < size < UNPAID:  # until then it passed for a dividend
                bars.remember(column, range(first, after), after, previous)
            if after - first <= BRIEF:
                bars.adj_close[rows, column] = bars.close[rows, column] * factor
            else:
                bars.scale(column, rows, ["adj_close"], np.exp(-size))
            bars.fault(column, first, f"adj_close is {times(size)} off the close", "repaired", size, last)


def check_spikes(bars: Bars) -> None:
    steps = bars.steps("close", np.exp(ONE_DAY) - 1)
    for excursion in _excursions(steps, 0.5, BRIEF):
        _judge(bars, *excursion)
    steps = steps.where(np.abs(steps.sizes) > HUGE)
    for column, previous, first, after, size, back in _excursions(steps, 0.1):
        unknown = isnan(bars.activity(column, first))
        split = any(s.symbol == bars.symbols[column] and s.day == bars.dates[after] for s in bars.splits)
        steady = abs(bars.move(column, previous, first, "adj_close")) < HUGE
        if after - first > BRIEF and not (split or steady or (unknown and abs(size) < 2 * HUGE)):
            _judge(bars, column, previous, first, after, size, back)


def _excursions(steps: Steps, slack: float, longest: float = np.inf) -> Iterator[Excursion]:
    """Steps that one of the next few undoes, to within `slack` of its size. They do not overlap."""
    columns, previous, rows, sizes = steps
    undone_by = np.zeros(len(rows), dtype=int)
    for ahead in (3, 2, 1):
        a, b = slice(None, -ahead), slice(ahead, None)
        undone = np.abs(sizes[a] + sizes[b]) < slack * np.minimum(np.abs(sizes[a]), np.abs(sizes[b]))
        undone_by[a][undone & (columns[a] == columns[b]) & (rows[b] - rows[a] <= longest)] = ahead
    free = 0
    for i in np.flatnonzero(undone_by).tolist():
        j = i + undone_by[i]
        # Of two steps that share a bar, the larger pair is the excursion.
        outdone = undone_by[j] and abs(sizes[j + undone_by[j]] + sizes[j]) < abs(sizes[i] + sizes[j]) / 2
        if i >= free and not outdone:
            free = j + 1
            yield int(columns[i]), int(previous[i]), int(rows[i]), int(rows[j]), sizes.item(i), sizes.item(j)


def _judge(bars: Bars, column: int, previous: int, first: int, after: int, size: float, back: float) -> None:
    """A real reversal comes with heavy trading or in a wild market, and unfolds within the day."""
    least, days = min(abs(size), abs(back)), after - first
    last = bars.before(column, after)
    if last is None or last < first or not bars.close[previous, column] > 0:
        return
    if (
        least < (ONE_DAY if days == 1 else SEVERAL_DAYS)
        or bars.move(column, last, after, "open") / back < 0.5
    ):
        return
    activity = bars.activity(column, first, first if days > BRIEF else after)
    unit = wrong_unit(np.exp((size - back) / 2), 1, 0.1)
    if not unit and activity > SURGE * 1.2:
        return
    around = (first, 40), (after + 21, 20)
    if least < HUGE and any(least < SWINGS * bars.swing(column, *span) for span in around):
        return
    if least < UNWITNESSED and _with_the_market(bars, column, previous, first, size):
        return
    problem = f"the price moves {times(size)} and is back on {bars.dates[after]}"
    exact = abs(size + back) < least / 10
    traded = not activity < BUSY or bars.move(column, previous, first, "open") / size < 0.5
    if traded and not (least > HUGE or (least > UNWITNESSED and exact)):
        bars.fault(column, first, problem, "kept", size, last)
        return
    bars.remember(
        column, range(first, after), after, previous, trusted=not is_impossible(bars, column, first, size)
    )
    if unit:
        bars.scale(column, slice(first, after), PRICES, 1 / unit)
    bars.fault(column, first, problem, "repaired" if unit else "missing", size, last)


def _with_the_market(bars: Bars, column: int, previous: int, row: int, size: float) -> bool:
    if BENCHMARK not in bars.symbols or (index := bars.symbols.index(BENCHMARK)) == column:
        return False
    return bars.move(index, previous, row) * np.sign(size) > MARKET_WIDE
