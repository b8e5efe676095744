"""Alpaca's non-trade activities, read as payments and as the ends of stocks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from broker.alpaca.wire import Row, day_of, number_or_zero, positive, symbol_in
from broker.base import ZERO, Activities, CorporateAction, Payment, PaymentKind

FEES = ("FEE", "DIVFEE", "PTC", "PTR")
# The bot trades neither options nor crypto, so their activities and fees are the user's, as deposits are.
USERS_TYPES = ("ACAT", "CFEE", "CS", "FOPT", "JNL", "OCT", "OP", "TRANS", "WH")  # how their names begin
OPTION_FEES = ("OCC", "ORF")
# A paper account's dividend has no `qty`, but a text: "Cash DIV @ 0.51, Pos QTY: 134, Rec Date: 2026-09-28".
PAID_ON_SHARES = re.compile(r"Pos QTY: *(\d+(?:\.\d+)?)")
RECORD_DATE = re.compile(r"Rec Date: *(\d{4}-\d\d-\d\d)")
MERGER_PRICE = re.compile(r"Cash Merger \$(\d+(?:\.\d+)?) per share", re.IGNORECASE)


class Activity(NamedTuple):
    id: str
    type: str
    sub_type: str
    day: date
    symbol: str | None
    shares: Decimal  # negative if they left the account
    cash: Decimal
    per_share: Decimal | None
    text: str
    group: str  # rows that belong to one event share it


def read_rows(rows: Sequence[Row]) -> list[Activity]:
    """A cancelled row is left out. So is one with no id or no date: it could not be booked just once."""
    return [
        Activity(
            row["id"],
            row["activity_type"],
            row.get("activity_sub_type") or "",
            day_of(when),
            symbol_in(row, "symbol"),
            number_or_zero(row.get("qty")),
            number_or_zero(row.get("net_amount")),
            positive(row.get("per_share_amount")),
            row.get("description") or "",
            row.get("group_id") or when[:10],
        )
        for row in rows
        if row.get("id") and row.get("status") != "canceled"
        if (when := row.get("date") or row.get("created_at"))
    ]


def interpret(rows: Sequence[Activity], since: date) -> Activities:
    """The payments and the ends of stocks that are dated `since` or later."""
    rows = sorted({row.id: row for row in rows}.values(), key=lambda row: row.day)
    payments = [payment for payment in _payments(rows) if payment.day >= since]
    ends = [*_ends(rows, "MA"), *_ends(rows, "NC"), *_removals(rows)]
    return Activities(payments, sorted((end for end in ends if end.day >= since), key=lambda end: end.day))


def _payments(rows: Sequence[Activity]) -> Iterator[Payment]:
    dividends = {(row.symbol, row.day): row for row in rows if row.type == "DIV"}
    for row in rows:
        if not row.cash:
            continue
        kind = _kind(row)
        if kind in ("interest", "transfer"):  # a symbol here, such as a cash sweep's, is no holding
            yield Payment(row.id, row.day, kind, row.cash)
        elif row.type.startswith(("DIV", "CGD")):
            # A tax or a fee on a dividend does not say whom it was paid to, but the dividend beside it does.
            source = row if row.type == "DIV" else dividends.get((row.symbol, row.day), row)
            yield Payment(row.id, row.day, kind, row.cash, row.symbol, _paid_on(source), _record_date(source))
        else:
            yield Payment(row.id, row.day, kind, row.cash, row.symbol)


def _kind(row: Activity) -> PaymentKind:
    """A type that is not known here goes to the holders of its stock, or to the user if it names none."""
    if row.type.startswith(USERS_TYPES) or row.sub_type in OPTION_FEES:
        return "transfer"
    if row.type in FEES:
        return "fee"
    if row.type.startswith(("DIV", "CGD")):
        return "dividend"
    if row.type.startswith("INT"):
        return "interest"
    return "proceeds" if row.symbol else "transfer"


def _paid_on(dividend: Activity) -> Decimal | None:
    if told := PAID_ON_SHARES.search(dividend.text):
        return Decimal(told[1])
    implied = dividend.cash / dividend.per_share if dividend.per_share else None
    return positive(dividend.shares) or positive(implied)


def _record_date(dividend: Activity) -> date | None:
    return day_of(told[1]) if (told := RECORD_DATE.search(dividend.text)) else None


def _ends(rows: Sequence[Activity], activity_type: str) -> Iterator[CorporateAction]:
    """Mergers (MA) or changes of ticker (NC). Each has a row for the shares that left, and others for
    what came in their place: -200 shares of ACME and +$6,000 for ACME are a merger at $30 a share.
    """
    by_symbol: dict[str, list[Activity]] = defaultdict(list)
    for row in rows:
        if row.type == activity_type and row.symbol:
            by_symbol[row.symbol].append(row)
    moved = {symbol: sum((row.shares for row in own), ZERO) for symbol, own in by_symbol.items()}
    for symbol, own in by_symbol.items():
        if (gone := -moved[symbol]) <= 0:
            continue
        first, cash = own[0], sum((row.cash for row in own), ZERO) / gone
        beside = [s for s, theirs in by_symbol.items() if s != symbol and theirs[0].group == first.group]
        came = [other for other in beside if moved[other] > 0]
        if (price := MERGER_PRICE.search(first.text)) or first.sub_type == "CMA" or not came:
            cash = cash or (Decimal(price[1]) if price else ZERO)  # the row of cash may come later
            if cash > 0 and first.sub_type not in ("SMA", "SCMA"):
                yield CorporateAction(symbol, first.day, "merger", cash=cash)
        elif len(beside) == 1:  # with more, the rows do not say which stock became which
            ratio = moved[came[0]] / gone
            is_rename = activity_type == "NC" and ratio == 1
            yield CorporateAction(
                symbol, first.day, "rename" if is_rename else "merger", ZERO, came[0], ratio, cash
            )


def _removals(rows: Sequence[Activity]) -> Iterator[CorporateAction]:
    for row in rows:
        if row.sub_type == "WRM" and row.symbol:
            yield CorporateAction(row.symbol, row.day, "removal")
