"""Real prices as they were traded, worked out from a market that is adjusted for every later split."""

import numpy as np


class AsTraded:
    def __init__(self, market):
        self.market = market

    def on(self, day, field):
        """By symbol, to a hundredth of a cent."""
        market = self.market
        prices = getattr(market, field)[market.rows[day]] * market.splits_after(day)
        return {
            s: round(price, 4) for s, price in zip(market.symbols, prices.tolist(), strict=True) if price > 0
        }

    def dividends(self, day):
        """Those whose ex-date it is, in dollars a share. They are read from the adjusted closes."""
        market, row = self.market, self.market.rows[day]
        before, after = market.adj_close[row - 1 : row + 1] / market.close[row - 1 : row + 1]
        paid = np.round((1 - before / after) * market.close[row - 1] * market.splits_after(day), 4)
        return {s: amount for s, amount in zip(market.symbols, paid.tolist(), strict=True) if amount >= 0.005}
