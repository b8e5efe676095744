"""Daily bars as dense tables, with the reference data that goes with them."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd

from storage.market.symbols import KNOWN, Tickers

BENCHMARK = "SPY"
FIELDS = ("open", "high", "low", "close", "adj_close", "volume")
PRICES = FIELDS[:5]
EXTRAS = ("caps", "factors")
FACTORS = ("Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF")
SYNTHETIC = "The market is synthetic: no price in it is real."
Progress = Callable[[int, int], None]  # called with the steps done and the steps in all


class Split(NamedTuple):
    symbol: str
    day: date  # the ex-date
    ratio: float  # new shares per old


Outcome = Literal["repaired", "missing", "kept"]


class Fault(NamedTuple):
    """Something wrong with a symbol's bars, and what became of them. A doubt is kept as it is."""

    symbol: str
    day: date
    problem: str
    outcome: Outcome
    size: float  # of the error, as the logarithm of a ratio
    last: date  # of the bars that it covers

    def __str__(self) -> str:
        return f"{self.symbol} on {self.day}: {self.verdict}"

    def listed(self) -> dict[str, Any]:
        """As JSON output gives it."""
        return {
            "symbol": self.symbol,
            "date": self.day,
            "through": self.last,
            "problem": self.problem,
            "outcome": self.outcome,
        }

    @property
    def verdict(self) -> str:
        outcomes = {
            "repaired": "repaired",
            "missing": "treated as missing",
            "kept": "kept, as it may be real",
        }
        span = f", through {self.last}" if self.last > self.day and self.outcome != "kept" else ""
        return f"{self.problem} ({outcomes[self.outcome]}{span})"


class Unconfirmed(NamedTuple):
    """A bar as it looked until later bars showed it to be wrong."""

    symbol: str
    day: date
    exposed: date  # the first close that shows the fault
    base: date  # a sound bar nearby
    multiples: tuple[float, ...]  # of the PRICES of `base`, so that they hold on any scale


@dataclass(frozen=True)
class Membership:
    """Who was in the index when. A span includes its start and excludes its end."""

    spans: tuple[tuple[str, date, date], ...] = ()  # an open span ends on date.max

    def between(self, first: date, last: date) -> list[str]:
        return sorted({symbol for symbol, start, end in self.spans if start <= last and end > first})

    def on(self, day: date) -> list[str]:
        return self.between(day, day)


@dataclass(frozen=True, eq=False)
class Market:
    """Each field is a float64 array with a row per date and a column per symbol; NaN where there is no bar.

    Prices and volume are split-adjusted. `adj_close` is also dividend-adjusted. The tables are mended with
    all that is known, for fills and valuation. A decision reads them through `as_seen`.
    """

    dates: np.ndarray  # datetime64[D], ascending
    symbols: tuple[str, ...]  # in the source's spelling
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    adj_close: np.ndarray
    volume: np.ndarray
    splits: tuple[Split, ...] = ()  # already in the prices
    membership: Membership = Membership()
    sectors: Mapping[str, str] = field(default_factory=dict)
    caps: pd.DataFrame | None = None  # dollars; a row per snapshot date, a column per symbol
    factors: pd.DataFrame | None = None  # FACTORS as fractions, a row per month end
    unknown: frozenset[str] = frozenset()  # asked for, but the source has no such symbol on any date
    failed: frozenset[str] = frozenset()  # asked for, but the download failed
    notes: tuple[str, ...] = ()  # what the user should know about this data
    tickers: Tickers = KNOWN  # with the source's own renames
    splits_unlisted: frozenset[str] = frozenset()  # the source does not say when, or whether, these split
    faults: tuple[Fault, ...] = ()  # the largest first
    unconfirmed: tuple[Unconfirmed, ...] = ()

    @cached_property
    def days(self) -> list[date]:
        return self.dates.tolist()

    @cached_property
    def rows(self) -> dict[date, int]:
        return {day: row for row, day in enumerate(self.days)}

    @cached_property
    def columns(self) -> dict[str, int]:
        """Column by symbol, under its former and later names too."""
        return self.tickers.positions(self.symbols)

    def resolve(self, symbols: Iterable[str]) -> list[str]:
        """Those that have a column, once each, in this market's spelling."""
        columns = self.columns
        return list(dict.fromkeys(self.symbols[columns[s]] for s in symbols if s in columns))

    def spelling(self, symbol: str) -> str:
        """The company's ticker in this market, or `symbol` if it has no column."""
        return self.symbols[self.columns[symbol]] if symbol in self.columns else symbol

    def with_tables(self, table: Callable[[str], np.ndarray], **changes: Any) -> Market:
        """A copy whose six tables are `table(field)`."""
        tables: dict[str, Any] = {name: table(name) for name in FIELDS}
        return replace(self, **tables, **changes)

    def rows_through(self, day: date) -> int:
        """How many rows are dated `day` or earlier."""
        return bisect_right(self.days, day)

    def as_seen(self, name: str, as_of: date, sessions: int, columns: np.ndarray) -> np.ndarray:
        """A copy of a table's last `sessions` rows through `as_of`, less what later bars mended."""
        stop, table = self.rows_through(as_of), getattr(self, name)
        first = max(stop - sessions, 0)
        seen = table[first:stop].take(columns, axis=1)
        for bar in self.unconfirmed:
            if bar.day <= as_of < bar.exposed and name in PRICES and bar.symbol in self.columns:
                row, column = self.rows_through(bar.day) - 1, self.columns[bar.symbol]
                if row >= first:
                    base = table[max(self.rows_through(bar.base) - 1, 0), column]
                    seen[row - first, columns == column] = base * bar.multiples[PRICES.index(name)]
        return seen

    def splits_after(self, day: date) -> np.ndarray:
        """By column, how many of today's shares one share of that day has become."""
        shares = np.ones(len(self.symbols))
        days, columns, ratios = self._split_table
        np.multiply.at(shares, columns, np.where(days > day.toordinal(), ratios, 1.0))
        return shares

    @cached_property
    def splits_by_column(self) -> dict[int, list[Split]]:
        found: dict[int, list[Split]] = {}
        for split in self.splits:
            if split.symbol in self.columns:
                found.setdefault(self.columns[split.symbol], []).append(split)
        return found

    @cached_property
    def _split_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = [
            (s.day.toordinal(), column, s.ratio) for column, own in self.splits_by_column.items() for s in own
        ]
        days, columns, ratios = np.reshape(rows, (-1, 3)).T
        return days, columns.astype(int), ratios


class Source(Protocol):
    """Where market data comes from. Calls raise DataError or DataUnavailable."""

    def membership(self) -> Membership:
        """The S&P 500 by date."""

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        """Bars dated `start` to `end` inclusive, where `end` is a completed session. None means all.

        `extras` names those of EXTRAS that are worth a download, or reading.
        """

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        """Prices during the session of `day`, which has begun. Symbols without one are absent."""


def last_closes(market: Market, symbols: Collection[str], day: date) -> dict[str, float]:
    """Closes of the last session on or before `day`. Symbols without a bar then are absent."""
    row = market.rows_through(day) - 1
    closes, columns = market.close[row].tolist() if row >= 0 else None, market.columns
    return {s: close for s in symbols if closes and s in columns and (close := closes[columns[s]]) > 0}


def prices_on(market: Market, symbols: Collection[str], day: date, name: str) -> dict[str, float]:
    """One of the PRICES of that very day, where it is the market's last. Symbols without a bar are absent."""
    prices, columns = (
        getattr(market, name)[-1].tolist() if market.days[-1:] == [day] else None,
        market.columns,
    )
    return {s: price for s in symbols if prices and s in columns and (price := prices[columns[s]]) > 0}
