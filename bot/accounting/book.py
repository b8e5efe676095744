"""Changes to the book. Each leaves a dated entry, from which any close since the last can be valued."""

from datetime import date
from decimal import Decimal

from broker.base import ZERO
from storage.ledger.records import Book, Entry


def trade(book: Book, day: date, symbol: str, shares: Decimal, cash: Decimal) -> None:
    """Shares in and cash out, or the reverse."""
    if symbol not in book.holdings:
        book.bought[symbol], book.prices[symbol] = day, abs(float(cash / shares))
    book.cash += cash
    book.entries.append(Entry(day, symbol, float(shares), float(cash)))
    add_shares(book, symbol, shares)


def transfer_shares(book: Book, day: date, symbol: str, shares: Decimal, price: float) -> None:
    """Shares that join or leave without a trade. Their worth at `price` is no return."""
    if symbol not in book.holdings:
        book.bought[symbol], book.prices[symbol] = day, price
    book.entries.append(Entry(day, symbol, float(shares), flow=float(shares) * price))
    add_shares(book, symbol, shares)


def transfer_cash(book: Book, day: date, amount: Decimal, limited: bool) -> None:
    """A deposit or a withdrawal. Under a capital limit, it is the reserve's as far as that goes."""
    reserved = max(amount, -book.reserve) if limited else ZERO
    book.cash, book.reserve = book.cash + amount, book.reserve + reserved
    _note_flow(book, day, amount - reserved)


def set_reserve(book: Book, day: date, reserve: Decimal) -> None:
    _note_flow(book, day, book.reserve - reserve)
    book.reserve = reserve


def add_shares(book: Book, symbol: str, shares: Decimal) -> None:
    if (held := book.holdings.get(symbol, ZERO) + shares) > 0:
        book.holdings[symbol] = held
    else:
        for facts in (book.holdings, book.prices, book.bought):
            facts.pop(symbol, None)


def add_others(book: Book, symbol: str, shares: Decimal) -> None:
    if held := book.others.pop(symbol, ZERO) + shares:
        book.others[symbol] = held


def held_lately(book: Book) -> set[str]:
    """What the bot has held at any time since the last close, or may turn out to hold."""
    guessed = (symbol for symbol, guess in book.guesses.items() if guess.ours)
    return {*book.holdings, *book.closes, *guessed, *(e.symbol for e in book.entries if e.shares)}


def accounted_for(book: Book, symbol: str) -> Decimal:
    """What the broker should show."""
    return book.holdings.get(symbol, ZERO) + book.others.get(symbol, ZERO)


def undo_guess(book: Book, symbol: str, day: date) -> None:
    """Take back what was made of a change that nothing explained, now that something may."""
    if guess := book.guesses.pop(symbol, None):
        add_others(book, symbol, -guess.theirs)
        if guess.ours:
            transfer_shares(book, day, symbol, -guess.ours, guess.price)
            book.bought[symbol] = guess.bought


def _note_flow(book: Book, day: date, amount: Decimal) -> None:
    if amount:
        book.entries.append(Entry(day, "", cash=float(amount), flow=float(amount)))
