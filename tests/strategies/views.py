"""Views for the strategies' tests."""

from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np

from bot.decision.views import build_view
from storage.market.files.source import Files
from storage.market.market import EXTRAS, FIELDS

MONTH_END = date(2024, 5, 31)


def view_on(market, day, history, symbols=None):
    """The members with a bar on the last session up to `day`, to be traded on the next."""
    row = market.rows_through(day) - 1
    as_of = market.days[row]
    names = market.resolve(symbols or market.membership.on(as_of))
    priced = [symbol for symbol in names if market.close[row, market.columns[symbol]] > 0]
    return build_view(market, priced, as_of, market.days[row + 1], history)


def month_ends(market, first, last):
    pairs = zip(market.days, market.days[1:], strict=False)
    return [day for day, following in pairs if day.month != following.month and first <= day <= last]


def without_bars(view, symbol, rows):
    frames = {name: getattr(view, name).copy() for name in FIELDS}
    for frame in frames.values():
        frame.iloc[rows, frame.columns.get_loc(symbol)] = np.nan
    return replace(view, **frames)


@cache
def real_market(folder):
    return Files(folder).load(None, date(2007, 12, 1), date(2025, 1, 31), EXTRAS)
