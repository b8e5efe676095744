"""Market data as the simulator's prices, dividends and splits."""

from collections.abc import Callable, Collection
from datetime import date, datetime
from functools import lru_cache
from math import prod

import numpy as np

from bot.decision.loader import MarketLoader
from bot.settings import Settings
from broker.base import Session
from broker.simulated.account import Drag, Payout, Store
from broker.simulated.broker import SimulatedBroker
from storage.market import calendar
from storage.market.adjust import dividend_yields
from storage.market.market import Market
from strategies.series import forward_fill

GONE_FOR_GOOD = 5  # sessions without a bar, at least, before the data ends


class SimulatedMarket:
    """Trades at each session's open, or at the source's latest prices if `live`.

    With `hindsight`, a holding whose bars stop for good becomes cash at its last price. Only a run over
    history can know that: in the present, missing data never causes a sale.
    """

    def __init__(self, loader: MarketLoader, *, live: bool = False, hindsight: bool = False) -> None:
        self._loader, self._live, self._hindsight = loader, live, hindsight

    @staticmethod
    @lru_cache(maxsize=64)
    def sessions(start: date, end: date) -> list[Session]:
        return [Session(*row) for row in calendar.sessions(start, end)]

    def known(self, symbols: Collection[str]) -> list[str]:
        """Anything may be asked for: an order finds out whether it has a price."""
        return list(symbols)

    def prices(self, symbols: Collection[str], now: datetime) -> dict[str, float]:
        day, completed = calendar.local_day(now), calendar.last_completed(now)
        if not any(session.open <= now < session.close for session in self.sessions(day, day)):
            return {symbol: close for symbol, (_, close) in self.closes(symbols, completed).items()}
        if self._live:
            return self._loader.source.latest_prices(symbols, day)
        market = self._loader.market(day, symbols)
        row = market.rows_through(day) - 1
        if row < 0 or market.days[row] != day:
            return {}
        opens, columns = market.open[row].tolist(), market.columns
        return {s: price for s in symbols if s in columns and (price := opens[columns[s]]) > 0}

    def closes(self, symbols: Collection[str], day: date) -> dict[str, tuple[date, float]]:
        market = self._loader.market(day, symbols, since=day)
        found, last = {}, market.rows_through(day) - 1
        closes = market.close[last].tolist() if last >= 0 else []
        for symbol in symbols if closes else ():
            if (column := market.columns.get(symbol)) is None:
                continue
            if closes[column] > 0:
                found[symbol] = market.days[last], closes[column]
            elif len(bars := np.flatnonzero(market.close[:last, column] > 0)):
                found[symbol] = market.days[bars[-1]], market.close.item(bars[-1], column)
        return found

    def payouts(self, symbols: Collection[str], after: date, through: date) -> list[Payout]:
        market = self._loader.market(through, symbols, since=after)
        names = [symbol for symbol in symbols if symbol in market.columns]
        columns = np.array([market.columns[symbol] for symbol in names], dtype=int)
        first, stop = max(market.rows_through(after), 1), market.rows_through(through)
        if first >= stop:
            return []
        before = forward_fill(market.close[first - 1 : stop - 1].take(columns, axis=1))
        dividends = dividend_yields(market, slice(first, stop), columns) * before
        payouts = [
            Payout(market.days[first + row], "dividend", names[column], dividends.item(row, column))
            for row, column in np.argwhere(dividends > 0).tolist()
        ]
        return payouts + (self._delistings(market, names, columns, stop) if self._hindsight else [])

    def split_since(self, symbol: str, day: date) -> float:
        market = self._loader.market(day, [symbol], since=day)
        (name,) = market.resolve([symbol])
        return prod(split.ratio for split in market.splits if split.symbol == name and split.day > day)

    @staticmethod
    def _delistings(market: Market, names: list[str], columns: np.ndarray, stop: int) -> list[Payout]:
        payouts = []
        for index in np.flatnonzero(np.isnan(market.close[stop - 1, columns])):
            bars = np.flatnonzero(market.close[:, columns[index]] > 0)
            if len(bars) and bars[-1] < min(stop, len(market.days) - GONE_FOR_GOOD):
                price = market.close.item(bars[-1], columns[index])
                payouts.append(Payout(market.days[bars[-1] + 1], "delisting", names[index], price))
        return payouts


def build_simulator(
    settings: Settings,
    market: SimulatedMarket,
    now: Callable[[], datetime],
    account: str,
    store: Store | None = None,
) -> SimulatedBroker:
    return SimulatedBroker(
        market,
        now,
        cash=settings.starting_cash,
        cost_bps=settings.cost_bps,
        drag=Drag(settings.annual_drag, settings.max_capital),
        account_id=account,
        store=store,
    )
