"""The broker's as-traded closes beside the vendor's, for the stocks of one account.

A vendor divides its whole history by each split, and a broker's raw bars never change. So the raw close over
the vendor's close, which is called the scale here, is constant between two splits and steps at each.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np

from broker.base import CorporateAction
from storage.market.market import Market, Split

CLEAR = log(1.35)  # a day's trading seldom moves a price this far, so a split of this size shows in it
OUTVOTING = 3  # bars: the median of so many ignores one that is wrong


def distance(one: float, other: float) -> float:
    """How far apart two prices or ratios are, in logs: 2 is as far from 1 as 0.5 is."""
    return abs(log(one / other))


class Stock(NamedTuple):
    """One company's prices. Each array has a value, or NaN, for each day of its History."""

    raw: np.ndarray
    vendor: np.ndarray
    traded: np.ndarray  # `raw`, and where that has a gap, the account's own fill or the latest quote
    splits: list[Split]  # those that the vendor lists

    def before(self, row: int) -> float | None:
        """The last price at which it traded before that row."""
        earlier = self.traded[:row]
        return next(iter(earlier[earlier > 0][::-1].tolist()), None)

    def since(self, row: int) -> float | None:
        """The first price at which it traded from that row on."""
        later = self.traded[row:]
        return next(iter(later[later > 0].tolist()), None)

    def fall(self, row: int) -> float | None:
        """The as-traded price before that row over the price since: about 10 after a 10:1 split."""
        before, since = self.before(row), self.since(row)
        return before / since if before and since else None

    def step(self, row: int) -> float | None:
        """What the vendor has divided its history before that row by: 10 once it shows a 10:1 split."""
        scale = self.raw / self.vendor
        before, since = (part[part > 0] for part in (scale[:row][::-1], scale[row:]))
        if not (len(before) and len(since)):
            return None
        return float(np.median(before[:OUTVOTING]) / np.median(since[:OUTVOTING]))


@dataclass
class History:
    """Tables with a row for each day and a column for each symbol. The last day may be under way."""

    market: Market  # the vendor's data, whose row `first` is the first of the days
    first: int
    days: list[date]
    columns: dict[str, int]
    raw: np.ndarray
    vendor: np.ndarray
    trades: np.ndarray  # prices of the account's own fills, and the latest quotes
    splits: dict[str, list[Split]]

    @classmethod
    def of(cls, market: Market, days: list[date], symbols: Sequence[str]) -> History:
        """With the vendor's closes, and nothing from the broker yet."""
        first, columns = market.rows_through(days[0]) - 1, [market.columns.get(s, -1) for s in symbols]
        raw, vendor, trades = np.full((3, len(days), len(symbols)), np.nan)
        known = market.close[first : market.rows_through(days[-1])]
        vendor[: len(known)] = np.where(np.array(columns) >= 0, known[:, columns], np.nan)
        splits = {s: market.splits_by_column.get(c, []) for s, c in zip(symbols, columns, strict=True)}
        return cls(market, first, days, {s: c for c, s in enumerate(symbols)}, raw, vendor, trades, splits)

    def copy(self) -> History:
        tables = {name: getattr(self, name).copy() for name in ("raw", "vendor", "trades", "splits")}
        return replace(self, **tables)

    @cached_property
    def _dates(self) -> np.ndarray:
        return np.array(self.days, "datetime64[D]")

    def row(self, day: date) -> int:
        """The row of that day or, if it is no session, of the next."""
        return int(np.searchsorted(self._dates, np.datetime64(day)))

    def stock(self, symbol: str) -> Stock:
        raw, vendor, trades = (
            table[:, self.columns[symbol]] for table in (self.raw, self.vendor, self.trades)
        )
        return Stock(raw, vendor, np.where(raw > 0, raw, trades), self.splits[symbol])

    def later_splits(self, splits: Mapping[str, Iterable[Split]]) -> np.ndarray:
        """By row and column, the product of the ratios of the `splits` that came after that day."""
        scale = np.ones(self.raw.shape)
        for symbol, own in splits.items():
            for split in own:
                if split.day > self.days[0]:
                    scale[: self.row(split.day), self.columns[symbol]] *= split.ratio
        return scale

    def join(self, rename: CorporateAction) -> None:
        """Move a company's earlier prices to its new ticker. Later ones under the old are a stranger's."""
        if not {rename.symbol, rename.new_symbol} <= self.columns.keys():
            return
        old, new, rows = (
            self.columns[rename.symbol],
            self.columns[str(rename.new_symbol)],
            self.row(rename.day),
        )
        # The vendor goes on correcting a history only under the new ticker, so that one comes first.
        for table, best, other in ((self.raw, old, new), (self.trades, old, new), (self.vendor, new, old)):
            earlier = table[:rows]
            earlier[:, new] = np.where(earlier[:, best] > 0, earlier[:, best], earlier[:, other])
            earlier[:, old] = np.nan
        listed = {s.day: s for s in self.splits[rename.symbol] if s.day <= rename.day}
        listed |= {s.day: s for s in self.splits[str(rename.new_symbol)]}
        self.splits[str(rename.new_symbol)] = [listed[day] for day in sorted(listed)]


def last_ticker(symbol: str, day: date, renames: Iterable[CorporateAction]) -> str:
    """Today's ticker of the company that had `symbol` on the night before `day`. `renames` are in order."""
    for rename in renames:
        if rename.symbol == symbol and day <= rename.day:
            symbol = str(rename.new_symbol)
    return symbol


def ticker_then(symbol: str, day: date, renames: Sequence[CorporateAction]) -> str:
    """The ticker that today's `symbol` had on the night before `day`."""
    for rename in reversed(renames):
        if rename.new_symbol == symbol and day <= rename.day:
            symbol = rename.symbol
    return symbol
