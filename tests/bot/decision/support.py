"""A small market as a frame, and strategies that are one function."""

from datetime import date
from functools import cache

import pandas as pd

from bot import api
from storage.market.synthetic import synthetic_market
from strategies.base import Strategy

FRICTIONLESS = {"cost_bps": 0, "cash_buffer": 0}


@cache
def _prices():
    market = synthetic_market(date(2022, 1, 1), date(2024, 6, 28), ["AAA", "BBB", "CCC", "DDD"])
    return pd.DataFrame(market.adj_close, pd.DatetimeIndex(market.dates), market.symbols)


def prices():
    """Closes of four stocks and SPY. With no opens, a trade is filled at the close before it."""
    return _prices().copy()


def strategy(select, **attributes):
    attributes = {"history": 1, "uses_previous": True} | attributes
    return type("Mine", (Strategy,), {"select": lambda self, *given: select(*given), **attributes})


def backtest(start="2024-01-02", end="2024-04-30", **settings):
    return api.backtest(start, end, **{"data": prices(), **FRICTIONLESS, **settings})


def traded(result):
    """By day, as MM-DD: the side of each symbol that was traded."""
    days = result.trades.groupby(result.trades["date"].dt.strftime("%m-%d"))
    return {day: dict(zip(fills["symbol"], fills["side"], strict=True)) for day, fills in days}
