"""Real prices as they were traded, worked out from a market that is adjusted for every later split."""

from bisect import bisect_left
from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd

from storage.market import calendar
from storage.market.market import FIELDS
from storage.market.online.vendor import VOLUME
from tests.world import Vendor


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

    def closes(self, symbol):
        market, closes = self.market, self.market.close[:, self.market.columns[symbol]].copy()
        for split in market.splits_by_column.get(market.columns[symbol], ()):
            closes[: market.rows_through(split.day - timedelta(days=1))] *= split.ratio
        return closes.round(4).tolist()

    def dividends(self, day):
        """Those whose ex-date it is, in dollars a share. They are read from the adjusted closes."""
        market, row = self.market, self.market.rows[day]
        before, after = market.adj_close[row - 1 : row + 1] / market.close[row - 1 : row + 1]
        paid = np.round((1 - before / after) * market.close[row - 1] * market.splits_after(day), 4)
        return {s: amount for s, amount in zip(market.symbols, paid.tolist(), strict=True) if amount >= 0.005}


@cache
def _read(folder):
    """Straight from the files, so that no check of the product's has touched them."""
    prices = pd.concat(pd.read_parquet(path) for path in sorted((folder / "prices").glob("2*.parquet")))
    prices["date"] = pd.to_datetime(prices["date"])
    actions = pd.read_csv(folder / "actions.csv", parse_dates=["date"])
    return dict(iter(prices.set_index("date").groupby("symbol", observed=True))), actions


def real_actions(folder):
    return _read(folder)[1]


def adjusted_bars(folder, symbol, days):
    return _read(folder)[0][symbol].reindex(pd.DatetimeIndex(days))[list(FIELDS)].astype(float)


def real_vendor(folder, symbols, first, last, lag=0):
    """It has the real bars as they traded, and rescales its history `lag` sessions after each real split."""
    days = [day for day, _, _ in calendar.sessions(first - timedelta(days=90), last + timedelta(days=9))]
    traded = {s: adjusted_bars(folder, s, days).to_numpy(copy=True) for s in {*symbols, "SPY"}}
    vendor, actions = Vendor(days, traded), real_actions(folder)
    for split in actions[actions["symbol"].isin(traded) & (actions["split"] != 1)].itertuples():
        row = bisect_left(days, split.date.date())
        traded[split.symbol][:row, :VOLUME] *= split.split
        traded[split.symbol][:row, VOLUME] /= split.split
        if 0 < row < len(days):
            vendor.rescale(split.symbol, row, split.split, row + lag)
            vendor.list_split(split.symbol, row, split.split, row + lag)
    return vendor


@cache
def adjusted_dividends(folder, symbol):
    """By ex-date, for each split-adjusted share."""
    own = real_actions(folder).query("symbol == @symbol and dividend > 0")
    return dict(zip(own["date"].dt.date, own["dividend"], strict=True))


def pay_real_dividends(folder, rig, day):
    """On the morning of their ex-date, before any split."""
    rig.at(day, "08:00")
    for symbol in list(rig.alpaca.positions):
        if amount := adjusted_dividends(folder, symbol).get(day):
            later = real_actions(folder).query("symbol == @symbol and date >= @day")["split"].prod()
            rig.alpaca.pay_dividend(symbol, round(amount * later, 6))
