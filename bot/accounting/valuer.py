"""Finds those of a portfolio's recorded closes that may have changed, and values them again."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bot.accounting import owed
from bot.accounting.books import CASH, OPEN_SESSIONS, Books
from bot.accounting.evidence import Loader
from bot.accounting.prices import Prices
from bot.accounting.valuation import Valuation, value_closes
from broker.base import Broker, CorporateAction
from storage.ledger.records import USER, Entry, Equity, Portfolio
from storage.market.market import Market

DAY, NO_LAG = timedelta(days=1), timedelta(0)


class OpenCloses(NamedTuple):
    """The closes that may still be corrected."""

    base: Equity | None  # the last one that stands
    stored: list[Equity]  # those after it that are recorded
    since: date  # the day after the base, or else that of the first trade


def open_closes(books: Books, portfolio: Portfolio, opened: date, as_of: date) -> OpenCloses | None:
    """The last 30 that are recorded, and all since. None before the portfolio's first close."""
    if not portfolio.started or portfolio.started > as_of:
        return None
    stored = books.journal.closes(portfolio.id, None if portfolio.restate else OPEN_SESSIONS + 1)
    is_long = len(stored) > OPEN_SESSIONS and not portfolio.restate
    return _from(
        OpenCloses(None, stored, portfolio.started), max(opened, stored[1].day if is_long else date.min)
    )


def _from(closes: OpenCloses, first: date) -> OpenCloses:
    """With the closes before `first` standing too."""
    standing = [row for row in closes.stored if row.day < first]
    if not standing:
        return closes
    return OpenCloses(standing[-1], closes.stored[len(standing) :], standing[-1].day + DAY)


def owed_since(books: Books, portfolio: str, since: date, actions: Sequence[CorporateAction]) -> list[Entry]:
    """The entries of what is owed to a portfolio, as far back as its closes `since` that day need them."""
    errors = books.errors_since_trade(portfolio, since) if portfolio != USER else []
    trades = books.entries(errors[0].day, ["trade"]) if errors else []
    return owed.owed_entries(errors, actions, {trade.day for trade in trades if trade.portfolio == portfolio})


def value_portfolio(
    books: Books,
    portfolio: Portfolio,
    closes: OpenCloses,
    prices: Prices,
    as_of: date,
    benchmark: dict[str, float],
    pays: bool,
) -> tuple[Portfolio, Valuation | None]:
    """The open closes valued again, and the portfolio with its holdings' last closes, and what it is owed.

    `pays` says that the broker pays every dividend on its ex-date. Data that has shrunk changes nothing.
    """
    debts = owed_since(books, portfolio.id, closes.since, prices.actions)
    entries = [entry for entry in books.entries(closes.since) if entry.portfolio == portfolio.id]
    balance, due = books.balances[portfolio.id], owed.total(debts)
    portfolio = replace(portfolio, owed=due.shares | ({CASH: due.cash} if due.cash else {}))
    valued = value_closes(portfolio, balance, entries, debts, closes.base, prices, as_of, benchmark, pays)
    last = closes.stored[-1].day if closes.stored else date.min
    if not valued or valued.rows[-1].day < last:
        return portfolio, None
    is_new = valued.rows[-1].day > last or valued.closes != portfolio.closes
    known = portfolio.prices | valued.closes if is_new else portfolio.prices
    return replace(
        portfolio, prices=known, closes=valued.closes, weights=valued.weights, restate=False
    ), valued


class VendorScale:
    """Prices for a broker that trades at the vendor's own, as the simulator does.

    It remembers which data it last gave out. While that is unchanged, as it is throughout a backtest, only
    entries that are dated back can change a recorded close.
    """

    def __init__(self) -> None:
        self._last: Market | None = None

    def narrow(
        self, closes: OpenCloses, books: Books, load: Loader, as_of: date, lag: timedelta
    ) -> OpenCloses | None:
        """Those of the `closes` that need valuing now. New ones may wait for as long as `lag`."""
        if not closes.stored or self._last is not load((), as_of):
            return closes
        last = closes.stored[-1].day
        first = min(last + DAY, books.earliest_change)
        return None if first > as_of or first > max(last, as_of - lag) else _from(closes, first)

    def prices(
        self,
        broker: Broker,
        load: Loader,
        books: Books,
        since: date,
        as_of: date,
        actions: Sequence[CorporateAction],
    ) -> Prices | None:
        """For all that the account has held `since` that day. None if the data is down."""
        symbols = {entry.symbol for entry in books.entries(since) if entry.symbol}
        symbols.update(*(balance.shares for balance in books.balances.values()))
        self._last = market = load(symbols, since)
        if not market:
            return None
        first = max(market.rows_through(since) - 2 * OPEN_SESSIONS, 0)  # a holding's last bar may be that old
        own = broker.closes(symbols, market.days[first : market.rows_through(as_of)])
        table = np.array(list(own.values())).T
        return Prices(market, actions, first, {symbol: place for place, symbol in enumerate(own)}, table)
