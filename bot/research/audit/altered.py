"""Market data changed in ways that an honest decision does not notice."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from hashlib import sha256

import numpy as np
import pandas as pd

from bot.decision.signals import Signals
from storage.market.market import Market, Membership, Source, Split

# Stated apart from the view's own lag, so that shortening that one fails the test.
FACTORS_UNPUBLISHED = timedelta(weeks=7)
DAY = timedelta(days=1)
# Powers of two, which rescale a float without rounding.
SPLIT, LEVELS = 4.0, (1 / 16, 1 / 4, 1 / 2, 2.0, 4.0, 16.0)


@dataclass(frozen=True)
class AlteredFuture:
    """A Source in which all that was unknown at the close of `as_of` is scrambled or, with `remove`, gone.

    Real later splits stay listed, since the prices are adjusted for them. Scrambling adds invented ones.
    """

    source: Source
    as_of: date
    remove: bool

    def membership(self) -> Membership:
        return self._members(self.source.membership())

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        market, rng = self.source.load(symbols, start, end, extras), np.random.default_rng(0)
        known = market.rows_through(self.as_of)
        rows = known if self.remove else len(market.dates)
        shock = np.ones((rows, len(market.symbols)))
        shock[known:] = rng.lognormal(0, 0.5, shock[known:].shape)
        splitting = [symbol for symbol in market.symbols if _draw(symbol) % 2 and not self.remove]
        market = _rescaled(market, np.where(np.isin(market.symbols, splitting), 1 / SPLIT, 1.0))
        return market.with_tables(
            lambda name: getattr(market, name)[:rows] * shock,
            dates=market.dates[:rows],
            splits=(*market.splits, *(Split(symbol, self.as_of + DAY, SPLIT) for symbol in splitting)),
            membership=self._members(market.membership),
            caps=self._table(market.caps, self.as_of, rng),
            factors=self._table(market.factors, self.as_of - FACTORS_UNPUBLISHED, rng),
        )

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        return self.source.latest_prices(symbols, day) if day <= self.as_of else {}

    def _members(self, membership: Membership) -> Membership:
        """Removed, nobody ever leaves or joins. Changed, half leave tomorrow, and all to come join then."""
        spans, tomorrow = [], self.as_of + DAY
        for number, (symbol, start, end) in enumerate(membership.spans):
            if end <= self.as_of:
                spans.append((symbol, start, end))
            elif start <= self.as_of:
                spans.append((symbol, start, date.max if self.remove or number % 2 else tomorrow))
            elif not self.remove:
                spans.append((symbol, tomorrow, date.max))
        return Membership(tuple(spans))

    def _table(
        self, table: pd.DataFrame | None, known: date, rng: np.random.Generator
    ) -> pd.DataFrame | None:
        if table is None:
            return None
        later = table.index > pd.Timestamp(known)
        if self.remove:
            return table[~later]
        return table * np.where(later[:, None], rng.lognormal(0, 1, table.shape), 1.0)


def altered_signals(signals: Signals, as_of: date, remove: bool) -> Signals:
    """Rows that became available after `as_of` are gone, or have random numbers and each other's text."""
    table, rng = signals.table, np.random.default_rng(0)
    known = table["available"] <= pd.Timestamp(as_of)
    if remove:
        return Signals(table[known])
    later = table[~known]
    scrambled = {
        name: later[name].sample(frac=1, random_state=rng).array for name in later.columns.drop("available")
    }
    scrambled |= {
        name: rng.normal(size=len(later)).astype(later[name].dtype)
        for name in later.select_dtypes("floating")
    }
    return Signals(pd.concat([table[known], later.assign(**scrambled)]))


@dataclass(frozen=True)
class OtherLevels:
    """A Source with each stock's whole history at another price level. Returns and dollar volumes stay."""

    source: Source
    seed: int

    def membership(self) -> Membership:
        return self.source.membership()

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        market = self.source.load(symbols, start, end, extras)
        levels = [LEVELS[_draw(f"{symbol} {self.seed}") % len(LEVELS)] for symbol in market.symbols]
        return _rescaled(market, np.array(levels))

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        return {}


def _draw(name: str) -> int:
    """A random number that depends on the name alone, so that every load treats a stock alike."""
    return int(sha256(name.encode()).hexdigest(), 16)


def _rescaled(market: Market, factors: np.ndarray) -> Market:
    """Each column's prices times its factor, as a split would leave them."""
    return market.with_tables(lambda name: getattr(market, name) * factors ** (-1 if name == "volume" else 1))


class LoadedOnce:
    """A source that answers a repeated load from memory, as each alteration begins with the same one."""

    def __init__(self, source: Source) -> None:
        self.membership, self.latest_prices = source.membership, source.latest_prices
        self._load = cache(source.load)

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        return self._load(None if symbols is None else tuple(symbols), start, end, frozenset(extras))
