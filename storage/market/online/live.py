"""Prices during a session: checked like any other bar, and put on the scale of the cached history."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta

import numpy as np

from storage.market.checks.bars import Bars
from storage.market.checks.road import CONTEXT, to_market
from storage.market.market import FIELDS, Market, prices_on
from storage.market.online.cache import Cache, with_actions
from storage.market.online.vendor import Downloader, History, Vendor, with_advice

RECENT = timedelta(days=10)
WITNESSES = 3  # closes
REVISED = 0.01  # less is a revised close, or another vendor's


def live_prices(
    vendor: Vendor, downloader: Downloader, cache: Cache, symbols: Collection[str], day: date, today: date
) -> dict[str, float]:
    """The latest trade, or for a past day the open. A symbol without a sound price on `day` is absent."""
    with cache.locked():
        names = {symbol: cache.name_of(symbol, cache.coverage, today) for symbol in symbols}
        cached = cache.market(names.values(), day - CONTEXT, day)
    prices = prices_on(cached, names.values(), day, "open") if day < today else {}
    # What follows a bar that the checks cut off is no more to be trusted than that bar.
    cut = {f.symbol for f in cached.faults if f.outcome == "missing" and f.last >= cached.days[-1]}
    if due := sorted(set(names.values()) - prices.keys() - cut):
        answers = downloader.fetch(due, day - RECENT)
        if not answers and not prices:
            raise with_advice(downloader.trouble, str(downloader.trouble))
        trades = vendor.trades(due, day)
        histories = {name: history.through(date.max) for name, history in answers.items() if history}
        recent = to_market(lambda _: _bars(histories, trades, day), day, adjusted=True)
        for name, price in prices_on(recent, due, day, "open" if day < today else "close").items():
            prices[name] = price * _rescaling(recent, cached, name, day)
    return {symbol: prices[name] for symbol, name in names.items() if name in prices}


def _bars(histories: Mapping[str, History], trades: Mapping[str, float], day: date) -> Bars:
    """A last trade stands for the day's bar."""
    dates = np.unique(
        np.concatenate([[np.datetime64(day)], *(history.days for history in histories.values())])
    )
    values, today = (
        np.full((len(FIELDS), len(dates), len(histories)), np.nan),
        np.searchsorted(dates, np.datetime64(day)),
    )
    for column, (name, history) in enumerate(histories.items()):
        values[:, np.searchsorted(dates, history.days), column] = history.values.T
        if name in trades:
            values[:, today, column] = [trades[name] if field == "close" else np.nan for field in FIELDS]
    if today == len(dates) - 1:
        values[FIELDS.index("volume"), today] = np.nan  # that of part of a day says nothing
    bars = Bars(dates, list(histories), dict(zip(FIELDS, values, strict=True)))
    return with_actions(bars, list(histories.values()))


def _rescaling(recent: Market, cached: Market, name: str, day: date) -> float:
    """On the morning of a split the cache is current but not yet rescaled: that must not read as a crash.

    A split changes every close alike. A single close that has changed was only corrected.
    """
    if name not in cached.columns:
        return 1
    dates, ours, theirs = np.intersect1d(cached.dates, recent.dates, return_indices=True)
    changes = cached.close[ours, cached.columns[name]] / recent.close[theirs, recent.columns[name]]
    changes = changes[(changes > 0) & (dates < np.datetime64(day))][-WITNESSES:]
    is_rescaled = (
        len(changes) and abs(changes[-1] - 1) > REVISED and np.allclose(changes, changes[-1], REVISED)
    )
    return float(changes[-1]) if is_rescaled else 1
