"""One account's balances and entries, and the one place where the trading path commits."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from copy import copy
from datetime import date, timedelta
from decimal import Decimal
from functools import cache

from broker.base import ZERO
from storage.ledger.journal import Journal
from storage.ledger.records import USER, Balance, Entry, Record
from storage.market import calendar

CASH = ""  # in place of a symbol
OPEN_SESSIONS = 30  # news is booked anew, and closes are valued again, this far back
GONE_AFTER = 40  # sessions without a price, after which a holding becomes cash at its last close
ALL_REVISIONS = timedelta(days=120)  # the entries of one source lie within this of each other


@cache
def window_start(last_close: date) -> date:
    """The first of the sessions up to `last_close` that are still open to correction."""
    return calendar.sessions(last_close - timedelta(days=2 * OPEN_SESSIONS), last_close)[-OPEN_SESSIONS:][0][
        0
    ]


class Books:
    """Entries that are added count at once, and reach the journal with the next commit."""

    def __init__(self, journal: Journal, account: str) -> None:
        self.journal, self.account = journal, account
        self.balances: dict[str, Balance] = defaultdict(Balance, journal.balances(account))
        self.earliest_change = date.max  # the first day of any entry that has been added
        self._unsaved: list[Entry] = []
        self._inherited = 0  # how many of those a draft began with
        self._read: dict[date, list[Entry]] = {}  # the journal's entries since those days

    @property
    def added(self) -> list[Entry]:
        return self._unsaved[self._inherited :]

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._unsaved.append(entry)
            if entry.day < self.earliest_change:
                self.earliest_change = entry.day
            self.balances[entry.portfolio].add(entry)

    def commit(self, *records: Record) -> None:
        """The records and the entries added since the last commit, all or none."""
        unsaved, self._unsaved = self._unsaved, []
        self._read.clear()
        self.journal.commit(*records, *unsaved)

    def draft(self) -> Books:
        """A copy to work out further entries on."""
        draft = copy(self)
        draft.balances = defaultdict(Balance, {owner: held.copy() for owner, held in self.balances.items()})
        draft._unsaved, draft._inherited = list(self._unsaved), len(self._unsaved)
        return draft

    def entry(
        self,
        owner: str,
        day: date,
        kind: str,
        source: str,
        symbol: str = CASH,
        shares: Decimal = ZERO,
        cash: Decimal = ZERO,
        price: Decimal | None = None,
    ) -> Entry:
        """An entry that follows any earlier ones of its source."""
        earlier = self.entries(day - ALL_REVISIONS, [kind])
        revision = sum((e.source, e.portfolio, e.symbol) == (source, owner, symbol) for e in earlier)
        return Entry(self.account, owner, day, kind, symbol, shares, cash, source, price, revision)

    def transfer(self, portfolio: str, day: date, amount: Decimal) -> list[Entry]:
        """Cash from the user's remainder to a portfolio, or back."""
        moves = ((portfolio, amount), (USER, -amount)) if amount else ()
        return [
            self.entry(owner, day, "transfer", f"transfer/{portfolio}/{day}", cash=cash)
            for owner, cash in moves
        ]

    def hand_over(
        self, portfolio: str, day: date, kind: str, symbol: str, shares: Decimal, price: Decimal
    ) -> list[Entry]:
        """Shares from the user's remainder to a portfolio, or back, at what each is worth."""
        moves = ((portfolio, shares), (USER, -shares)) if shares else ()
        return [self.entry(owner, day, kind, f"{kind}/{day}", symbol, n, price=price) for owner, n in moves]

    def entries(self, since: date, kinds: Collection[str] | None = None) -> list[Entry]:
        if self._read and (first := min(self._read)) <= since:
            found = [e for e in self._read[first] if e.day >= since and (kinds is None or e.kind in kinds)]
        else:
            found = self.journal.entries(self.account, since, kinds)
            if kinds is None:
                self._read[since] = found
        if added := [e for e in self._unsaved if e.day >= since and (kinds is None or e.kind in kinds)]:
            return sorted(found + added, key=lambda entry: (entry.day, entry.kind != "trade"))
        return found

    def errors_since_trade(self, portfolio: str, before: date) -> list[Entry]:
        """A portfolio's entries of the kind `error` since its last trade `before` that day, by day."""
        added = [e for e in self._unsaved if e.kind == "error" and e.portfolio == portfolio]
        found = self.journal.errors_since_trade(self.account, portfolio, before)
        return sorted(found + added, key=lambda entry: entry.day)

    def totals(self) -> Balance:
        """What the broker should show."""
        total = Balance()
        for balance in self.balances.values():
            total.cash += balance.cash
            shared = total.shares.keys() & balance.shares.keys()
            total.shares |= balance.shares | {s: total.shares[s] + balance.shares[s] for s in shared}
        return total

    def holders(self, symbol: str) -> dict[str, Decimal]:
        return {owner: held.shares[symbol] for owner, held in self.balances.items() if symbol in held.shares}


def share_out(amount: Decimal, parts: dict[str, Decimal], step: Decimal) -> dict[str, Decimal]:
    """`amount` in proportion to `parts`, in whole steps that sum to it exactly.

    For example, $1 in three equal parts is $0.33, $0.34 and $0.33.
    """
    shares, rest = {}, sum(parts.values(), ZERO)
    for owner in sorted(parts):
        shares[owner] = amount if parts[owner] == rest else (amount * parts[owner] / rest).quantize(step)
        amount, rest = amount - shares[owner], rest - parts[owner]
    return shares
