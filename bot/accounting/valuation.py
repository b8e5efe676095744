"""A portfolio's equity and time-weighted return at each close, as a function of its entries and of prices."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bot.accounting.history import last_ticker
from bot.accounting.owed import OWED, RELEASED, total
from bot.accounting.prices import Prices
from broker.base import ZERO, CorporateAction
from storage.ledger.records import Balance, Entry, Equity, Portfolio
from storage.market.adjust import dividend_yields
from storage.market.market import Market
from strategies.series import forward_fill

# Entries that move value in or out without earning it: at their own price, or at that day's close.
FLOWS = ("transfer", "adoption", "write_off", "opening")
CLOSING_FLOWS = ("lost", "short", RELEASED)


class Valuation(NamedTuple):
    rows: list[Equity]
    closes: dict[str, float]  # of what was held or owed at the last of them
    weights: dict[str, float]  # of what was held
    gaps: dict[str, list[date]]  # for each holding that lacked any close, the days without one


def value_closes(
    portfolio: Portfolio,
    balance: Balance,
    entries: Sequence[Entry],
    owed: Sequence[Entry],
    base: Equity | None,
    prices: Prices,
    through: date,
    benchmark: Mapping[str, float],
    dividends_paid: bool,
) -> Valuation | None:
    """The closes after `base` (or from the first trade) up to `through`, as far as the data goes.

    `entries` are all of the portfolio's since then, and `balance` is the sum of all that it has. Its equity
    is its cash and its shares at their as-traded closes. Its return also counts what it is `owed`.

    A day's growth is the value at the close over the value at the close before. Money that came in is added
    to the earlier value, and money that left is added back to the later one. For example, $100,000 gets a
    deposit of $50,000 and closes at $153,000. It has grown by 153 / 150, which is 2%.
    """
    market = prices.market
    assert portfolio.started
    first = market.rows_through(base.day if base else portfolio.started - timedelta(days=1))
    stop, columns = market.rows_through(through), [market.columns.get(symbol) for symbol in benchmark]
    while stop > first and any(c is not None and not market.adj_close[stop - 1, c] > 0 for c in columns[:1]):
        stop -= 1  # an unfinished download: wait for it
    if not first or stop <= first:
        return None
    span = _Span(portfolio, balance, entries, owed, prices, first, stop)
    if not set(prices.misfits).isdisjoint(span.symbols):
        return None
    worth, due = span.values.sum(axis=1) + span.cash_held - span.owed, np.round(span.owed, 2)
    # Whole cents, so that the growth is the same however many closes are valued at once.
    equity = np.round(worth[1:], 2)
    before = np.append(float(base.equity) if base else np.round(worth[0], 2), equity[:-1])
    flows, closing = np.round(span.flows.sum(axis=1), 2), np.round(span.closing_flows.sum(axis=1), 2)
    unpaid = np.zeros_like(span.flows) if dividends_paid else span.unpaid_dividends()
    # What comes in can be traded from the morning, and what goes out was at work until it left.
    start, end = before + due[:-1] + np.maximum(flows, 0), equity + due[1:] - np.minimum(flows, 0) - closing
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
    table = np.array([equity, span.real_cash[1:], flows, growth, total, peaks]).T.tolist()
    rows = [
        Equity(portfolio.id, day, _cents(e), _cents(c), _cents(f) if f else ZERO, g, t, level, peak, by_part)
        for day, (e, c, f, g, t, peak), level, by_part in zip(
            market.days[first:stop], table, levels, parts, strict=True
        )
    ]
    last, capital = dict(zip(span.symbols, span.prices[-1].tolist(), strict=True)), float(equity[-1]) or 1.0
    weights = {
        s: float(span.last_held[s]) * price / capital for s, price in last.items() if s in span.last_held
    }
    closes = {s: price for s, price in last.items() if s in weights or s in portfolio.owed}
    return Valuation(rows, closes, weights, {s: days for s, days in span.gaps.items() if s in weights})


class _Span:
    """The balance rolled back through its entries, with a row per session and a column per company.

    `prices`, `values`, `cash_held`, `real_cash` and `owed` begin with the close before the span, and the rest
    with its first day. `values` and `cash_held` include what is owed.
    """

    def __init__(
        self,
        portfolio: Portfolio,
        balance: Balance,
        entries: Sequence[Entry],
        owed: Sequence[Entry],
        prices: Prices,
        first: int,
        stop: int,
    ) -> None:
        self._market, self._rows = prices.market, slice(first, stop)
        days, due = prices.market.days[first:stop], total(owed)
        before = prices.market.days[first - 1]
        entries = _under_last_names([*entries, *(e for e in owed if e.day > before)], prices.actions, before)
        self.symbols = sorted({*balance.shares, *due.shares, *(entry.symbol for entry in entries)})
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
        self.prices, self.gaps = self._closes(prices)
        for place in np.flatnonzero(np.isnan(self.prices[0])).tolist():
            self._fill_unpriced(place, portfolio, entries, prices.actions, rows)
        held, held_owed = (
            np.array([float(of.shares.get(s, 0)) for s in self.symbols]) for of in (balance, due)
        )
        self.values = (held + held_owed - _later(by_day(shares))) * self.prices
        self.cash = by_day(cash)
        self.cash_held = float(balance.cash + due.cash) - _later(self.cash.sum(axis=1))
        owed_cash = float(due.cash) - _later(by_day(cash, OWED, RELEASED).sum(axis=1))
        self.owed = ((held_owed - _later(by_day(shares, OWED, RELEASED))) * self.prices).sum(
            axis=1
        ) + owed_cash
        self.real_cash = self.cash_held - owed_cash
        worth = [float(entry.price or 0) for entry in entries] if kinds.intersection(FLOWS) else 0
        self.flows = by_day(cash + shares * worth, *FLOWS)[:-1]
        self.closing_flows = (
            by_day(cash, *CLOSING_FLOWS)[:-1] + by_day(shares, *CLOSING_FLOWS)[:-1] * self.prices[1:]
        )
        self._paid = lambda: by_day(cash, "dividend")[:-1]
        at_close = balance.copy()
        for entry in entries:
            if entry.day > days[-1] and entry.kind not in (OWED, RELEASED):
                at_close.add(replace(entry, shares=-entry.shares))
        self.last_held = at_close.shares
        renames = [action for action in prices.actions if action.kind == "rename"]
        self._spin_offs = [
            (bisect_left(days, action.day), places[symbol])
            for action in prices.actions
            if action.kind == "spin_off" and before < action.day <= days[-1]
            if (symbol := last_ticker(action.symbol, action.day, renames)) in places
        ]

    def _closes(self, prices: Prices) -> tuple[np.ndarray, dict[str, list[date]]]:
        """A stock without a close stays at its last one. Also returns the days without one, by symbol."""
        market, (first, stop) = self._market, (self._rows.start, self._rows.stop)
        closes = market.close[first - 1 : stop].take(self._columns, axis=1)
        closes[:, self._columns < 0] = np.nan
        own = {place: prices.columns[s] for place, s in enumerate(self.symbols) if s in prices.columns}
        if own:
            closes[:, list(own)] = prices.closes[
                first - 1 - prices.first : stop - prices.first, list(own.values())
            ]
        gaps = {}
        for place in np.flatnonzero(np.isnan(closes).any(axis=0)).tolist():
            if place in own:
                series, start = prices.closes[: stop - prices.first, own[place]], prices.first
            elif self._columns[place] >= 0:
                series, start = market.close[:stop, self._columns[place]], 0
            else:
                series, start = np.full(stop, np.nan), 0
            priced = np.flatnonzero(series[: first - start] >= 0)
            closes[0, place] = series[priced[-1]] if len(priced) else np.nan
            after = priced[-1] + 1 if len(priced) else 0
            gaps[self.symbols[place]] = [
                market.days[start + after + row] for row in np.flatnonzero(np.isnan(series[after:]))
            ]
        return np.array(forward_fill(closes)), gaps

    def _fill_unpriced(
        self,
        place: int,
        portfolio: Portfolio,
        entries: Sequence[Entry],
        actions: Sequence[CorporateAction],
        rows: Mapping[date, int],
    ) -> None:
        """Until a stock has a bar, it is worth what was paid for it, or given up for it in a merger."""
        symbol, prices = self.symbols[place], self.prices[:, place]
        known = np.append(prices, np.nan)
        unpriced = np.isnan(known)
        for entry in entries:
            if entry.symbol == symbol and entry.shares and unpriced[row := rows[entry.day] + 1]:
                action = next((a for a in actions if a.key == entry.source and a.new_symbol == symbol), None)
                if action and not action.ratio and action.symbol in self.symbols:
                    was = self.prices[row - 1, self.symbols.index(action.symbol)]
                    known[row] = max(was - float(action.cash), 0) / float(action.new_ratio)
                elif price := entry.price or abs(entry.cash / entry.shares):
                    known[row] = float(price)
        known[0] = portfolio.closes.get(symbol, 0.0)
        prices[:] = np.nan_to_num(forward_fill(known[:-1, None])[:, 0])

    def unpaid_dividends(self) -> np.ndarray:
        """What the holdings of each evening earned the next day, less what the broker paid.

        A vendor may show a spin-off as a dividend of its parent's. The new shares count already.
        """
        yields = dividend_yields(self._market, self._rows, self._columns) * (self._columns >= 0)
        for cell in self._spin_offs:
            yields[cell] = 0
        return self.values[:-1] * yields - self._paid()


def _under_last_names(entries: list[Entry], actions: Sequence[CorporateAction], after: date) -> list[Entry]:
    """What was dated before a rename moves to the new ticker, as the prices have."""
    for rename in actions:
        if rename.kind == "rename" and rename.day > after:
            entries = [
                replace(entry, symbol=str(rename.new_symbol))
                if entry.symbol == rename.symbol and entry.day <= rename.day
                else entry
                for entry in entries
            ]
    return entries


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
