"""Cuts a MarketView out of a Market. Every lag and cut-off is applied here, once."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from storage.market.market import BENCHMARK, FACTORS, FIELDS, Market
from strategies.base import Strategy
from strategies.view import MarketView

# Kenneth French's library posts a month's factors four to seven weeks after it ends.
FACTOR_LAG = timedelta(days=55)
NO_FACTORS = pd.DataFrame(columns=FACTORS, index=pd.DatetimeIndex([]), dtype=float)


def build_view(
    market: Market,
    symbols: list[str],
    as_of: date,
    trade_date: date,
    history: int,
    needs: type[Strategy] = Strategy,
) -> MarketView:
    """`symbols`, in the market's spelling, over the `history` sessions that end on `as_of`."""
    stop = market.rows_through(as_of)
    rows = slice(max(stop - history, 0), stop)
    columns = np.array([market.columns[symbol] for symbol in symbols], dtype=int)
    index = pd.DatetimeIndex(market.dates[rows].astype("datetime64[s]"))
    names, frames = pd.Index(symbols, dtype=object), {}
    for name in FIELDS:
        last = slice(-needs.brief.get(name, history), None)
        table = getattr(market, name)[rows][last].take(columns, axis=1)
        frames[name] = pd.DataFrame(
            table, index if len(table) == len(index) else index[last], names, copy=False
        )
    factors = NO_FACTORS if market.factors is None else market.factors
    published = factors.index.searchsorted(np.datetime64(as_of - FACTOR_LAG), side="right")
    return MarketView(
        as_of=as_of,
        trade_date=trade_date,
        benchmark=pd.Series(market.adj_close[rows, market.columns[BENCHMARK]].copy(), index),
        caps=pd.Series(_caps(market, columns, stop) if needs.uses_caps else np.nan, names),
        sectors=pd.Series([market.sectors.get(symbol, np.nan) for symbol in symbols], names, dtype=object),
        factors=pd.DataFrame(
            factors.to_numpy()[:published].copy(),
            factors.index.to_numpy()[:published].copy(),
            factors.columns,
        ),
        **frames,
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
