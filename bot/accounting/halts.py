"""What the broker may show that halts trading, because going on would be a guess."""

from collections.abc import Sequence
from datetime import date

from bot.accounting.books import Books
from bot.accounting.order_ids import PREFIX
from bot.accounting.reconcile import Statement, booked_fills
from broker.base import Account, Order
from storage.ledger.records import USER, Entry
from storage.market.calendar import local_day


class Halt(Exception):
    def __init__(self, key: str, title: str, text: str) -> None:
        super().__init__(f"{title}. {text}")
        self.key, self.title, self.text = key, title, text


def check_account(account: Account, foreign: Sequence[Order], books: Books) -> None:
    """What can be checked even while orders are open."""
    if account.blocked:
        raise Halt("blocked", "The broker has blocked the account", "Trading goes on once it is unblocked.")
    if strays := stray_orders(foreign, books):
        raise Halt(
            "strays",
            f"The broker shows {len(strays)} Kellybot orders that this ledger lacks",
            "An old backup was restored, or a second home trades this account. "
            "Make sure that only one bot runs, then run `kellybot adopt`.",
        )


def stray_orders(foreign: Sequence[Order], books: Books) -> list[Order]:
    """Orders of another copy of the bot that have not been adopted."""
    ours = [order for order in foreign if order.client_id.startswith(PREFIX)]
    since = min((local_day(order.submitted_at) for order in ours), default=date.max)
    booked = booked_fills(books, since) if ours else {}
    return [order for order in ours if order.id not in booked or booked[order.id][0] != order.filled_quantity]


def refuse_vanishing(before: Books, new: Sequence[Entry], statement: Statement) -> None:
    """Halts if most holdings are gone, and the `new` entries show nothing that came in their place."""
    held = {
        symbol for owner, balance in before.balances.items() if owner != USER for symbol in balance.shares
    }
    lost = {
        entry.symbol for entry in new if entry.kind == "lost" and entry.portfolio != USER and entry.shares < 0
    }
    gone = held.intersection(lost).difference(statement.positions)
    exchanged = any(entry.kind == "unexplained" and (entry.shares > 0 or entry.cash >= 1) for entry in new)
    if gone and not exchanged and (not statement.positions or len(gone) > max(len(held) / 2, 1)):
        raise Halt(
            "vanished",
            f"{len(gone)} holdings are gone from the broker's positions, and no sale explains it",
            "Nothing is bought again, and trading goes on if they return. "
            "If they are really gone, run `kellybot adopt`.",
        )
