"""Brings the book into line with the broker, which is the authority on cash and quantities."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from bot.accounting import book as books
from bot.accounting import corporate
from bot.alerts import Alerts
from bot.formats import money, shares
from broker.base import ZERO, Account, Broker, Order, Payment, Position, Rename, Split
from storage.ledger.records import Book, Entry, Guess, Notice
from storage.market.calendar import local_day
from storage.market.market import Market, last_closes

LOOK_BACK = timedelta(days=10)  # payments and corporate actions may be listed late
DUST = Decimal("1e-6")
JUMP = 1.5
PREFIX = "kb-"
IN_FLIGHT = timedelta(minutes=2)  # a request that timed out may still reach the broker for this long


class ForeignTrade(NamedTuple):
    day: date
    symbol: str
    shares: Decimal  # negative if sold
    price: Decimal


def foreign_trades(foreign: Sequence[Order], book: Book) -> list[ForeignTrade]:
    """What orders that the ledger lacks have filled since the last look."""
    return [
        ForeignTrade(
            local_day(max(order.submitted_at, book.checked_at) if book.watch_from else order.submitted_at),
            order.symbol,
            gained if order.side == "buy" else -gained,
            order.filled_value / order.filled_quantity,
        )
        for order in foreign
        if (gained := order.filled_quantity - book.foreign_fills.get(order.id, ZERO)) > 0
    ]


class Reconciliation:
    """Books renames, splits, trades by hand and payments, then takes the broker's quantities and cash.

    Run it only while no order of the bot's is open.
    """

    def __init__(
        self,
        broker: Broker,
        book: Book,
        just_filled: set[str],
        alerts: Alerts,
        market: Market | None,
        as_of: date,
        limited: bool,
    ) -> None:
        self.broker, self.book, self.just_filled, self.alerts = broker, book, just_filled, alerts
        self.market, self.as_of, self.limited, self.today = market, as_of, limited, alerts.today
        self.notices: list[Notice] = []
        self.positions: dict[str, Position] = {}

    def run(self, cash: Decimal, foreign: Sequence[Order], *, accept: bool = False) -> None:
        """With `accept`, vanished holdings raise no Mismatch."""
        book, now = self.book, self.alerts.now
        since = min(book.last.day if book.last else self.today, local_day(book.checked_at)) - LOOK_BACK
        book.guesses = {symbol: guess for symbol, guess in book.guesses.items() if guess.day >= since}
        self.positions, payments = self.broker.positions(), self.broker.payments(since)
        actions = self._corporate_actions(since)

        self.notices += corporate.follow_renames(book, actions, self.positions, self.alerts)
        # A new book's cash and quantities already hold all earlier trades.
        trades = foreign_trades(foreign, book) if book.watch_from else []
        for split in actions:
            if isinstance(split, Split) and split.ratio != 1 and corporate.key_of(split) not in book.splits:
                trades = self._take_split(split, trades)
        self._take_trades(trades)
        self.notices += corporate.follow_late_splits(book, self.positions, self.alerts)
        self._take_payments(payments)
        if not accept:
            refuse_vanishing(book, self.positions, self.just_filled)
        self._take_quantities()
        quiet = self.notices or trades or self.just_filled
        self._take_deposit(self.today, cash - book.cash, tell=not quiet)

        book.checked_at = now
        book.watch_from = min([now - IN_FLIGHT, *(o.submitted_at for o in foreign if o.status == "open")])
        book.foreign_fills = {o.id: o.filled_quantity for o in foreign if o.submitted_at >= book.watch_from}

    def _corporate_actions(self, since: date) -> list[Split | Rename]:
        book = self.book
        symbols = books.held_lately(book)
        actions = self.broker.corporate_actions(symbols, since, self.today) if symbols else []
        if self.market and not self.broker.applies_actions:
            actions += corporate.listed_splits(self.market, symbols, since, self.today)
        return sorted(actions, key=lambda action: action.day)

    def _take_split(self, split: Split, trades: list[ForeignTrade]) -> list[ForeignTrade]:
        """Returns the trades by hand that are still to be taken: those on the new basis."""
        symbol, position = split.symbol, self.positions.get(split.symbol)
        # The simulator splits when its source does, and every trade until then is on the old basis.
        ex_date = date.max if self.broker.applies_actions else split.day
        later = [trade for trade in trades if trade.symbol != symbol or trade.day >= ex_date]
        self._take_trades([trade for trade in trades if trade not in later])
        shown = (position.quantity if position else ZERO) - sum(t.shares for t in later if t.symbol == symbol)
        prices = [*last_closes(self.market, [symbol], self.as_of).values()] if self.market else []
        prices += [float(position.price)] if position and position.price else []
        if position or symbol not in self.book.holdings or shown:  # else the list itself is in doubt
            self.notices += corporate.follow_split(
                self.book, split, shown, prices, self.alerts, ex_date=ex_date, as_of=self.as_of
            )
        return later

    def _take_trades(self, trades: Sequence[ForeignTrade]) -> None:
        """A purchase by hand is the user's, and a sale by hand comes out of their own shares first."""
        for day, symbol, quantity, price in trades:
            if ours := self._our_part(symbol, quantity):
                self._tell_sold(symbol, ours)
                books.trade(self.book, day, symbol, ours, round(-ours * price, 2))
            books.add_others(self.book, symbol, quantity - ours)
            books.transfer_cash(self.book, day, round((ours - quantity) * price, 2), self.limited)

    def _our_part(self, symbol: str, change: Decimal) -> Decimal:
        theirs = max(self.book.others.get(symbol, ZERO), ZERO)
        return max(min(change + theirs, ZERO), -self.book.holdings.get(symbol, ZERO))

    def _tell_sold(self, symbol: str, change: Decimal) -> None:
        held = self.book.holdings[symbol]
        text = f"The bot held {shares(held)} shares, and now counts {shares(held + change)}."
        self.notices.append(self.alerts.notice("info", f"{symbol} was sold outside the bot", text))

    def _take_payments(self, payments: Sequence[Payment]) -> None:
        book, seen = self.book, self.book.payments_seen
        book.payments_seen = {payment.id for payment in payments}
        for id, day, kind, amount, symbol in payments if book.last else ():
            if id in seen:
                continue
            if kind == "transfer":
                self._take_deposit(day, amount, tell=True)
            elif kind == "delisting" and symbol and symbol in book.holdings:
                books.trade(book, day, symbol, -book.holdings[symbol], amount)
                title = f"{symbol}'s bars stop for good: it became {money(amount)} of cash"
                self.notices.append(self.alerts.notice("info", title))
            else:
                if symbol in book.others:  # the user's part of it is a deposit like any other
                    held = book.holdings.get(symbol, ZERO)
                    amount = round(amount * held / (held + abs(book.others[symbol])), 2)
                book.cash += amount
                book.entries.append(Entry(day, symbol or "", cash=float(amount), kind=kind))

    def _take_quantities(self) -> None:
        book = self.book
        # The list of positions may trail a fill by a moment.
        for symbol in sorted({*self.positions, *book.holdings, *book.others} - self.just_filled):
            position = self.positions.get(symbol)
            actual = position.quantity if position else ZERO
            if actual != books.accounted_for(book, symbol):
                self._guess(symbol, actual, float(position.price or 0) if position else 0.0)
            if position and position.price and symbol in book.holdings:
                book.prices[symbol] = float(position.price)

    def _guess(self, symbol: str, actual: Decimal, price: float) -> None:
        """The broker's quantity is taken. Shares that appear are the user's, until news says otherwise."""
        book = self.book
        books.undo_guess(book, symbol, self.today)
        change, held = actual - books.accounted_for(book, symbol), symbol in book.holdings
        if held and abs(change) < DUST:
            books.add_shares(book, symbol, change)
            return
        ours, bought = self._our_part(symbol, change), book.bought.get(symbol, self.today)
        if ours:
            self._tell_sold(symbol, ours)
            # Fewer shares at a price that has jumped are a reverse split, which takes nothing away.
            price = 0.0 if price > JUMP * book.prices[symbol] else price or book.prices[symbol]
            books.transfer_shares(book, self.today, symbol, ours, price)
        books.add_others(book, symbol, change - ours)
        if change:
            book.guesses[symbol] = Guess(self.today, ours, change - ours, price, bought)

    def _take_deposit(self, day: date, amount: Decimal, *, tell: bool) -> None:
        books.transfer_cash(self.book, day, amount, self.limited)
        if tell and abs(amount) >= 1:
            title = f"{money(abs(amount))} was {'paid into' if amount > 0 else 'taken out of'} the account"
            self.notices.append(self.alerts.notice("info", title, "It does not count as a return."))


class Mismatch(Exception):
    def __init__(self, key: str, title: str, text: str) -> None:
        super().__init__(f"{title}. {text}")
        self.key, self.title, self.text = key, title, text


def check_account(account: Account, foreign: Sequence[Order], book: Book) -> None:
    """What can be checked even while orders are open."""
    if account.blocked:
        raise Mismatch(
            "blocked", "The broker has blocked the account", "Trading goes on once it is unblocked."
        )
    if strays := stray_orders(foreign, book):
        raise Mismatch(
            "strays",
            f"The broker shows {len(strays)} Kellybot orders that this ledger lacks",
            "An old backup was restored, or a second home trades this account. "
            "Make sure that only one bot runs, then run `kellybot adopt`.",
        )


def stray_orders(foreign: Sequence[Order], book: Book) -> list[Order]:
    return [
        o
        for o in foreign
        if o.client_id.startswith(PREFIX) and book.foreign_fills.get(o.id) != o.filled_quantity
    ]


def refuse_vanishing(book: Book, positions: Mapping[str, Position], just_filled: set[str]) -> None:
    """Call once the trades by hand are in the book."""
    gone = book.holdings.keys() - positions.keys() - just_filled
    if gone and (not positions or len(gone) > max(len(book.holdings) / 2, 1)):
        raise Mismatch(
            "vanished",
            f"{len(gone)} holdings are gone from the broker's positions, and no sale explains it",
            "Nothing is bought again, and trading goes on if they return. "
            "If they are really gone, run `kellybot adopt`.",
        )
