"""What the broker's quantity of a stock has done by itself, which shows the actions that it applied."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal

from bot.accounting.books import Books
from bot.accounting.derivation import DERIVED, EARLY, LATE, Looks
from broker.base import ZERO
from storage.ledger.records import Entry


class Quantities:
    """It reads only facts, never the entries that were derived from an earlier look's actions."""

    def __init__(self, books: Books, start: date) -> None:
        self.changes: dict[str, dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        self._facts: dict[str, list[Entry]] = defaultdict(list)
        entries = books.entries(start - EARLY)
        self._looks, entries = Looks(entries), [entry for entry in entries if entry.shares]
        for entry in entries:
            if entry.kind == "unexplained":
                self.changes[entry.symbol][entry.day] += entry.shares
        for entry in entries:
            if entry.symbol in self.changes and entry.kind not in DERIVED:
                self._facts[entry.symbol].append(entry)
        self._now = books.totals().shares if self.changes else {}

    def ratios(self, symbol: str, day: date, until: date = date.max) -> list[Decimal]:
        """What the quantity may have been multiplied by on `day`: 10, if 100 shares were seen to be 1,000.

        Changes that were seen from `until` on have another cause.
        """
        seen = self._since(symbol, day, min(until - timedelta(days=1), self._looks.next(day + LATE)))
        return [1 + change / held for held, change in seen if held]

    def has_moved_by(self, symbol: str, day: date, ratio: Decimal) -> bool:
        """To within a share, since a broker may pay cash for the fraction."""
        dues = ((held * (ratio - 1), change) for held, change in self._since(symbol, day))
        return any(abs(change - due) < min(Decimal(1), abs(due) / 2) for due, change in dues)

    def has_risen(self, symbol: str, day: date) -> bool:
        return any(change > 0 for _, change in self._since(symbol, day))

    def has_gone(self, symbol: str, day: date) -> bool:
        """Whether all the account's shares of it have left, on one day."""
        return any(
            change and not self._before(symbol, seen) + change for seen, change in self._changes(symbol, day)
        )

    def _since(self, symbol: str, day: date, last: date = date.max) -> Iterator[tuple[Decimal, Decimal]]:
        """Each change that may have happened on `day`, after the quantity of the night before it."""
        for seen, change in self._changes(symbol, day):
            if seen <= last:
                yield self._before(symbol, min(day, seen)), change

    def _changes(self, symbol: str, day: date) -> list[tuple[date, Decimal]]:
        """A change is dated when the bot saw it, which is late after downtime. A broker may act early."""
        changes = self.changes[symbol].items() if symbol in self.changes else ()
        return [(seen, change) for seen, change in changes if change and seen >= day - EARLY]

    def _before(self, symbol: str, day: date) -> Decimal:
        later = sum((entry.shares for entry in self._facts[symbol] if entry.day >= day), ZERO)
        return self._now.get(symbol, ZERO) - later
