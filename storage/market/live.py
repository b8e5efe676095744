"""Prices during a session, on the same scale as the cached history."""

from collections.abc import Collection
from datetime import date

import numpy as np

from storage.errors import DataUnavailable
from storage.market.cache import Cache
from storage.market.feed import CLOSE, Downloader, Feed, History
from storage.market.market import FIELDS
from storage.market.splits import CLEAR
from storage.market.update import OVERLAP

OPEN = FIELDS.index("open")
RESCALED = 0.01  # less is a revised close, or another vendor's


def live_prices(
    feed: Feed, downloader: Downloader, cache: Cache, symbols: Collection[str], day: date, today: date
) -> dict[str, float]:
    """The latest trade, or for a past day the open. A symbol that has not traded on `day` is absent."""
    with cache.locked():
        names = {symbol: cache.name_of(symbol, cache.entries) for symbol in symbols}
        cached = cache.bars(names.values(), day - OVERLAP, day)
    closes = {
        name: {d: close for d, close in zip(cached.dates.tolist(), column.tolist(), strict=True) if close > 0}
        for name, column in zip(cached.symbols, cached.tables["close"].T, strict=True)
    }
    prices = {}
    if day < today and np.datetime64(day) in cached.dates:
        prices = {
            s: p for s, p in zip(cached.symbols, cached.tables["open"][-1].tolist(), strict=True) if p > 0
        }
    if due := sorted(set(names.values()) - prices.keys()):
        answers = downloader.fetch(due, day - OVERLAP)
        if not answers and not prices:
            raise DataUnavailable(f"{downloader.trouble}. Try again later.")
        trades = feed.trades(due, day)
        for name, recent in answers.items():
            bar = [] if recent is None else recent.values[recent.days == np.datetime64(day)]
            price = trades.get(name) or (float(bar[-1][OPEN if day < today else CLOSE]) if len(bar) else 0)
            if recent is not None and price > 0:
                prices[name] = _on_cached_scale(price, day, recent, closes.get(name, {}))
    return {symbol: prices[name] for symbol, name in names.items() if name in prices}


def _on_cached_scale(price: float, day: date, recent: History, cached: dict[date, float]) -> float:
    """On the morning of a split the cache is current but not yet rescaled: that must not read as a crash."""
    before = recent.through(date.fromordinal(day.toordinal() - 1))
    if not len(before.days):
        return price
    last, ratio = before.values[-1, CLOSE], recent.splits.get(day, 1)
    if abs(np.log(ratio)) > CLEAR and abs(np.log(price * ratio / last)) < abs(np.log(price / last)):
        price *= ratio  # the vendor has not rescaled its history yet either
    change = cached.get(before.days[-1].item(), last) / last
    return float(price * change if abs(change - 1) > RESCALED else price)
