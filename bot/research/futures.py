"""The same past with another future, or with none."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

from storage.market.market import Market, Membership, Source, StockSplit

# Stated apart from the view's own lag, so that shortening that one fails the test.
FACTORS_UNPUBLISHED = timedelta(weeks=7)
DAY = timedelta(days=1)


@dataclass(frozen=True)
class AlteredFuture:
    """A Source in which all that was unknown at the close of `as_of` is scrambled or, with `remove`, gone."""

    source: Source
    as_of: date
    remove: bool

    def membership(self) -> Membership:
        return self._members(self.source.membership())

    def load(self, symbols: Collection[str] | None, start: date, end: date) -> Market:
        market, rng = self.source.load(symbols, start, end), np.random.default_rng(0)
        known = market.rows_through(self.as_of)
        rows = known if self.remove else len(market.dates)
        shock = np.ones((rows, len(market.symbols)))
        shock[known:] = rng.lognormal(0, 0.5, shock[known:].shape)
        splits = [split for split in market.splits if split.day <= self.as_of]
        if not self.remove:
            splits += [StockSplit(symbol, self.as_of + DAY, 3.0) for symbol in market.symbols[::2]]
        return market.with_tables(
            lambda name: getattr(market, name)[:rows] * shock,
            dates=market.dates[:rows],
            splits=tuple(splits),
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
