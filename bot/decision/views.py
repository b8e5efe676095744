"""Cuts a MarketView out of a Market. Every lag and cut-off is applied here, once."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from storage.market.market import BENCHMARK, FACTORS, FIELDS, Market
from strategies.base import Strategy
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
    """`symbols`, in the market's spelling, over the `history` sessions that end on `as_of`."""
    stop = market.rows_through(as_of)
    rows = slice(max(stop - history, 0), stop)
    columns = np.array([market.columns[symbol] for symbol in symbols], dtype=int)
    index, names = (
        pd.DatetimeIndex(market.dates[rows].astype("datetime64[s]")),
        pd.Index(symbols, dtype=object),
    )

    def field(name: str) -> Any:
        if (sessions := lookback.get(name, history)) == 0:
            return UNREAD
        if name == "caps":
            return pd.Series(_caps(market, columns, stop), names)
        if name == "sectors":
            return pd.Series([market.sectors.get(symbol, np.nan) for symbol in symbols], names, dtype=object)
        if name == "factors":
            return _published(NO_FACTORS if market.factors is None else market.factors, as_of)
        table = getattr(market, name)[rows][-sessions:].take(columns, axis=1)
        return pd.DataFrame(
            table, index if len(table) == len(index) else index[-sessions:], names, copy=False
        )

    benchmark = pd.Series(market.adj_close[rows, market.columns[BENCHMARK]].copy(), index)
    fields = {name: field(name) for name in (*FIELDS, "caps", "sectors", "factors")}
    return MarketView(as_of, trade_date, benchmark=benchmark, **fields)


def _published(factors: pd.DataFrame, as_of: date) -> pd.DataFrame:
    rows = slice(factors.index.searchsorted(np.datetime64(as_of - FACTOR_LAG), side="right"))
    return pd.DataFrame(
        factors.to_numpy()[rows].copy(), factors.index.to_numpy()[rows].copy(), factors.columns
    )


def _caps(market: Market, columns: np.ndarray, stop: int) -> np.ndarray:
    """The last snapshot, moved by each stock's price since."""
    caps = np.full(len(market.symbols), np.nan)
    if market.caps is None or not (
        taken := market.caps.index.searchsorted(market.dates[stop - 1], side="right")
    ):
        return caps[columns]
    snapshot = market.caps.iloc[taken - 1]
    for symbol, cap in zip(snapshot.index.tolist(), snapshot.tolist(), strict=True):
        if cap > 0 and symbol in market.columns:
            caps[market.columns[symbol]] = cap
    then = market.rows_through(snapshot.name.date()) - 1
    return (caps * market.close[stop - 1] / (market.close[then] if then >= 0 else np.nan))[columns]
