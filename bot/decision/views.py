"""Cuts a MarketView out of a Market. Every lag and cut-off is applied here, once."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from storage.market.caps import share_out
from storage.market.market import BENCHMARK, FACTORS, FIELDS, Market
from strategies.base import Strategy
from strategies.errors import StrategyError
from strategies.view import MarketView, Unbuilt

# Kenneth French's library posts a month's factors four to seven weeks after it ends.
FACTOR_LAG = timedelta(days=55)
UNREAD = pd.DataFrame()
NO_FACTORS = pd.DataFrame(columns=FACTORS, index=pd.DatetimeIndex([]), dtype=float)


def build_view(
    market: Market,
    symbols: list[str],
    as_of: date,
    trade_date: date,
    history: int,
    lookback: Mapping[str, int] = Strategy.lookback,
) -> MarketView:
    """`symbols`, in the market's spelling, over the `history` sessions that end on `as_of`.

    Levels are those of `as_of`: no later split is in them, and the last adjusted close equals the close.
    """
    past = _Past(market, symbols, as_of, history)
    fields: dict[str, Any] = {}
    for name in FIELDS:
        sessions = min(lookback.get(name, history), history)
        fields[name] = Unbuilt(
            symbols, partial(past.bars, name, sessions), partial(past.table, name, sessions)
        )
    fields |= {"caps": past.caps, "sectors": past.sectors, "factors": past.factors}
    fields |= {name: UNREAD for name, sessions in lookback.items() if sessions == 0 and name in fields}
    return MarketView(as_of, trade_date, benchmark=past.benchmark, **fields)


class _Past:
    """Builds a view's fields, each when it is asked for."""

    def __init__(self, market: Market, symbols: list[str], as_of: date, history: int) -> None:
        self._market, self._symbols, self._as_of, self._history = market, symbols, as_of, history

    def bars(self, name: str, sessions: int) -> pd.DataFrame:
        table, index = self.table(name, sessions, slice(None)), self._index
        index = index if len(table) == len(index) else index[-len(table) :]
        return pd.DataFrame(table, index, self._names, copy=False)

    def table(self, name: str, sessions: int, places: np.ndarray | slice) -> np.ndarray:
        return _at_own_level(self._market, name, self._as_of, sessions, self._columns[places])

    def benchmark(self) -> pd.Series:
        if BENCHMARK not in self._market.columns:
            raise StrategyError("view.benchmark is SPY's prices, and the data has none. Add SPY to it.")
        column = np.array([self._market.columns[BENCHMARK]])
        table = _at_own_level(self._market, "adj_close", self._as_of, self._history, column)
        return pd.Series(table[:, 0], self._index)

    def caps(self) -> pd.Series:
        return pd.Series(_caps(self._market, self._columns, self._as_of), self._names)

    def sectors(self) -> pd.Series:
        return pd.Series([self._market.sectors.get(s, np.nan) for s in self._symbols], self._names, object)

    def factors(self) -> pd.DataFrame:
        return _published(NO_FACTORS if self._market.factors is None else self._market.factors, self._as_of)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([self._market.columns[symbol] for symbol in self._symbols], dtype=int)

    @cached_property
    def _index(self) -> pd.DatetimeIndex:
        dates = self._market.dates[: self._market.rows_through(self._as_of)][-self._history :]
        return pd.DatetimeIndex(dates.astype("datetime64[s]"), copy=False)

    @cached_property
    def _names(self) -> pd.Index:
        return _index_of(tuple(self._symbols)).view()


@lru_cache(maxsize=8)
def _index_of(symbols: tuple[str, ...]) -> pd.Index:
    """An index cannot be changed, and the members seldom do."""
    return pd.Index(symbols, object)


def _at_own_level(market: Market, name: str, as_of: date, sessions: int, columns: np.ndarray) -> np.ndarray:
    """Takes out the splits and dividends that came after `as_of`, which would tell who is going to rise."""
    table, shares = market.as_seen(name, as_of, sessions, columns), market.splits_after(as_of)[columns]
    if name == "adj_close" and len(table):
        last = market.as_seen("close", as_of, 1, columns)[0] * shares
        table /= np.where(np.isnan(table[-1]), 1, table[-1])
        table *= np.where(np.isnan(last), 1, last)
    elif name == "volume":
        table /= shares
    else:
        table *= shares
    return table


def _published(factors: pd.DataFrame, as_of: date) -> pd.DataFrame:
    rows = slice(factors.index.searchsorted(np.datetime64(as_of - FACTOR_LAG), side="right"))
    return pd.DataFrame(
        factors.to_numpy()[rows].copy(), factors.index.to_numpy()[rows].copy(), factors.columns
    )


def _caps(market: Market, columns: np.ndarray, as_of: date) -> np.ndarray:
    """The last snapshot, moved by each stock's price since."""
    if market.caps is None or not (taken := market.caps.index.searchsorted(np.datetime64(as_of), "right")):
        return np.full(len(columns), np.nan)
    snapshot = market.caps.iloc[taken - 1]
    caps = share_out(snapshot, [market.symbols[column] for column in columns], market.tickers)
    then = market.rows_through(snapshot.name.date()) - 1
    now = market.as_seen("close", as_of, 1, columns)[0]
    return caps * now / (market.close[then, columns] if then >= 0 else np.nan)
