"""Asks the broker and the vendor for all that corporate actions and as-traded closes are worked out from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from bot.accounting.books import GONE_AFTER, Books
from bot.accounting.history import History
from bot.accounting.reconcile import Statement
from broker.base import Asset, Broker, CorporateAction
from storage.ledger.records import USER, Entry
from storage.market import calendar
from storage.market.market import Market

LEAD = GONE_AFTER + 5  # sessions that are read before the first that is to be judged
OLDEST_FILL = timedelta(days=400)  # that is looked for, to put a stock without raw bars on its scale

Loader = Callable[[Collection[str], date], Market | None]  # these symbols' bars since that day; None if down


class Days(NamedTuple):
    closed: date  # the last session that has closed
    begun: date  # the last that has opened: today's, while the market is open
    coming: date  # the one that is open, or else opens next


class Fill(NamedTuple):
    """A price that the account paid or got, with the vendor's range of that day."""

    day: date
    price: float
    low: float
    high: float


class Evidence(NamedTuple):
    days: Days
    listed: list[CorporateAction]  # by the broker, which may list them early, late or wrongly
    history: History | None  # None while the vendor is down
    unpriced: set[str]  # the stocks that it has no last close of
    quotes: dict[str, float]  # these two are only of the stocks that something may have happened to
    assets: dict[str, Asset]
    fills: dict[str, list[Fill]]  # only of the stocks that have no raw bars


def gather_evidence(
    broker: Broker,
    load: Loader,
    books: Books,
    statement: Statement,
    owed: Collection[str],
    since: date,
    days: Days,
) -> Evidence:
    """For the stocks that a portfolio has held `since` that day or is `owed`, and those that they bring."""
    entries = [entry for entry in books.entries(since) if entry.shares]
    symbols = {*owed, *(entry.symbol for entry in entries if entry.portfolio != USER)}
    symbols.update(*(balance.shares for owner, balance in books.balances.items() if owner != USER))
    listed = _listed(broker, symbols, since, days.coming, statement.activities.actions)
    symbols.update(action.new_symbol for action in listed if action.new_symbol)
    totals = books.totals().shares
    changed = {entry.symbol for entry in entries if entry.kind == "unexplained"}
    changed.update(
        s for s in symbols if totals.get(s, 0) != getattr(statement.positions.get(s), "quantity", 0)
    )

    market = load(symbols, since)
    history = _history(broker, market, symbols, since, days) if market and market.days else None
    unpriced = _unpriced(history, days.closed) if history else set()
    ending = {action.symbol for action in listed if not action.ratio}
    doubtful = {name for action in listed for name in (action.symbol, action.new_symbol) if name}
    doubtful |= unpriced | (changed & symbols)
    # What the user's short sales owe is priced too, also where one has been covered since the last look.
    doubtful.update(symbol for symbol, shares in books.balances[USER].shares.items() if shares < 0)
    doubtful.update(order.symbol for order in statement.orders)
    quotes = {s: float(price) for s, price in broker.prices(doubtful).items()} if doubtful else {}
    assets = broker.assets(ending | unpriced) if ending or unpriced else {}
    if not history:
        return Evidence(days, listed, None, unpriced, quotes, assets, {})
    for entry in entries:
        if (
            entry.symbol in history.columns
            and (price := _price_paid(entry))
            and entry.day <= history.days[-1]
        ):
            history.trades[history.row(entry.day), history.columns[entry.symbol]] = price
    for symbol in quotes.keys() & symbols:
        history.trades[-1, history.columns[symbol]] = quotes[symbol]
    barless = [symbol for symbol, column in history.columns.items() if not (history.raw[:, column] > 0).any()]
    return Evidence(
        days,
        listed,
        history,
        unpriced,
        quotes,
        assets,
        _fills(books, load, barless, since) if barless else {},
    )


def _listed(
    broker: Broker, symbols: set[str], start: date, end: date, ends: Sequence[CorporateAction]
) -> list[CorporateAction]:
    """The actions on `symbols`, and on the stocks that those bring.

    `ends` are from the broker's activities. They count where its listing has no end for that stock.
    """
    found: list[CorporateAction] = []
    asked, due = set(symbols), symbols
    while due:
        found += broker.corporate_actions(due, start, end)
        ended = {action.symbol for action in found if not action.ratio}
        found += [action for action in ends if action.symbol in due - ended]
        due = {action.new_symbol for action in found if action.new_symbol} - asked
        asked |= due
    return found


def _history(broker: Broker, market: Market, symbols: set[str], since: date, days: Days) -> History | None:
    first, stop = max(market.rows_through(since) - LEAD, 0), market.rows_through(days.closed)
    if not (sessions := market.days[first:stop]):
        return None
    # The vendor may be some sessions behind, and has no bar of the one that is under way.
    sessions += [day for day, _, _ in calendar.sessions(sessions[-1] + timedelta(days=1), days.begun)]
    history = History.of(market, sessions, sorted(symbols))
    closed = history.row(days.closed + timedelta(days=1))
    history.vendor[closed:] = np.nan
    for symbol, closes in broker.closes(symbols, sessions[:closed]).items() if symbols else ():
        history.raw[:closed, history.columns[symbol]] = closes
    return history


def _unpriced(history: History, day: date) -> set[str]:
    """The stocks that have no close for that day from either source."""
    row = min(history.row(day), len(history.days) - 1)
    priced = (history.raw[row] > 0) | (history.vendor[row] > 0)
    return {symbol for symbol, has in zip(history.columns, priced.tolist(), strict=True) if not has}


def _price_paid(entry: Entry) -> float | None:
    if entry.kind in ("trade", "hand_trade") and entry.shares:
        return abs(float(entry.cash / entry.shares))
    return float(entry.price) if entry.kind in ("adoption", "opening") and entry.price else None


def _fills(books: Books, load: Loader, symbols: Sequence[str], since: date) -> dict[str, list[Fill]]:
    """For each of the symbols, its fills `since` that day, and the last one before."""
    paid: dict[str, dict[date, float]] = defaultdict(dict)
    for entry in books.entries(since - OLDEST_FILL, ["trade", "hand_trade", "adoption", "opening"]):
        if entry.symbol in symbols and (price := _price_paid(entry)):
            if entry.day < since:
                paid[entry.symbol].clear()
            paid[entry.symbol][entry.day] = price
    market = load(paid, min(min(days) for days in paid.values())) if paid else None
    fills: dict[str, list[Fill]] = {symbol: [] for symbol in symbols}
    for symbol, prices in paid.items() if market else ():
        for day, price in prices.items():
            assert market
            if (row := market.rows.get(day)) is not None and (
                column := market.columns.get(symbol)
            ) is not None:
                low, high = market.low.item(row, column), market.high.item(row, column)
                fills[symbol] += [Fill(day, price, low, high)] if low > 0 else []
    return fills
