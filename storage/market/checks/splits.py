"""Prices against the splits that the source lists, and the splits that only the adjusted close reveals."""

from itertools import compress
from math import isnan, log
from typing import NamedTuple

import numpy as np

from storage.market.adjust import simple_ratio
from storage.market.checks.bars import OHLC, Bars, times
from storage.market.checks.dividends import factor_steps, listed_yield
from storage.market.market import Split

CLEAR = log(1.4)  # a split of this size can be told from a bad day in any stock
SMALLEST = 0.03
REAL_MOVE = log(1.2)  # real prices have moved nearly this far on an ex-date, so less proves nothing
NEARBY = 5  # bars by which the step may miss the listed day
NEWS = 4  # times the usual dollar volume: a step on so much trading is real, and no misdated split
COMMON = (1.25, 4 / 3)


class Rescaling(NamedTuple):
    column: int
    row: int  # the first on the new scale
    ratio: float


def list_splits(bars: Bars) -> None:
    if (ratios := bars.tables.pop("split", None)) is not None:
        columns, rows = bars.cells(lambda rows: (ratios[rows] > 0) & (ratios[rows] != 1))
        bars.splits += [
            Split(bars.symbols[column], bars.dates[row].item(), _tidy(ratios[row, column], 1e-4))
            for column, row in zip(columns, rows, strict=True)
        ]


def check_splits(bars: Bars) -> None:
    """Puts all of a symbol's bars on the scale of its last."""
    applied = _follow_listed(bars) + _follow_adjusted_close(bars)
    for column, row, ratio in applied if _volume_is_as_traded(bars, applied) else ():
        bars.scale(column, slice(row), ["volume"], ratio)
    bars.rescaled = bool(applied)


def _follow_listed(bars: Bars) -> list[Rescaling]:
    columns = {symbol: column for column, symbol in enumerate(bars.symbols)}
    listed, splits = [], sorted(set(bars.splits))
    for symbol, day, ratio in compress(splits, _may_show(bars, splits, columns)) if splits else ():
        priced = bars.priced(columns[symbol])
        index = int(np.searchsorted(bars.dates[priced], np.datetime64(day)))
        if 0 < index < len(priced):
            listed.append((columns[symbol], priced, index, ratio))
    # Small splits drown in a day's move, but a file treats all its splits alike.
    sizes = np.log([ratio for *_, ratio in listed])
    falls = [
        -bars.move(column, priced[index - 1], priced[index], "open") for column, priced, index, _ in listed
    ]
    as_traded = not bars.adjusted and bool(sizes @ falls > sizes @ sizes / 2)
    return [found for split in listed if (found := _follow(bars, *split, as_traded))]


def _may_show(bars: Bars, splits: list[Split], columns: dict[str, int]) -> np.ndarray:
    """False for the splits of adjusted prices around which neither close moves by half as much."""
    symbols, days, ratios = zip(*splits, strict=True)
    rows = np.searchsorted(bars.dates, np.array(days, dtype="datetime64[D]"))
    around = (rows + np.arange(-NEARBY - 1, NEARBY + 1)[:, None]).clip(0, len(bars.dates) - 1)
    cells = around, [columns[symbol] for symbol in symbols]
    reach = np.maximum(*(np.ptp(np.log(table[cells]), axis=0) for table in (bars.close, bars.adj_close)))
    return ~(reach < np.abs(np.log(ratios)) / 2) | (not bars.adjusted)


def _follow(
    bars: Bars, column: int, priced: np.ndarray, index: int, ratio: float, as_traded: bool
) -> Rescaling | None:
    """Undoes a split that still shows in the close or the adjusted close, or that was applied twice."""
    size = log(ratio)
    if abs(size) > CLEAR:
        near = range(max(index - NEARBY, 1), min(index + NEARBY + 1, len(priced)))
        exact = (i for i in near if abs(abs(bars.move(column, priced[i - 1], priced[i]) / size) - 1) < 0.1)
        quiet = (i for i in exact if not bars.activity(column, priced[i]) > NEWS * max(ratio, 1))
        index = min(quiet, key=lambda i: abs(i - index), default=index)
    previous, row = priced[index - 1 : index + 1].tolist()
    opening, fall, adjusted_fall = (
        -bars.move(column, previous, row, name) / size for name in ("open", "close", "adj_close")
    )
    # How many times the split shows in the close, and how many more than in the adjusted close.
    shown, apart = _count(fall) or (_count(opening) if abs(size) > CLEAR else 0), _count(fall - adjusted_fall)
    least = REAL_MOVE if bars.adjusted else SMALLEST
    is_clear = abs(size) > CLEAR or abs(size) > max(5 * bars.swing(column, row), least)
    name = f"its {ratio:g}:1 split" if ratio > 1 else f"its 1:{1 / ratio:.6g} split"
    if not is_clear or (shown != _count(opening) and abs(size) < CLEAR):
        shown = int(apart == 1 or (as_traded and isnan(adjusted_fall)))
        alike = 0.5 < abs(opening) < 1.5 and (abs(size) > 2 * SMALLEST or abs(fall - opening) < 0.25)
        if alike and abs(size) > SMALLEST and not (shown or apart):
            bars.fault(column, row, f"the price moves {times(-fall * size)}, like {name}", "kept", size)
    if shown - apart:
        bars.scale(column, slice(row), ["adj_close"], ratio ** (apart - shown))
    if shown < 0 or (shown and not as_traded) or (shown - apart and not isnan(adjusted_fall)):
        how = "applied twice to" if min(shown, shown - apart) < 0 else "missing from"
        bars.fault(
            column, row, f"{name} is {how} the earlier {'prices' if shown else 'adj_close'}", "repaired", size
        )
    return _rescale(bars, column, row, ratio**shown) if shown else None


def _count(splits: float) -> int:
    return round(splits) if 2 / 3 < abs(splits) < 4 / 3 else 0


def _follow_adjusted_close(bars: Bars) -> list[Rescaling]:
    """Where the close steps and the adjusted close does not, by more than a payout explains."""
    found = []
    for column, previous, row, size in factor_steps(bars, 0.1).each():
        fall, ratio = -bars.move(column, previous, row), _tidy(np.exp(size), 0.015)
        if log(ratio) > size + 0.002:  # a dividend on the same day can only add to the step
            ratio = float(np.exp(size))
        # Anything else is a spin-off or a special dividend, and is paid out as such.
        is_split = ratio < 1 or (ratio >= 1.5 and (2 * ratio).is_integer())
        is_split |= not bars.adjusted and (ratio > 1.9 or ratio in COMMON)
        if (
            listed_yield(bars, column, previous, row) > size / 4 > 0
            or abs(size - fall) >= abs(fall)
            or not is_split
        ):
            continue
        problem = f"the close moves {times(-fall)} and adj_close does not"
        if bars.adjusted and len(bars.dates) - row <= NEARBY:  # the newest bars are the likelier to be wrong
            bars.scale(column, slice(row, None), OHLC, np.exp(size))
            bars.fault(column, row, problem, "repaired", size, len(bars.dates) - 1)
        else:
            bars.fault(column, row, f"{problem}, as in a split that is not listed", "repaired", size)
            bars.splits.append(Split(bars.symbols[column], bars.dates[row].item(), ratio))
            found.append(_rescale(bars, column, row, ratio))
    return found


def _rescale(bars: Bars, column: int, row: int, ratio: float) -> Rescaling:
    for name in bars.tables.keys() & {*OHLC, "dividend", "gain"}:
        bars.tables[name][:row, column] /= ratio
    return Rescaling(column, row, ratio)


def _tidy(ratio: float, within: float) -> float:
    return simple_ratio(ratio, within) or float(ratio)


def _volume_is_as_traded(bars: Bars, applied: list[Rescaling]) -> bool:
    """Some vendors adjust volume and not prices. As traded, it changes by about the ratio of each split."""
    volume, sizes, rises = bars.tables["volume"], [], []
    for column, row, ratio in applied:
        before, after = volume[max(row - 40, 0) : row, column], volume[row : row + 40, column]
        if (before > 0).any() and (after > 0).any():
            sizes.append(log(ratio))
            rises.append(log(np.median(after[after > 0]) / np.median(before[before > 0])))
    weight = np.dot(sizes, sizes)
    if weight < CLEAR**2 or np.dot(sizes, rises) > 0.4 * weight:
        return True
    bars.notes.append("The volumes were already adjusted for splits, though the prices were not.")
    return False
