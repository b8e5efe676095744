"""Cash and shares that move between the user's remainder of an account and its portfolios."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.accounting.books import Books
from broker.base import ZERO
from storage.ledger.records import USER, Balance, Entry

PriceOf = Callable[[str], float | None]
# Entries that take back cash which was not the user's after all.
HANDED_ON = ("explained", "distribution", "dividend")


def spare_cash(remainder: Balance, price_of: PriceOf) -> Decimal:
    """The user's cash less what their short sales owe; negative if they have borrowed."""
    owed = sum(
        float(-held) * (price_of(symbol) or 0) for symbol, held in remainder.shares.items() if held < 0
    )
    return remainder.cash - Decimal(f"{owed:.2f}")


def pass_on(books: Books, new: Sequence[Entry], main: str, takes_all: bool, price_of: PriceOf) -> list[Entry]:
    """The transfers that the `new` entries, which `books` hold already, call for on each of their days.

    What the user spends comes out of `main` as far as its cash goes. What they bring in goes to it, if it
    `takes_all`, once their loan and their short sales are covered.

    For example, the user buys $10,000 of stock by hand while `main` has $4,000 of cash. `main` gives up the
    $4,000 as a withdrawal, and the other $6,000 are the user's loan. A later deposit of $10,000 repays the
    loan, and gives `main` $4,000.
    """
    if not any(entry.cash and entry.portfolio == USER for entry in new):
        return []
    draft, by_day = books.draft(), defaultdict[date, list[Entry]](list)
    then = {owner: books.balances[owner].copy() for owner in (USER, main)}
    for entry in (entry for entry in new if entry.portfolio in then):
        then[entry.portfolio].add(replace(entry, shares=-entry.shares, cash=-entry.cash))
        by_day[entry.day].append(entry)
    for day, entries in sorted(by_day.items()):
        spare_before = spare_cash(then[USER], price_of)
        for entry in entries:
            then[entry.portfolio].add(entry)
        change = sum((entry.cash for entry in entries if entry.portfolio == USER), ZERO)
        spare, most = spare_cash(then[USER], price_of), max(then[main].cash, ZERO)
        that_day = [entry for entry in books.entries(day) if entry.day == day and entry.portfolio == USER]
        passed = -sum((entry.cash for entry in that_day if entry.kind == "transfer"), ZERO)
        if change < 0 and all(e.kind in HANDED_ON for e in entries if e.portfolio == USER and e.cash < 0):
            # Cash that turns out to be a portfolio's own comes back only as far as it was passed on.
            most = min(most, max(passed, ZERO))
        freed = max(change, spare - spare_before, ZERO)  # covering a short sale frees what was set aside
        if spare < 0:  # a day's spending is net of its income, whenever the bot happened to look
            spent = min(sum((entry.cash for entry in that_day), passed), ZERO)
            outlays = (min(entry.cash, ZERO) for entry in entries if entry.kind in ("hand_trade", "payment"))
            due = min(max(spent - passed, min(change, sum(outlays, ZERO))), max(change, ZERO) * takes_all)
            amount = max(spare, due, -most)
        else:
            amount = min(spare, freed) * takes_all
        draft.add(draft.transfer(main, day, amount))
        then[main].cash, then[USER].cash = then[main].cash + amount, then[USER].cash - amount
    return draft.added


def take_over_debts(books: Books, day: date) -> list[Entry]:
    """A loan or a short, as a fee or a very late fill may leave in a portfolio, is the user's."""
    entries = []
    for owner, balance in books.balances.items():
        if owner != USER:
            entries += books.transfer(owner, day, max(-balance.cash, ZERO))
            for symbol in [symbol for symbol, held in balance.shares.items() if held < 0]:
                for who, shares in ((owner, -balance.shares[symbol]), (USER, balance.shares[symbol])):
                    entries.append(books.entry(who, day, "short", f"short/{owner}/{day}", symbol, shares))
    return entries
