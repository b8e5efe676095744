"""Market data as the simulator's prices, dividends and corporate actions."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from bot.accounting.books import GONE_AFTER
from bot.decision.loader import MarketLoader
from bot.settings import Settings
from bot.simulation.splits import (
    Excess,
    price_before_suspected_split,
    read_rescaling,
    rescaled_by,
    take_anchors,
)
from broker.base import CorporateAction, Session
from broker.simulated.account import Close, Store
from broker.simulated.broker import SimulatedBroker
from broker.simulated.settlement import DEPENDABLE, LONGEST_BREAK, Anchors, Terms, Trade
from storage.errors import DataUnavailable
from storage.market import calendar
from storage.market.adjust import dividend_yields
from storage.market.bills import bill_returns
from storage.market.market import Market
from strategies.series import YEAR, forward_fill

QUOTED_FOR = 10  # sessions after its last bar, for which a stock has a price while the market is closed
READ_AHEAD = 64  # sessions whose dividends are read from the prices at once
Dividends = dict[int, list[tuple[str, float]]]  # by row of the market: symbols, and amounts per share
INATTENTIVE = replace(DEPENDABLE, pay_dividends=False, apply_actions=False)


class SimulatedMarket:
    """Trades at each session's open, or at the source's latest prices if `live`."""

    def __init__(self, loader: MarketLoader, settings: Settings, *, live: bool = False) -> None:
        self._loader, self._live, self._cash_yield = loader, live, settings.cash_yield
        self._as_traded = settings.ignore_actions  # its prices then step at each split
        self._seen: Market | None = None
        self._excess: dict[str, Excess] = {}  # in that data
        self._suspected: dict[str, float] = {}  # as of each symbol's last quote
        self._bills: dict[date, float] = {}
        self._paying: Market | None = None  # the data that the dividends were read from
        self._dividends: Dividends = {}

    @staticmethod
    def sessions(start: date, end: date) -> list[Session]:
        days, sessions = _sessions_of_years(start.year, end.year)
        return sessions[bisect_left(days, start) : bisect_right(days, end)]

    def prices(self, symbols: Collection[str], now: datetime) -> dict[str, float]:
        day = calendar.local_day(now)
        if not any(session.open <= now < session.close for session in self.sessions(day, day)):
            day = calendar.last_completed(now)
            recent = self.sessions(day - timedelta(days=2 * QUOTED_FOR), day)[-QUOTED_FOR].day
            prices = {
                symbol: close.price
                for symbol, close in self.closes(symbols, day).items()
                if close.day >= recent
            }
        elif self._live:
            prices = self._loader.source.latest_prices(symbols, day)
            self._suspect(symbols, prices, now)
            prices = {symbol: price for symbol, price in prices.items() if symbol not in self._suspected}
            # A fund's order is sized on its last price, and filled at its next.
            funds = [symbol for symbol in symbols if symbol not in prices and self.is_fund(symbol, day)]
            closed = calendar.last_completed(now)
            prices |= {
                s: close.price for s, close in self.closes(funds, closed).items() if close.day == closed
            }
        else:
            market = self._loader.market(day, symbols)
            row, columns = market.rows_through(day) - 1, market.columns
            opens = market.open[row].tolist() if row >= 0 and market.days[row] == day else None
            prices = {
                s: price for s in symbols if opens and s in columns and (price := opens[columns[s]]) > 0
            }
        if self._as_traded:
            for split in self.announcements(prices, day + timedelta(days=1), date.max, day):
                prices[split.symbol] *= float(split.ratio)
        return prices

    def is_fund(self, symbol: str, day: date) -> bool:
        """A mutual fund never reports a trade. In the past its price is known, so it trades like a stock."""
        if not self._live:
            return False
        before = self.sessions(day - calendar.LONGEST_CLOSURE, day - timedelta(days=1))[-1].day
        market = self._loader.market(before, [symbol], since=before)
        if symbol not in market.columns:
            return False
        volumes = market.volume[: market.rows_through(before), market.columns[symbol]]
        return bool((volumes == 0).any() and not (volumes > 0).any())

    def confirm_day(self, day: date) -> None:
        if not self._live:
            return
        days = self._loader.market(day, since=day).days
        if not days or day - days[-1] > LONGEST_BREAK:
            ends = f"ends on {days[-1]}" if days else "has no recent bars"
            raise DataUnavailable(
                f"The data {ends}, but by this machine's clock {day} has closed. Check both."
            )

    def _suspect(self, symbols: Collection[str], quotes: Mapping[str, float], now: datetime) -> None:
        closed = calendar.last_completed(now)
        market = self._loader.market(closed, symbols, since=closed)
        for symbol, last in self.closes(symbols, closed).items():
            excess = self._excess.get(symbol)
            if excess:  # a quote is put on the scale of the closes, which is wrong for now
                price: float | None = last.price * (excess.factor if last.day < excess.before else 1)
            else:
                price = price_before_suspected_split(
                    market, market.columns[symbol], closed, quotes.get(symbol)
                )
            self._suspected.pop(symbol, None)
            self._suspected |= {symbol: price} if price else {}

    def suspected_splits(self, symbols: Collection[str], now: datetime) -> dict[str, float]:
        return {symbol: price for symbol, price in self._suspected.items() if symbol in symbols}

    def as_traded(
        self, symbols: Collection[str], days: Sequence[date], applied: Sequence[CorporateAction]
    ) -> dict[str, Any]:
        if not days:
            return {}
        market = self._loader.market(days[-1], symbols, since=days[-1])
        first, held = market.rows[days[0]], market.columns.keys() & symbols
        if self._as_traded:
            steps = [
                (s, *split[1:]) for s in held for split in market.splits_by_column.get(market.columns[s], ())
            ]
        else:
            steps = [(action.symbol, action.day, float(action.ratio)) for action in applied if action.ratio]
            steps += [(symbol, *excess) for symbol, excess in self._excess.items()]
            steps = [step for step in steps if step[0] in held and step[1] > days[0]]
            held = {symbol for symbol, _, _ in steps}
        table = market.close[first : first + len(days), [market.columns[symbol] for symbol in held]]
        closes = dict(zip(held, table.T, strict=True))
        for symbol, day, factor in steps:
            closes[symbol][: bisect_left(days, day)] *= factor
        return closes

    def was_revised(self, symbols: Collection[str], since: date, through: date) -> bool:
        before, self._seen = self._seen, self._loader.market(through, symbols, since=since)
        return self._seen is not before

    def closes(self, symbols: Collection[str], day: date) -> dict[str, Close]:
        market = self._loader.market(day, symbols, since=day)
        found, last = {}, market.rows_through(day) - 1
        closes = market.close[last].tolist() if last >= 0 else []
        for symbol in symbols if closes else ():
            if (column := market.columns.get(symbol)) is None:
                continue
            if closes[column] > 0:
                found[symbol] = Close(market.days[last], closes[column])
            elif len(bars := np.flatnonzero(market.close[:last, column] > 0)):
                found[symbol] = Close(market.days[bars[-1]], market.close.item(bars[-1], column))
        return found

    def dividends(self, symbols: Collection[str], after: date, through: date) -> dict[str, dict[date, float]]:
        market = self._loader.market(through, symbols, since=after)
        first, stop = max(market.rows_through(after), 1), market.rows_through(through)
        if first >= stop or market.days[stop - 1] < through - calendar.LONGEST_CLOSURE:
            return {}
        if market is not self._paying:
            self._paying, self._dividends = market, {}
        found: dict[str, dict[date, float]] = {
            s: {} for s in (market.columns.keys() & symbols) - market.failed
        }
        for row in range(first, stop):
            if row not in self._dividends:
                self._dividends |= _dividends_by_row(market, row, min(row + READ_AHEAD, len(market.days)))
            for symbol, amount in self._dividends[row]:
                if symbol in found:
                    found[symbol][market.days[row]] = amount
        return found

    def interest(self, day: date) -> float:
        if not isinstance(self._cash_yield, str):
            return float(1 + self._cash_yield) ** (1 / YEAR) - 1
        if day not in self._bills:
            days = [session.day for session in self.sessions(day, day + timedelta(days=YEAR))]
            rates = bill_returns(self._loader.market(day, since=day).factors, pd.DatetimeIndex(days))
            self._bills = dict(zip(days, rates.tolist(), strict=True))
        return self._bills[day]

    def anchors(self, symbols: Collection[str], day: date) -> dict[str, dict[date, float]]:
        return take_anchors(self._loader.market(day, symbols, since=day), symbols, day) if symbols else {}

    def splits(
        self,
        anchors: Anchors,
        trades: Mapping[str, Sequence[Trade]],
        earlier: Sequence[CorporateAction],
        since: date,
        now: datetime,
    ) -> list[CorporateAction]:
        through = calendar.last_completed(now)
        market, found, self._excess = self._loader.market(through, anchors, since=through), [], {}
        for symbol in sorted(anchors.keys() & market.columns.keys()):
            if (factor := rescaled_by(market, market.columns[symbol], anchors[symbol])) != 1:
                own = trades.get(symbol, ())
                split, excess = read_rescaling(market, symbol, factor, own, earlier, since, through)
                found += [split] if split else []
                self._excess |= {symbol: excess} if excess else {}
        return found

    def misscaled(self) -> Collection[str]:
        return self._excess

    def delistings(self, closes: Mapping[str, Close], after: date, through: date) -> list[CorporateAction]:
        market = self._loader.market(through, closes, since=after)
        gaps = np.isnan(market.close[market.rows_through(after) : market.rows_through(through)]).any(axis=0)
        doubtful = (s for s in closes if s not in market.columns or gaps[market.columns[s]])
        found = [_delisting(market, s, closes[s], through) for s in sorted(doubtful)]
        if not found:
            return []
        first = self.sessions(after + timedelta(days=1), after + calendar.LONGEST_CLOSURE)[0].day
        return [replace(action, day=max(action.day, first)) for action in found if action]

    def announcements(
        self, symbols: Collection[str], start: date, end: date, today: date | None = None
    ) -> list[CorporateAction]:
        market = self._loader.market(today or start, symbols, since=today or start)
        names = {market.symbols[market.columns[s]]: s for s in symbols if s in market.columns}
        splits = (split for split in market.splits if split.symbol in names and start <= split.day <= end)
        found = (CorporateAction(names[s.symbol], s.day, "split", Decimal(f"{s.ratio:.7g}")) for s in splits)
        return sorted(found, key=lambda action: action.day)


def _delisting(market: Market, symbol: str, last: Close, through: date) -> CorporateAction | None:
    """Cash at the last close, on the 40th session in a row for which the vendor answers and has no bar.

    `last` is the last close that is known when the count begins.
    """
    if symbol in market.failed:
        return None
    first, stop, missing, price = market.rows_through(last.day), market.rows_through(through), 0, last.price
    closes = (
        market.close[:stop, market.columns[symbol]] if symbol in market.columns else np.full(stop, np.nan)
    )
    for row, close in enumerate(closes[first:].tolist(), first):
        missing, price = (0, close) if close > 0 else (missing + 1, price)
        if missing == GONE_AFTER:
            return CorporateAction(symbol, market.days[row], "delisting", cash=Decimal(f"{price:.8g}"))
    return None


@cache
def _sessions_of_years(first: int, last: int) -> tuple[list[date], list[Session]]:
    sessions = [Session(*row) for row in calendar.sessions(date(first, 1, 1), date(last, 12, 31))]
    return [session.day for session in sessions], sessions


def _dividends_by_row(market: Market, first: int, stop: int) -> Dividends:
    paid, lead = dividend_yields(market, slice(first, stop)), min(first - 1, QUOTED_FOR)
    paid *= forward_fill(market.close[first - 1 - lead : stop - 1])[lead:]
    found: Dividends = {row: [] for row in range(first, stop)}
    rows, columns = np.nonzero(paid > 0)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        names = market.tickers.names(market.symbols[column])  # a company may be held under any of its tickers
        own = (name for name in {market.symbols[column], *names} if market.columns[name] == column)
        found[first + row] += [(name, paid.item(row, column)) for name in own]
    return found


def build_simulator(
    settings: Settings,
    loader: MarketLoader,
    now: Callable[[], datetime],
    account: str,
    store: Store | None = None,
    *,
    live: bool = False,
) -> SimulatedBroker:
    can = INATTENTIVE if settings.ignore_actions else DEPENDABLE
    terms = Terms(
        settings.cost_bps, settings.annual_drag, settings.max_capital, settings.monthly_deposit, can
    )
    market = SimulatedMarket(loader, settings, live=live)
    return SimulatedBroker(
        market, now, cash=settings.starting_cash, terms=terms, account_id=account, store=store
    )
