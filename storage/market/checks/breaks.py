"""Lasting steps that nothing explains: a split that is not listed, a change of units, or another company."""

from math import log

import numpy as np

from storage.market.checks.bars import LONG_GAP, SURGE, Bars, times, wrong_unit
from storage.market.market import BENCHMARK

ODD = log(1.4)
HALT, TWO_MONTHS = np.timedelta64(5, "D"), np.timedelta64(60, "D")  # from one bar to the next
OTHER_COMPANY = log(1.25)  # the least change of price over so long a gap; over a shorter one, double
BRIEF = 5  # bars


def is_impossible(bars: Bars, column: int, row: int, size: float) -> bool:
    """Whether a move looks like a change of scale. News of that size would bring a flood of trading.

    In doubt a fall counts as real, so that no loss is hidden.
    """
    factor, activity = float(np.exp(size)), bars.activity(column, row)
    if wrong_unit(factor, 1, 0.15):
        return True
    if factor > 1:
        return (factor > 1.9 and activity < 0.65) or (factor > 4.5 and not activity > SURGE)
    # After a split, a calm day's trading has as many more shares as the price is lower.
    spread = bars.tables["high"][row, column] / bars.tables["low"][row, column]
    ratio = max(round(1 / factor), 2)
    like_a_split = abs(log(ratio * factor)) < 0.06 and abs(np.log(activity / ratio)) < 0.5 and spread < 1.1
    return bool(like_a_split and (ratio > 2 or spread > 1)) or (factor < 1 / 25 and not activity > SURGE)


def check_breaks(bars: Bars) -> None:
    """One column holds one security, on one scale: what follows a break is missing."""
    for column, previous, row, size in bars.steps("adj_close", np.exp(ODD) - 1).each():
        away = bars.dates[row] - bars.dates[previous] >= LONG_GAP
        if not (away or abs(size) > ODD) or not bars.close[row, column] > 0:
            continue
        if away:
            problem = f"no bars since {bars.dates[previous]}, and then a price {times(size)} away"
            is_months = bars.dates[row] - bars.dates[previous] >= TWO_MONTHS
            broken = (
                abs(size) > (OTHER_COMPANY if is_months else log(2)) and bars.symbols[column] != BENCHMARK
            )
            cause = "another company may have the ticker"
        else:
            problem, broken = f"the price moves {times(size)}", is_impossible(bars, column, row, size)
            cause = "it looks unadjusted for a split, or in other units"
        # Trading is halted for bad news, so a fall of any size may follow, unless the gap is one of months.
        after_halt = size < 0 and HALT <= bars.dates[row] - bars.dates[previous] < TWO_MONTHS
        if broken and not after_halt:
            _cut(bars, column, row, size, f"{problem}: {cause}")
        elif away or broken:
            bars.fault(column, row, problem, "kept", size)
        elif _is_odd(bars, column, previous, row, size):
            bars.fault(
                column,
                row,
                f"{problem} overnight on little trading, as if unadjusted for a split",
                "kept",
                size,
            )


def _is_odd(bars: Bars, column: int, previous: int, row: int, size: float) -> bool:
    quiet = not bars.activity(column, row) > SURGE * max(np.exp(-size), 1)
    overnight = (
        abs(bars.move(column, previous, row, "open") - bars.move(column, previous, row)) < abs(size) / 4
    )
    return quiet and overnight and abs(size) > 10 * bars.swing(column, row)


def _cut(bars: Bars, column: int, row: int, size: float, problem: str) -> None:
    priced = bars.priced(column)
    earlier = int(np.searchsorted(priced, row))
    if earlier <= BRIEF < len(priced) - earlier:  # a few stray bars must not cost the rest
        bars.remember(column, range(priced[0], row), row, row)
        problem = f"its first bars do not fit those from {bars.dates[row]}, when {problem}"
        bars.fault(column, priced[0], problem, "missing", size, row - 1)
    else:
        bars.fault(column, row, problem, "missing", size, priced[-1])
        bars.scale(column, slice(row, None), ["volume"], np.nan)
