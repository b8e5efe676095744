"""Compares the books with the broker, which is the authority on cash and quantities, and returns entries."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.accounting.books import CASH, Books, share_out
from bot.accounting.derivation import EARLY
from broker.base import CENT, ZERO, Capabilities, Order, Payment, Position
from storage.ledger.records import USER, AccountState, Entry
from storage.market.calendar import local_day

PAYMENTS = ("dividend", "fee", "interest", "payment")  # the last is a deposit or a withdrawal
LONGEST_TO_PAY = timedelta(days=100)  # from a dividend's ex-date


class Statement(NamedTuple):
    """What the broker shows at one moment."""

    now: datetime
    cash: Decimal
    positions: Mapping[str, Position]
    orders: Sequence[Order]  # the recent ones that the journal lacks
    payments: Sequence[Payment]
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
    for payment in statement.payments:
        draft.add([Entry(books.account, USER, day, "payment", CASH, ZERO, ZERO, f"payment/{payment.id}")])
    # The balances already hold those trades and payments: their entries only mark them as seen.
    seen = [replace(entry, shares=ZERO, cash=ZERO) for entry in draft.added]
    amounts = [(CASH, ZERO, statement.cash), *((s, p.quantity, ZERO) for s, p in statement.positions.items())]
    return seen + [Entry(books.account, USER, day, "opening", *amount, "opening") for amount in amounts]


def fact_entries(
    books: Books, state: AccountState, statement: Statement, can: Capabilities, start: date, main: str | None
) -> list[Entry]:
    """New trades by hand and payments, and then whatever else has changed at the broker."""
    draft, first = books.draft(), max(start, state.opened)
    draft.add(order_entries(draft, state, statement.orders, USER, first))
    known = (
        {entry.source for entry in books.entries(start - EARLY, PAYMENTS)} if statement.payments else set()
    )
    for payment in statement.payments:
        if (source := f"payment/{payment.id}") not in known:
            day, kind = max(payment.day, first), "payment" if payment.kind == "transfer" else payment.kind
            for owner, cash in _payees(draft, payment, can, main).items():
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
    """A gap that undoes an unexplained one, or a fact that the balances held already, takes its day."""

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


def _payees(books: Books, payment: Payment, can: Capabilities, main: str | None) -> dict[str, Decimal]:
    portfolios = [owner for owner in books.balances if owner != USER]
    if payment.kind == "transfer" or not portfolios:
        return {USER: payment.amount}
    if not can.serve_others:
        return {portfolios[0]: payment.amount}
    if payment.symbol:
        parts = _entitled(books, payment)
    else:  # a fee is for trading
        parts = defaultdict(Decimal)
        for entry in books.entries(payment.day - EARLY, ["trade", "hand_trade"]):
            parts[entry.portfolio] += abs(entry.cash)
    parts = {owner: part for owner, part in parts.items() if part > 0}
    return share_out(
        payment.amount, parts or {main if main and not payment.symbol else USER: Decimal(1)}, CENT
    )


def _entitled(books: Books, payment: Payment) -> dict[str, Decimal]:
    """Who held the stock on the ex-date: the last day on which the account held what it was paid on."""
    symbol, moves = str(payment.symbol), defaultdict[date, list[Entry]](list)
    for entry in books.entries(payment.day - LONGEST_TO_PAY):
        if entry.symbol == symbol and entry.shares:
            moves[entry.day].append(entry)
    held, earlier = defaultdict(Decimal, books.holders(symbol)), []
    for day in sorted(moves, reverse=True):
        if day <= payment.day:
            earlier.append(dict(held))
        for entry in moves[day]:
            held[entry.portfolio] -= entry.shares
    earlier.append(dict(held))
    if payment.quantity:
        for then in earlier:
            if abs(sum(then.values()) - payment.quantity) < CENT:
                return then
    then = earlier[0]
    return then | {
        USER: max(
            then.get(USER, ZERO), (payment.quantity or ZERO) - sum(then.values()) + then.get(USER, ZERO)
        )
    }
