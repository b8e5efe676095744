"""Decides whose each payment is, in an account that several portfolios and the user share."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
from msgspec.structs import replace

from bot.accounting.books import Books, share_out
from broker.base import CENT, ZERO, Capabilities, Payment
from storage.ledger.records import USER, Entry
from storage.market.adjust import dividend_yields
from storage.market.market import Market

LONGEST_TO_PAY = timedelta(days=100)  # from a dividend's ex-date
LONGEST_TO_CHARGE = timedelta(days=7)  # from a trade to its fee
SAME_QUANTITY = Decimal("0.001")  # as a share of it: a quantity may be worked out from rounded cash


def payees(books: Books, payment: Payment, can: Capabilities, main: str | None) -> dict[str, Decimal]:
    """The payment's amount by owner.

    A deposit, a withdrawal and interest on a loan are the user's. A dividend goes to those who held the
    stock, a fee to those who traded, and interest to those who have cash. Proceeds are booked as the user's,
    and `derivation` hands them on. `main` pays a fee that no trade explains, if there is such a portfolio.
    """
    portfolios = [owner for owner in books.balances if owner != USER]
    if payment.kind in ("transfer", "proceeds") or not portfolios:
        return {USER: payment.amount}
    if not can.serve_others:
        return {portfolios[0]: payment.amount}
    if payment.symbol:
        parts = entitled(books, payment.symbol, payment.day, payment.quantity, payment.record_date)
    elif payment.kind == "fee":
        parts = _traded(books, payment.day) or {main or USER: Decimal(1)}
    elif payment.kind == "interest" and payment.amount > 0:
        parts = {owner: balance.cash for owner, balance in books.balances.items() if balance.cash > 0}
    else:
        parts = {}
    return share_out(payment.amount, parts or {USER: Decimal(1)}, CENT)


def share_again(books: Books, payments: Sequence[Payment], symbols: Collection[str]) -> list[Entry]:
    """Corrects whose the dividends on `symbols` are, once it has turned out who held those stocks.

    For example, a portfolio's 100 shares become 1,000, and nothing explains that yet. Of a dividend on them
    all, nine tenths go to the user. When the split is confirmed, that part moves to the portfolio.
    """
    draft = books.draft()
    for payment in payments:
        if payment.kind != "dividend" or not payment.symbol or payment.symbol not in symbols:
            continue
        booked = [e for e in books.entries(payment.day, ["dividend"]) if e.source == f"payment/{payment.id}"]
        parts = entitled(books, payment.symbol, payment.day, payment.quantity, payment.record_date)
        due = defaultdict(Decimal, share_out(payment.amount, parts, CENT))
        for entry in booked:
            due[entry.portfolio] -= entry.cash
        for first in booked[:1]:
            for owner in (owner for owner, cash in due.items() if cash):
                draft.add(
                    [draft.entry(owner, first.day, first.kind, first.source, first.symbol, cash=due[owner])]
                )
    return draft.added


def with_record_dates(payments: Sequence[Payment], market: Market) -> list[Payment]:
    """A dividend that names no record date gets the stock's last ex-date before it, if the vendor has one."""
    dated = []
    for payment in payments:
        column = market.columns.get(payment.symbol or "")
        if payment.kind == "dividend" and not payment.record_date and column is not None:
            rows = slice(*(market.rows_through(day) for day in (payment.day - LONGEST_TO_PAY, payment.day)))
            paid = np.flatnonzero(dividend_yields(market, rows, np.array([column])))
            payment = replace(payment, record_date=market.days[rows.start + paid[-1]] if len(paid) else None)
        dated.append(payment)
    return dated


def entitled(
    books: Books, symbol: str, paid: date, quantity: Decimal | None = None, record_date: date | None = None
) -> dict[str, Decimal]:
    """By owner, the shares that a payment was made on. If the books show no holder, it is the user's.

    They are the shares held on the night before the record date. For example, portfolio a holds 100 KO on
    the night before March 14, and sells them on March 20. Portfolio b buys 100 on March 25. The dividend
    that is paid on April 1 is a's.

    The broker's `quantity` corrects that date: the night that counts is the nearest on which the account
    held just so many, and an earlier one if possible. With no record date, the search starts from the day
    on which it was `paid`. Shares that the broker paid on and the books never knew are the user's.
    """
    nights = _holdings_by_night(books, symbol, paid)
    day = record_date or paid
    earlier = [held for since, held in nights if since < day]
    later = [held for since, held in reversed(nights) if day <= since < paid]
    if quantity:
        matching = (h for h in earlier + later if abs(sum(h.values()) / quantity - 1) < SAME_QUANTITY)
        held = next(matching, earlier[0])
        held[USER] = held.get(USER, ZERO) + max(quantity - sum(held.values(), ZERO), ZERO)
    else:
        held = earlier[0] if record_date else next((h for h in earlier if any(h.values())), {})
    return {owner: shares for owner, shares in held.items() if shares > 0} or {USER: Decimal(1)}


def _holdings_by_night(books: Books, symbol: str, paid: date) -> list[tuple[date, dict[str, Decimal]]]:
    """Each day on which the holdings changed, with the holdings at its end. The latest comes first."""
    changes: dict[date, list[tuple[str, Decimal]]] = defaultdict(list)
    for entry in books.entries(paid - LONGEST_TO_PAY):
        if entry.symbol == symbol and entry.shares:
            changes[entry.day].append((entry.portfolio, entry.shares))
    held, nights = defaultdict(Decimal, books.holders(symbol)), []
    for day in sorted(changes, reverse=True):
        nights.append((day, dict(held)))
        for owner, shares in changes[day]:
            held[owner] -= shares
    return [*nights, (date.min, dict(held))]


def _traded(books: Books, day: date) -> dict[str, Decimal]:
    """By owner, the dollars traded on the last day of trading up to `day`."""
    trades = [e for e in books.entries(day - LONGEST_TO_CHARGE, ["trade", "hand_trade"]) if e.day <= day]
    traded: dict[str, Decimal] = defaultdict(Decimal)
    for entry in trades:
        if entry.cash and entry.day == trades[-1].day:
            traded[entry.portfolio] += abs(entry.cash)
    return traded
