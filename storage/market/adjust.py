"""Turns raw bars into the adjusted prices of a Market, and reads splits and dividends back from those."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from storage.market import calendar
from storage.market.grid import Grid
from storage.market.market import FIELDS, Market, Split
from storage.market.symbols import Tickers
from storage.wording import some

PRICES = ("open", "high", "low", "close")
WHOLE = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100], dtype=float)
USUAL = np.append(WHOLE, [1.25, 4 / 3, 1.5, 2.5])
CLEAR = np.log(1.4)  # a smaller split cannot be told from a bad day
FLOAT_NOISE = 1e-5  # single-precision prices imply false yields of up to 1e-6


@dataclass
class Bars:
    """Raw tables of bars, before they become a Market. Each step changes the tables in place."""

    dates: np.ndarray
    symbols: list[str]
    tables: dict[str, np.ndarray]
    splits: list[Split] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, grid: Grid) -> "Bars":
        names = dict.fromkeys(["close", *FIELDS, *sorted(grid.fields)])
        return cls(grid.dates, grid.symbols, {name: grid.table(name) for name in names})

    def market(self, **rest: Any) -> Market:
        fields: dict[str, Any] = {name: self.tables[name] for name in FIELDS}
        return Market(self.dates, tuple(self.symbols), **fields, **rest)

    def keep(self, rows: np.ndarray, columns: np.ndarray | None = None) -> None:
        if not rows.all():
            self.dates = self.dates[rows]
            for name, table in self.tables.items():
                self.tables[name] = table[rows]
        if columns is not None and not columns.all():
            self.symbols = [symbol for symbol, kept in zip(self.symbols, columns, strict=True) if kept]
            for name, table in self.tables.items():
                self.tables[name] = table.compress(columns, axis=1)

    def note(self, columns: ArrayLike, text: str) -> None:
        if np.any(columns):
            self.notes.append(text.format(some(self.symbols[c] for c in np.flatnonzero(columns))))


def drop_impossible(bars: Bars) -> None:
    """A price of zero or less would wreck every return that touches it; as a missing bar it does no harm."""
    close, adjusted = bars.tables["close"], bars.tables["adj_close"]
    alone = np.isnan(close).all(axis=0)
    close[:, alone] = adjusted[:, alone]
    wrong = (close <= 0) | (adjusted <= 0) | np.isinf(close) | np.isinf(adjusted)
    if wrong.any():
        rows = wrong.argmax(axis=0)
        found = (f"{bars.symbols[c]} ({bars.dates[rows[c]]})" for c in np.flatnonzero(wrong.any(axis=0)))
        bars.notes.append(f"Bars with a non-positive or infinite price count as missing: {some(found)}.")
        for name in FIELDS:
            bars.tables[name][wrong] = np.nan


def drop_closed_days(bars: Bars) -> None:
    days, close = bars.dates.tolist(), bars.tables["close"]
    if not days:
        return
    sessions = {day for day, _, _ in calendar.sessions(days[0], days[-1])}
    is_open = np.array([d in sessions if d >= calendar.FIRST_DAY else d.weekday() < 5 for d in days])
    if (priced := ~is_open & ~np.isnan(close).all(axis=1)).any():
        bars.notes.append(
            f"Bars on days the NYSE was closed are left out: {some(map(str, bars.dates[priced]))}."
        )
    bars.keep(is_open)


def join_renamed(bars: Bars, tickers: Tickers) -> None:
    """Bars under a former ticker lead into those under the newer, unless they are another security's."""
    column = {symbol: index for index, symbol in enumerate(bars.symbols)}
    close, adjusted = bars.tables["close"], bars.tables["adj_close"]
    kept = np.ones(len(column), dtype=bool)
    for chain in sorted({tickers.names(symbol) for symbol in column}):
        new, *older = (column[name] for name in chain if name in column)
        for old in older:
            first = int((close[:, new] > 0).argmax())
            last = np.flatnonzero(close[: first + 1, old] > 0)[-1:]
            if not len(last) or abs(close[first, old] / close[first, new] - 1) > 0.01:
                continue
            step = adjusted[first, new] / close[first, new] * close[last, old] / adjusted[last, old]
            adjusted[:, old] *= np.nan_to_num(step, nan=1)
            for table in bars.tables.values():
                table[:first, new] = table[:first, old]
            kept[old] = False
    bars.keep(np.ones(len(bars.dates), dtype=bool), kept)


def apply_splits(bars: Bars) -> None:
    """Adjust as-traded prices for the splits that a split column or the adjusted close reveals."""
    tables, suspects = bars.tables, []
    for column, symbol in enumerate(bars.symbols):
        rows = np.flatnonzero(tables["close"][:, column] > 0)
        fall, true_fall = (-np.diff(np.log(tables[name][rows, column])) for name in ("close", "adj_close"))
        step = np.where(np.isnan(true_fall), fall, fall - true_fall)  # the part that holders did not lose
        listed = tables["split"][rows[1:], column] if "split" in tables else np.zeros(len(step))
        ratios = {i: round(float(listed[i]), 4) for i in np.flatnonzero((listed > 0) & (listed != 1))}
        sizes = np.log(list(ratios.values()))
        # Some vendors list splits beside prices that are already adjusted for them.
        unapplied = dict(ratios) if step[list(ratios)] @ sizes > sizes @ sizes / 2 else {}
        for i in set(np.flatnonzero((np.abs(step) > 0.2) & (np.abs(fall) > 0.1))) - unapplied.keys():
            if not np.isnan(true_fall[i]):
                if abs(true_fall[i]) < abs(fall[i]) and (
                    ratio := nearest_ratio(np.exp(step[i]), USUAL, 0.015)
                ):
                    ratios[i] = unapplied[i] = ratio
            elif nearest_ratio(np.exp(fall[i]), WHOLE, 0.06):
                suspects.append(f"{symbol} ({bars.dates[rows[i + 1]]})")
        for i in np.flatnonzero(np.abs(true_fall) > 0.6):
            if nearest_ratio(np.exp(true_fall[i]), WHOLE, 0.06):
                suspects.append(f"{symbol} ({bars.dates[rows[i + 1]]})")
        for i, ratio in unapplied.items():
            for name in {*PRICES, "dividend"} & tables.keys():
                tables[name][: rows[i + 1], column] /= ratio
            tables["volume"][: rows[i + 1], column] *= ratio
        bars.splits += [Split(symbol, bars.dates[rows[i + 1]].item(), r) for i, r in ratios.items()]
    if suspects:
        bars.notes.append(
            f"Prices look unadjusted for a split: {some(suspects)}. Unless those moves are real, "
            "add an adj_close or split column."
        )


def fill_gaps(bars: Bars) -> None:
    """Give every bar that has a close its other prices. An unknown volume stays NaN."""
    tables, close = bars.tables, bars.tables["close"]
    priced = close > 0
    no_dividends = np.zeros(len(bars.symbols), dtype=bool)
    for column in np.flatnonzero((priced & np.isnan(tables["adj_close"])).any(axis=0)):
        rows = np.flatnonzero(priced[:, column])
        prices = close[rows, column]
        factor = tables["adj_close"][rows, column] / prices
        if len(known := np.flatnonzero(factor > 0)):
            factor = factor[known[np.maximum(np.searchsorted(known, np.arange(len(rows)), "right") - 1, 0)]]
        else:
            paid = tables["dividend"][rows, column] if "dividend" in tables else np.full(len(rows), np.nan)
            no_dividends[column] = np.isnan(paid).all()
            left = 1 - np.nan_to_num(paid[1:]) / prices[:-1]
            factor = np.append(np.cumprod(np.where(left > 0, left, 1)[::-1])[::-1], 1)
        tables["adj_close"][rows, column] = prices * factor
    bars.note(
        no_dividends, "No adjusted close for {}: returns lack dividends, unless the closes include them."
    )

    bars.note(
        priced.any(axis=0) & np.isnan(tables["volume"]).all(axis=0),
        "No volumes for {}: liquidity is unknown.",
    )
    has_open = tables["open"] > 0
    bars.note(
        priced.any(axis=0) & ~has_open.any(axis=0), "No opening prices for {}: trades fill at the close."
    )
    np.copyto(tables["open"], close, where=priced & ~has_open)
    for name, pick in (("high", np.maximum), ("low", np.minimum)):
        if (gaps := priced & ~(tables[name] > 0)).any():
            tables[name][gaps] = pick(tables["open"][gaps], close[gaps])


def nearest_ratio(fall: float, ratios: np.ndarray, tolerance: float) -> float | None:
    """The split, or reverse split, that divides a price by about `fall`."""
    both = np.append(ratios, 1 / ratios)
    misses = np.abs(np.log(both / fall))
    return float(both[misses.argmin()]) if misses.min() < tolerance else None


def shows_in_prices(market: Market, split: Split) -> bool:
    """Whether prices step by a known split, because the vendor missed it or applied it twice."""
    row, column = market.rows_through(split.day) - 1, market.columns.get(split.symbol)
    if column is None or row < 1 or abs(np.log(split.ratio)) < CLEAR or market.days[row] != split.day:
        return False
    prices = np.array([table[row - 1 : row + 1, column] for table in (market.close, market.adj_close)])
    if not (prices > 0).all():
        return False
    fall, adjusted_fall = np.log(prices[:, 0] / prices[:, 1]) / np.log(split.ratio)  # in splits
    return bool(abs(fall - 1) < 1 / 3 or abs(adjusted_fall + 1) < 1 / 3)


def dividend_yields(market: Market, rows: slice, columns: np.ndarray) -> np.ndarray:
    """Each session's dividend as a fraction of the last close before it; zero on most."""
    lead = min(rows.start, 10)  # reaches back over a few missing bars
    block = slice(rows.start - lead, rows.stop)
    close, adjusted = (table[block].take(columns, axis=1) for table in (market.close, market.adj_close))
    with np.errstate(divide="ignore", invalid="ignore"):
        factor = (
            pd.DataFrame(np.where((close > 0) & (adjusted > 0), adjusted / close, np.nan)).ffill().to_numpy()
        )
        yields = np.zeros_like(factor)
        yields[1:] = 1 - factor[:-1] / factor[1:]
        yields[~(yields > FLOAT_NOISE)] = 0
        paying = np.flatnonzero(yields.any(axis=0))
        noise = FLOAT_NOISE + 2 * _rounding(adjusted[:, paying]) / adjusted[:, paying]
    yields[:, paying] *= yields[:, paying] > noise
    return yields[lead:]


def _rounding(prices: np.ndarray) -> np.ndarray:
    """By column, the step that an export has rounded prices to: a cent, a hundredth of one, or none."""
    step, columns = np.zeros(prices.shape[1]), np.arange(prices.shape[1])
    for decimals in (4, 3, 2):
        scaled = prices[:, columns] * 10.0**decimals
        columns = columns[~(np.abs(scaled - np.rint(scaled)) > 1e-5).any(axis=0)]
        step[columns] = 10.0**-decimals
    return step
