"""Cuts a MarketView out of a Market. Every lag and cut-off is applied here, once."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from storage.market.caps import share_out
from storage.market.market import BENCHMARK, FACTORS, FIELDS, Market
from strategies.base import Strategy
from strategies.errors import StrategyError
from strategies.view import MarketView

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
    stop = market.rows_through(as_of)
    columns = np.array([market.columns[symbol] for symbol in symbols], dtype=int)
    index = pd.DatetimeIndex(market.dates[max(stop - history, 0) : stop].astype("datetime64[s]"))
    names = pd.Index(symbols, dtype=object)

    def bars(name: str) -> pd.DataFrame:
        table = _at_own_level(market, name, as_of, min(lookback.get(name, history), history), columns)
        return pd.DataFrame(
            table, index if len(table) == len(index) else index[-len(table) :], names, copy=False
        )

    def benchmark() -> pd.Series:
        if BENCHMARK not in market.columns:
            raise StrategyError("view.benchmark is SPY's prices, and the data has none. Add SPY to it.")
        column = np.array([market.columns[BENCHMARK]])
        return pd.Series(_at_own_level(market, "adj_close", as_of, history, column)[:, 0], index)

    fields: dict[str, Any] = {name: partial(bars, name) for name in FIELDS} | {
        "caps": lambda: pd.Series(_caps(market, columns, as_of), names),
        "sectors": lambda: pd.Series([market.sectors.get(s, np.nan) for s in symbols], names, dtype=object),
        "factors": lambda: _published(NO_FACTORS if market.factors is None else market.factors, as_of),
    }
    fields |= {name: UNREAD for name in fields if lookback.get(name) == 0}
    return MarketView(as_of, trade_date, benchmark=benchmark, **fields)


def _at_own_level(market: Market, name: str, as_of: date, sessions: int, columns: np.ndarray) -> np.ndarray:
    """Takes out the splits and dividends that came after `as_of`, which would tell who is going to rise."""
    table, shares = market.as_seen(name, as_of, sessions, columns), market.splits_after(as_of)[columns]
    if name == "adj_close" and len(table):
        last = market.as_seen("close", as_of, 1, columns)[0] * shares
        table /= np.nan_to_num(table[-1], nan=1)
        table *= np.nan_to_num(last, nan=1)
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
