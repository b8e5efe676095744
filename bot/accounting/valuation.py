"""The bot's equity and time-weighted return at each close."""

from bisect import bisect_left
from datetime import date
from decimal import Decimal

import numpy as np

from bot.accounting.corporate import names_of
from broker.base import ZERO
from storage.ledger.records import Book, Equity
from storage.market.adjust import dividend_yields
from storage.market.market import BENCHMARK, Market
from strategies.series import forward_fill


def start_record(book: Book, as_of: date, capital: Decimal, benchmark_price: Decimal | None) -> None:
    """The record, and the benchmark, begin at the first trade's prices."""
    book.last = Equity(book.account, as_of, capital, book.cash - book.reserve, ZERO, 1.0, 1.0, 1.0)
    book.entry_price, book.entries = float(benchmark_price) if benchmark_price else None, []


def value_closes(book: Book, market: Market, through: date, dividends_paid: bool) -> list[Equity]:
    """A row for each close since the last, up to `through`, as far as the data goes."""
    last = book.last
    assert last
    first, stop = market.rows_through(last.day), market.rows_through(through)
    if BENCHMARK not in market.columns or not first:
        return []
    while stop > first and not market.adj_close[stop - 1, market.columns[BENCHMARK]] > 0:
        stop -= 1  # an unfinished download: wait for it
    if stop <= first:
        return []
    span = _Span(book, market, first, stop)
    cash = float(book.cash - book.reserve) - _later(span.cash.sum(axis=1))[1:]
    equity, flows = cash + span.values[1:].sum(axis=1), span.flows[:-1].sum(axis=1)
    unpaid = np.zeros_like(span.errors) if dividends_paid else span.unpaid_dividends()

    # A deposit can be traded on from the morning; a broker's error is undone at the close.
    before, after = np.append(float(last.equity), equity[:-1]) + flows, equity + span.errors.sum(axis=1)
    growth, total = (
        start * np.cumprod(np.divide(end, before, out=np.ones_like(end), where=before > 0))
        for start, end in ((last.growth, after), (last.total_growth, after + unpaid.sum(axis=1)))
    )
    table = np.array(
        [equity, cash, flows, growth, total, last.benchmark * _benchmark(book, market, first, stop)]
    )
    rows = [
        Equity(book.account, day, _cents(e), _cents(c), _cents(f) if f else ZERO, *growths)
        for day, (e, c, f, *growths) in zip(market.days[first:stop], table.T.tolist(), strict=True)
    ]

    if book.owners:
        gains = (
            span.values[-1]
            - span.values[0]
            + (span.cash[:-1] - span.flows[:-1] + span.errors + unpaid).sum(axis=0)
        )
        _share_profits(book, dict(zip(span.symbols, gains.tolist(), strict=True)))
    closing = zip(span.symbols, span.prices[-1].tolist(), span.values[-1].tolist(), strict=True)
    book.closes = {symbol: price for symbol, price, value in closing if value > 0.001}
    book.prices |= {symbol: book.closes[symbol] for symbol in book.holdings.keys() & book.closes}
    book.entries = [entry for entry in book.entries if entry.day > rows[-1].day]
    book.last, book.entry_price = rows[-1], None
    return rows


class _Span:
    """The book rolled back through its entries, with a column per symbol.

    `prices` and `values` begin with the last recorded close. `cash` and `flows` are each day's changes, and
    end with a row for what came after the span.
    """

    def __init__(self, book: Book, market: Market, first: int, stop: int) -> None:
        self._market, self._rows, days = market, slice(first, stop), market.days[first:stop]
        dated, names, shares, cash, flows, kinds = (
            zip(*book.entries, strict=True) if book.entries else [()] * 6
        )
        self.symbols = sorted({*book.holdings, *names})
        places = {symbol: place for place, symbol in enumerate(self.symbols)}
        rows = {day: bisect_left(days, day) for day in set(dated)}
        shape = (len(days) + 1, len(places))
        cells = np.array(
            [rows[day] * shape[1] + places[name] for day, name in zip(dated, names, strict=True)], int
        )

        def by_day(amounts: tuple[float, ...], kind: str | None = None) -> np.ndarray:
            chosen = np.array(amounts) * (np.array(kinds, str) == kind) if kind else np.array(amounts)
            return np.bincount(cells, chosen, shape[0] * shape[1]).reshape(shape).astype(float)

        self._columns = np.array([_column(symbol, book, market) for symbol in self.symbols], int)
        prices = np.where(
            self._columns >= 0, market.close[first - 1 : stop].take(self._columns, axis=1), np.nan
        )
        prices[~(prices > 0)] = np.nan
        for place in np.flatnonzero(np.isnan(prices[0])):  # a missing bar leaves a stock at its last price
            prices[0, place] = book.prices.get(self.symbols[place]) or book.closes.get(
                self.symbols[place], 0.0
            )
        self.prices = forward_fill(prices)
        held = np.array([float(book.holdings.get(symbol, 0)) for symbol in self.symbols])
        self.values = (held - _later(by_day(shares))) * self.prices
        self.cash, self.flows = by_day(cash), by_day(flows)
        self.errors = -by_day(shares, "error")[:-1] * self.prices[1:]
        self._paid = lambda: by_day(cash, "dividend")[:-1]

    def unpaid_dividends(self) -> np.ndarray:
        """What the holdings of each evening earned the next day, less what the broker paid."""
        yields = dividend_yields(self._market, self._rows, self._columns) * (self._columns >= 0)
        return self.values[:-1] * yields - self._paid()


def _later(changes: np.ndarray) -> np.ndarray:
    """Each row's sum of itself and all that follow."""
    return changes[::-1].cumsum(axis=0)[::-1]


def _cents(amount: float) -> Decimal:
    return Decimal(f"{amount:z.2f}")


def _column(symbol: str, book: Book, market: Market) -> int:
    if symbol in market.columns and not book.renames:
        return market.columns[symbol]
    names = [book.renames.get(symbol, symbol), *names_of(symbol, book)]
    return next((market.columns[name] for name in names if name in market.columns), -1)


def _benchmark(book: Book, market: Market, first: int, stop: int) -> np.ndarray:
    """SPY's total return since the last row, or since the first trade."""
    column = market.columns[BENCHMARK]
    level = forward_fill(market.adj_close[:stop, column : column + 1])[first - 1 :, 0]
    if book.entry_price and market.close[first, column] > 0:
        return level[1:] / level[1] * market.close[first, column] / book.entry_price
    return level[1:] / level[0]


def _share_profits(book: Book, gains: dict[str, float]) -> None:
    """A holding's profit and costs go to a blend's parts in proportion to their targets in it."""
    for symbol, gain in gains.items():
        for part, share in book.owners.get(symbol, {"unassigned": 1.0}).items() if gain else ():
            book.profits[part] = book.profits.get(part, 0.0) + gain * share
