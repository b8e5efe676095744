"""What the broker may show that halts trading, because going on would be a guess."""

from collections.abc import Mapping, Sequence

from bot.trading.orders import PREFIX
from broker.base import Account, Order, Position
from storage.ledger.records import Book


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
