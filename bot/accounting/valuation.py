"""A portfolio's equity and time-weighted return at each close, as a function of its entries and of prices."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bot.accounting.basis import Anchor, price_factors, rescaled_by
from broker.base import ZERO, CorporateAction
from storage.ledger.records import Balance, Entry, Equity, Portfolio
from storage.market.adjust import dividend_yields
from storage.market.market import Market
from strategies.series import forward_fill

# Entries that move value in or out without earning it: at their own price, or at that day's close.
FLOWS = ("transfer", "adoption", "write_off", "opening")
CLOSING_FLOWS = ("error", "lost", "short")


class Prices(NamedTuple):
    """The market, and what relates its prices to the shares that entries count."""

    market: Market
    anchors: Mapping[str, Anchor]
    actions: Sequence[CorporateAction]


class Valuation(NamedTuple):
    rows: list[Equity]
    closes: dict[str, float]  # of what was held at the last of them
    weights: dict[str, float]


def value_closes(
    portfolio: Portfolio,
    balance: Balance,
    entries: Sequence[Entry],
    base: Equity | None,
    prices: Prices,
    through: date,
    benchmark: Mapping[str, float],
    dividends_paid: bool,
) -> Valuation | None:
    """The closes after `base` (or from the first trade) up to `through`, as far as the data goes.

    `entries` are all of the portfolio's since then, and `balance` is the sum of all that it has.
    """
    market = prices.market
    assert portfolio.started
    first = market.rows_through(base.day if base else portfolio.started - timedelta(days=1))
    stop, columns = market.rows_through(through), [market.columns.get(symbol) for symbol in benchmark]
    while stop > first and any(c is not None and not market.adj_close[stop - 1, c] > 0 for c in columns[:1]):
        stop -= 1  # an unfinished download: wait for it
    if not first or stop <= first:
        return None
    span = _Span(portfolio, balance, entries, prices, first, stop)
    worth = span.values.sum(axis=1) + span.cash_held
    # Whole cents, so that the growth is the same however many closes are valued at once.
    equity = np.round(worth[1:], 2)
    before = np.append(float(base.equity) if base else np.round(worth[0], 2), equity[:-1])
    flows, closing = np.round(span.flows.sum(axis=1), 2), np.round(span.closing_flows.sum(axis=1), 2)
    unpaid = np.zeros_like(span.flows) if dividends_paid else span.unpaid_dividends()
    # What comes in can be traded from the morning, and what goes out was at work until it left.
    start, end = before + np.maximum(flows, 0), equity - np.minimum(flows, 0) - closing
    growth, total = (
        np.cumprod(np.append(level, np.divide(gained, start, out=np.ones_like(start), where=start > 0)))[1:]
        for level, gained in (
            (base.growth if base else 1.0, end),
            (base.total_growth if base else 1.0, end + unpaid.sum(axis=1)),
        )
    )
    if not base:
        flows[0] = 0  # the capital that it starts with
    peaks = np.maximum.accumulate(np.append(base.peak if base else 1.0, total))[1:]
    levels = _benchmark(portfolio, base, market, first, stop, benchmark)
    parts = _profits(portfolio, base, span, unpaid, market.days[first:stop])
    table = np.array([equity, span.cash_held[1:], flows, growth, total, peaks]).T.tolist()
    rows = [
        Equity(portfolio.id, day, _cents(e), _cents(c), _cents(f) if f else ZERO, g, t, level, peak, by_part)
        for day, (e, c, f, g, t, peak), level, by_part in zip(
            market.days[first:stop], table, levels, parts, strict=True
        )
    ]
    closes = {
        s: p for s, p in zip(span.symbols, span.prices[-1].tolist(), strict=True) if s in span.last_held
    }
    capital = float(equity[-1]) or 1.0
    return Valuation(
        rows, closes, {s: float(span.last_held[s]) * price / capital for s, price in closes.items()}
    )


class _Span:
    """The balance rolled back through its entries, with a row per session and a column per company.

    `prices`, `values` and `cash_held` begin with the close before the span; the rest with its first day.
    """

    def __init__(
        self,
        portfolio: Portfolio,
        balance: Balance,
        entries: Sequence[Entry],
        prices: Prices,
        first: int,
        stop: int,
    ) -> None:
        self._market, self._rows = prices.market, slice(first, stop)
        days = prices.market.days[first:stop]
        entries, actions, anchors = _under_last_names(entries, prices, days[0])
        self.symbols = sorted({*balance.shares, *(entry.symbol for entry in entries)})
        places = {symbol: place for place, symbol in enumerate(self.symbols)}
        rows = {day: bisect_left(days, day) for day in {entry.day for entry in entries}}
        shape = (len(days) + 1, len(places))  # the last row is for what came after the span
        cells = np.array([rows[entry.day] * shape[1] + places[entry.symbol] for entry in entries], int)
        shares = np.array([float(entry.shares) for entry in entries])
        cash = np.array([float(entry.cash) for entry in entries])
        kinds = {entry.kind for entry in entries}

        def by_day(amounts: np.ndarray, *only: str) -> np.ndarray:
            if only and kinds.isdisjoint(only):
                return np.zeros(shape)
            chosen = amounts * [entry.kind in only for entry in entries] if only else amounts
            return np.bincount(cells, chosen, shape[0] * shape[1]).reshape(shape).astype(float)

        self._columns = np.array([prices.market.columns.get(symbol, -1) for symbol in self.symbols], int)
        self.prices = self._closes(actions, anchors)
        for place in np.flatnonzero(np.isnan(self.prices[0])).tolist():
            self._fill_unpriced(place, portfolio, entries, actions, rows)
        held = np.array([float(balance.shares.get(symbol, 0)) for symbol in self.symbols])
        self.values = (held - _later(by_day(shares))) * self.prices
        self.cash = by_day(cash)
        self.cash_held = float(balance.cash) - _later(self.cash.sum(axis=1))
        worth = [float(entry.price or 0) for entry in entries] if kinds.intersection(FLOWS) else 0
        self.flows = by_day(cash + shares * worth, *FLOWS)[:-1]
        self.closing_flows = (
            by_day(cash, *CLOSING_FLOWS)[:-1] + by_day(shares, *CLOSING_FLOWS)[:-1] * self.prices[1:]
        )
        self._paid = lambda: by_day(cash, "dividend")[:-1]
        at_close = balance.copy()
        for entry in entries:
            if entry.day > days[-1]:
                at_close.add(replace(entry, shares=-entry.shares))
        self.last_held = at_close.shares

    def _closes(self, actions: Sequence[CorporateAction], anchors: Mapping[str, Anchor]) -> np.ndarray:
        """A missing bar leaves a stock at its last price."""
        market, (first, stop) = self._market, (self._rows.start, self._rows.stop)
        closes = market.close[first - 1 : stop].take(self._columns, axis=1)
        closes[~(closes > 0) | (self._columns < 0)] = np.nan
        for place in np.flatnonzero(np.isnan(closes[0]) & (self._columns >= 0)).tolist():
            earlier = market.close[:first, self._columns[place]]
            closes[0, place] = np.append(np.nan, earlier[earlier > 0])[-1]
        closes = np.array(forward_fill(closes))
        acted = {action.symbol for action in actions if action.ratio}
        for place, (symbol, column) in enumerate(zip(self.symbols, self._columns.tolist(), strict=True)):
            if column >= 0 and (
                symbol in acted or (symbol in anchors and rescaled_by(market, column, anchors[symbol]) != 1)
            ):
                own = [action for action in actions if action.symbol == symbol]
                closes[:, place] *= price_factors(market, column, anchors.get(symbol), own)[first - 1 : stop]
        return closes

    def _fill_unpriced(
        self,
        place: int,
        portfolio: Portfolio,
        entries: Sequence[Entry],
        actions: Sequence[CorporateAction],
        rows: Mapping[date, int],
    ) -> None:
        """Until a stock has a bar, it is worth what was paid for it, or what its parent lost to it."""
        symbol, prices = self.symbols[place], self.prices[:, place]
        known = np.append(prices, np.nan)
        unpriced = np.isnan(known)
        for entry in entries:
            if entry.symbol == symbol and entry.shares and unpriced[row := rows[entry.day] + 1]:
                action = next((a for a in actions if a.key == entry.source and a.new_symbol == symbol), None)
                if action and action.symbol in self.symbols and row < len(prices):
                    was, now = self.prices[row - 1 : row + 1, self.symbols.index(action.symbol)].tolist()
                    lost = was - float(action.ratio) * now - float(action.cash)
                    known[row] = max(lost, 0) / float(action.new_ratio)
                elif price := entry.price or abs(entry.cash / entry.shares):
                    known[row] = float(price)
        known[0] = portfolio.closes.get(symbol, 0.0)
        prices[:] = np.nan_to_num(forward_fill(known[:-1, None])[:, 0])

    def unpaid_dividends(self) -> np.ndarray:
        """What the holdings of each evening earned the next day, less what the broker paid."""
        yields = dividend_yields(self._market, self._rows, self._columns) * (self._columns >= 0)
        return self.values[:-1] * yields - self._paid()


def _under_last_names(
    entries: Sequence[Entry], prices: Prices, since: date
) -> tuple[Sequence[Entry], list[CorporateAction], dict[str, Anchor]]:
    """What was dated before a rename moves to the new ticker, as the vendor's history does."""
    actions, anchors = list(prices.actions), dict(prices.anchors)
    for rename in prices.actions:
        old, new, day = rename.symbol, str(rename.new_symbol), rename.day
        if rename.kind == "rename" and day >= since and any(entry.source == rename.key for entry in entries):
            entries = [
                replace(entry, symbol=new)
                if entry.symbol == old and (entry.day < day or entry.source == rename.key)
                else entry
                for entry in entries
            ]
            actions = [replace(a, symbol=new) if a.symbol == old and a.day <= day else a for a in actions]
            if old in anchors:
                anchors[new] = anchors[old]
    return entries, actions, anchors


def _later(changes: np.ndarray) -> np.ndarray:
    """Each row's sum of itself and all that follow."""
    return changes[::-1].cumsum(axis=0)[::-1]


def _cents(amount: float) -> Decimal:
    return Decimal(f"{amount:z.2f}")


def _benchmark(
    portfolio: Portfolio, base: Equity | None, market: Market, first: int, stop: int, mix: Mapping[str, float]
) -> Sequence[float | None]:
    """Its total return since the first trade. A mix is kept at its weights each day."""
    if not mix.keys() <= market.columns.keys():
        return [base.benchmark if base else None] * (stop - first)
    returns = np.zeros(stop - first)
    for symbol, weight in mix.items():
        column, quote = market.columns[symbol], portfolio.benchmark_quotes.get(symbol)
        level = forward_fill(market.adj_close[max(first - 30, 0) : stop, column : column + 1])[
            first - stop - 1 :, 0
        ]
        growth, (before, close) = level[1:] / level[:-1], market.close[first - 1 : first + 1, column].tolist()
        if not base and quote and close > 0:
            growth[0] = close / quote.price * (quote.close / before if quote.close and before > 0 else 1)
        returns += weight * np.nan_to_num(growth - 1)
    return np.cumprod(np.append((base and base.benchmark) or 1.0, 1 + returns))[1:].tolist()


def _profits(
    portfolio: Portfolio, base: Equity | None, span: _Span, unpaid: np.ndarray, days: Sequence[date]
) -> list[dict[str, float]]:
    """A holding's profit and costs go to a blend's parts in proportion to their targets in it."""
    so_far = dict(base.parts) if base else {}
    if not portfolio.attributions:
        return [so_far] * len(days)
    gains = np.diff(span.values, axis=0) + span.cash[:-1] - span.flows - span.closing_flows + unpaid
    found, starts = [], [attribution.day for attribution in portfolio.attributions]
    for day, row in zip(days, gains.tolist(), strict=True):
        place = bisect_left(starts, day + timedelta(days=1))
        if shares := portfolio.attributions[place - 1].shares if place else {}:
            for symbol, gain in zip(span.symbols, row, strict=True):
                for part, share in (
                    shares.get(symbol, {"unassigned": 1.0}).items() if abs(gain) > 1e-6 else ()
                ):
                    so_far[part] = so_far.get(part, 0.0) + gain * share
        found.append(dict(so_far))
    return found
