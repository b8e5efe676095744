"""Compares the books with the broker, which is the authority on cash and quantities, and returns entries."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.accounting.books import CASH, Books
from bot.accounting.derivation import EARLY
from bot.accounting.payments import payees
from broker.base import CENT, ZERO, Activities, Capabilities, Order, Position
from storage.ledger.records import USER, AccountState, Entry
from storage.market.calendar import local_day

PAYMENTS = ("dividend", "fee", "interest", "proceeds", "payment")  # the last is a deposit or a withdrawal


class Statement(NamedTuple):
    """What the broker shows at one moment."""

    now: datetime
    cash: Decimal
    positions: Mapping[str, Position]
    orders: Sequence[Order]  # the recent ones that the journal lacks
    activities: Activities
    moving: Collection[str]  # symbols just filled, whose positions may lag for a moment


def booked_fills(books: Books, since: date) -> dict[str, tuple[Decimal, Decimal]]:
    """The shares and dollars booked so far of each order that the journal lacks, by the broker's id."""
    booked: dict[str, tuple[Decimal, Decimal]] = {}
    for entry in books.entries(since, ["hand_trade", "trade"]):
        if entry.source.startswith("order/"):
            order, _, filled = entry.source.removeprefix("order/").rpartition("@")
            shares, value = booked.get(order, (ZERO, ZERO))
            booked[order] = max(shares, Decimal(filled)), value + abs(entry.cash)
    return booked


def order_entries(
    books: Books, state: AccountState, orders: Sequence[Order], owner: str, start: date
) -> list[Entry]:
    """What `orders` have filled that is not booked yet, as trades of `owner`'s."""
    earliest = min([start, *(local_day(order.submitted_at) for order in orders)])
    booked, entries = booked_fills(books, earliest) if orders else {}, []
    for order in orders:
        shares, value = booked.get(order.id, (ZERO, ZERO))
        if (gained := order.filled_quantity - shares) > 0 or (owner != USER and order.id not in booked):
            cost = (
                order.filled_value - value
                if value or not shares
                else order.filled_value * gained / order.filled_quantity
            )
            day = max(local_day(order.filled_at or max(order.submitted_at, state.checked_at)), start)
            sign, source = 1 if order.side == "buy" else -1, f"order/{order.id}@{order.filled_quantity:f}"
            kind = "hand_trade" if owner == USER else "trade"
            cash = -sign * cost.quantize(CENT)
            entries.append(Entry(books.account, owner, day, kind, order.symbol, sign * gained, cash, source))
    return entries


def open_account(books: Books, state: AccountState, statement: Statement) -> list[Entry]:
    """All that a new account holds is the user's, until a portfolio takes cash from it."""
    draft, day = books.draft(), state.opened
    draft.add(order_entries(draft, state, statement.orders, USER, day))
    for payment in statement.activities.payments:
        draft.add([Entry(books.account, USER, day, "payment", CASH, ZERO, ZERO, f"payment/{payment.id}")])
    # The balances already hold those trades and payments: their entries only mark them as seen.
    seen = [replace(entry, shares=ZERO, cash=ZERO) for entry in draft.added]
    amounts = [(CASH, ZERO, statement.cash), *((s, p.quantity, ZERO) for s, p in statement.positions.items())]
    return seen + [Entry(books.account, USER, day, "opening", *amount, "opening") for amount in amounts]


def open_earlier(books: Books, opened: date, today: date) -> list[Entry]:
    """Moves to `today` the first entries of an account that was opened while the clock was ahead."""
    draft = books.draft()
    for e in books.entries(opened):
        for day, sign in ((e.day, -1), (today, 1)):
            draft.add(
                [draft.entry(e.portfolio, day, e.kind, e.source, e.symbol, sign * e.shares, sign * e.cash)]
            )
    return draft.added


def fact_entries(
    books: Books, state: AccountState, statement: Statement, can: Capabilities, start: date, main: str | None
) -> list[Entry]:
    """New trades by hand and payments, and then whatever else has changed at the broker."""
    draft, first = books.draft(), max(start, state.opened)
    draft.add(order_entries(draft, state, statement.orders, USER, first))
    known = (
        {entry.source for entry in books.entries(start - EARLY, PAYMENTS)}
        if statement.activities.payments
        else set()
    )
    for payment in statement.activities.payments:
        if (source := f"payment/{payment.id}") not in known:
            day, kind = max(payment.day, first), "payment" if payment.kind == "transfer" else payment.kind
            for owner, cash in payees(draft, payment, can, main).items():
                draft.add(
                    [Entry(books.account, owner, day, kind, payment.symbol or CASH, ZERO, cash, source)]
                )
    totals, today = draft.totals(), max(local_day(statement.now), first)
    gaps = {CASH: statement.cash - totals.cash}
    for symbol in (statement.positions.keys() | totals.shares.keys()).difference(statement.moving):
        position = statement.positions.get(symbol)
        gaps[symbol] = (position.quantity if position else ZERO) - totals.shares.get(symbol, ZERO)
    for symbol in sorted(symbol for symbol, gap in gaps.items() if gap):
        for day, amount in _dated(draft, symbol, gaps[symbol], first, today):
            shares, cash = (amount, ZERO) if symbol else (ZERO, amount)
            draft.add([draft.entry(USER, day, "unexplained", f"seen/{day}", symbol, shares, cash)])
    return draft.added


def _dated(draft: Books, symbol: str, gap: Decimal, start: date, today: date) -> list[tuple[date, Decimal]]:
    """The days on which a gap between the books and the broker is booked. That is usually `today`.

    But a broker's balance may move before its activities say why. For example, $500 turns up on Monday and is
    booked as unexplained. On Wednesday the activities list it as Monday's dividend, so the books have $500
    too much. That gap is dated Monday, where it cancels the first one.
    """

    def amount(entry: Entry) -> Decimal:
        return entry.cash if not symbol else entry.shares if entry.symbol == symbol else ZERO

    earlier: dict[date, Decimal] = defaultdict(Decimal)
    for entry in draft.entries(start, ["unexplained", "explained"]):
        earlier[entry.day] += amount(entry)
    news = [(entry.day, amount(entry)) for entry in draft.added if amount(entry)]
    undone = [(day, found) for day, found in reversed(earlier.items()) if found * gap < 0]
    for day, found in (*undone, *news):
        if found == -gap:
            return [(day, gap)]
    dated = []
    for day, found in undone if news else ():
        if abs(gap + found) < abs(gap):
            dated.append((day, -found))
            gap += found
    return [*dated, (today, gap)] if gap else dated
