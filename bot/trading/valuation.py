"""The bot's equity and time-weighted return at each close."""

from datetime import date
from decimal import Decimal

import numpy as np

from bot.trading.corporate import names_of
from broker.base import ZERO
from storage.ledger.records import Book, Equity
from storage.market.dividends import dividend_yields, forward_fill
from storage.market.market import BENCHMARK, Market


def start_record(book: Book, as_of: date, capital: Decimal, benchmark_price: Decimal | None) -> None:
    """The record, and the benchmark, begin at the first trade's prices."""
    book.last = Equity(book.account, as_of, capital, book.cash - book.reserve, ZERO, 1.0, 1.0, 1.0)
    book.entry_price = float(benchmark_price) if benchmark_price else None
    book.flow, book.missing_shares, book.receipts = ZERO, {}, []


def value_closes(book: Book, market: Market, through: date) -> list[Equity]:
    """A row for each close since the last, up to `through`, as far as the data goes.

    The trader calls this before it trades, so the holdings are the same on all of those days.
    """
    last = book.last
    assert last
    first, stop = market.rows_through(last.day), market.rows_through(through)
    if BENCHMARK not in market.columns or not first:
        return []
    spy = market.adj_close[first - 1 : stop, market.columns[BENCHMARK]]
    while stop > first and not spy[stop - first] > 0:  # an unfinished download: wait for it
        stop -= 1
    if stop <= first:
        return []
    days = market.days[first:stop]
    symbols, values, dividends, error = _holdings_by_day(book, market, first, stop)

    cash, paid = np.full(len(days), float(book.cash - book.reserve)), np.zeros(len(days))
    for receipt in book.receipts:
        day = market.rows_through(receipt.day) - 1 - first if receipt.day <= days[-1] else len(days)
        cash[: max(day, 0)] -= float(receipt.amount)
        if receipt.kind == "dividend" and day < len(days):
            paid[max(day, 0)] += float(receipt.amount)
    equity = cash + values.sum(axis=1)

    # A deposit can be traded on from the morning; a broker's error is undone at the close.
    before, after = np.append(float(last.equity + book.flow), equity[:-1]), equity.copy()
    after[0] += error
    unpaid = dividends.sum(axis=1) - paid
    growth, total = (
        np.cumprod(np.divide(end, before, out=np.ones_like(end), where=before > 0))
        for end in (after, after + unpaid)
    )
    benchmark = _benchmark(book, market, first, stop)
    rows = [
        Equity(book.account, day, Decimal(f"{e:.2f}"), Decimal(f"{c:.2f}"), ZERO, g, t, b)
        for day, e, c, g, t, b in zip(
            days,
            equity.tolist(),
            cash.tolist(),
            (growth * last.growth).tolist(),
            (total * last.total_growth).tolist(),
            (benchmark * last.benchmark).tolist(),
            strict=True,
        )
    ]
    rows[0] = rows[0]._replace(flow=book.flow)

    closing = dict(zip(symbols, values[-1].tolist(), strict=True))
    if book.owners:
        _share_profits(
            book, closing, dict(zip(symbols, dividends.sum(axis=0).tolist(), strict=True)), days[-1]
        )
    book.prices |= {symbol: closing[symbol] / float(held) for symbol, held in book.holdings.items()}
    book.values = {symbol: closing[symbol] for symbol in book.holdings}
    book.receipts = [receipt for receipt in book.receipts if receipt.day > days[-1]]
    book.last, book.entry_price, book.flow, book.missing_shares, book.spent = rows[-1], None, ZERO, {}, {}
    return rows


def _holdings_by_day(
    book: Book, market: Market, first: int, stop: int
) -> tuple[list[str], np.ndarray, np.ndarray, float]:
    """Each stock's value and dividends by day, and the worth of the shares that a missed split left out."""
    delisted = {str(r.symbol): r for r in book.receipts if r.quantity}
    quantities = {symbol: receipt.quantity for symbol, receipt in delisted.items()} | book.holdings
    symbols = sorted({*quantities, *book.values, *book.missing_shares})
    columns = [_column(symbol, book, market) for symbol in symbols]
    priced = [index for index, column in enumerate(columns) if column >= 0]
    columns = [columns[index] for index in priced]

    # A missing bar leaves a stock at its last price.
    prices = np.full((stop - first + 1, len(symbols)), np.nan)
    prices[:, priced] = market.close[first - 1 : stop, columns]
    prices[~(prices > 0)] = np.nan
    marks = [book.prices.get(symbol, 0.0) for symbol in symbols]
    prices[0] = np.where(np.isnan(prices[0]), marks, prices[0])
    prices = forward_fill(prices)[1:]
    error = sum(shares * prices.item(0, symbols.index(s)) for s, shares in book.missing_shares.items())
    values = prices * [float(quantities.get(symbol, 0)) for symbol in symbols]
    for symbol, receipt in delisted.items():
        values[max(market.rows_through(receipt.day) - 1 - first, 0) :, symbols.index(symbol)] = 0

    # A dividend goes to whoever held the stock at the close before.
    dividends = np.vstack([[book.values.get(symbol, 0.0) for symbol in symbols], values[:-1]])
    yields = np.zeros_like(dividends)
    yields[:, priced] = dividend_yields(market, slice(first, stop), columns)
    return symbols, values, dividends * yields, error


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


def _share_profits(book: Book, closing: dict[str, float], dividends: dict[str, float], day: date) -> None:
    """A holding's profit and costs go to a blend's parts in proportion to their targets in it."""
    proceeds = {r.symbol: float(r.amount) for r in book.receipts if r.quantity and r.day <= day}
    for symbol in sorted({*closing, *book.spent}):
        gain = closing.get(symbol, 0.0) - book.values.get(symbol, 0.0) - book.spent.get(symbol, 0.0)
        gain += dividends.get(symbol, 0.0) + proceeds.get(symbol, 0.0)
        for part, share in book.owners.get(symbol, {"unassigned": 1.0}).items():
            book.profits[part] = book.profits.get(part, 0.0) + gain * share
