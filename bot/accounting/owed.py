"""What the broker has failed to deliver is owed to the portfolio, and earns its return until it next trades.

For example, a portfolio has $50,000 of cash and 250 shares at $200. They split 10:1, and the broker leaves
the quantity alone. The entries give it 2,250 more shares, and take them away again as the broker's `error`.
Its return is worked out as if it still had them, so a rise of the stock by 10% makes 5%. Once it trades, it
can only trade what it really has. The owed shares therefore leave at the close before that trade, as a
withdrawal does.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from decimal import Decimal

from msgspec.structs import replace

from broker.base import ZERO, CorporateAction
from storage.ledger.records import Balance, Entry
from storage.market import calendar

OWED, RELEASED = "owed", "released"  # kinds of entry that only valuation sees; no ledger stores them


def owed_entries(
    errors: Sequence[Entry], actions: Sequence[CorporateAction], traded: Collection[date]
) -> list[Entry]:
    """Entries whose sum up to any day is what the portfolio is owed at its close.

    `errors` are the portfolio's since some day on which nothing was owed, and `traded` the days on which it
    has traded since. Later `actions` apply to owed shares as they do to real ones. An error on a day of
    trading is released at that day's own close.
    """
    if not errors:
        return []
    due: dict[tuple[date, str], list[Entry]] = defaultdict(list)
    for error in errors:
        due[error.day, error.source].append(replace(error, kind=OWED, shares=-error.shares, cash=-error.cash))
    entries, owed = list[Entry](), Balance()

    def add(*new: Entry) -> None:
        for entry in new:
            entries.append(entry)
            owed.add(entry)

    def entry(
        day: date, kind: str, source: str, symbol: str, shares: Decimal = ZERO, cash: Decimal = ZERO
    ) -> Entry:
        return replace(errors[0], day=day, kind=kind, source=source, symbol=symbol, shares=shares, cash=cash)

    def release(day: date) -> None:
        add(*(entry(day, RELEASED, "", symbol, -shares) for symbol, shares in list(owed.shares.items())))
        add(*([entry(day, RELEASED, "", "", cash=-owed.cash)] if owed.cash else []))

    days = {*traded, *(day for day, _ in due), *(action.day for action in actions)}
    for day in sorted(day for day in days if day >= errors[0].day):
        if day in traded and (owed.shares or owed.cash):
            release(calendar.sessions(day - calendar.LONGEST_CLOSURE, day - timedelta(days=1))[-1][0])
        for action in (action for action in actions if action.day == day):
            if shares := owed.shares.get(action.symbol):
                add(
                    entry(
                        day,
                        OWED,
                        action.key,
                        action.symbol,
                        shares * (action.ratio - 1),
                        shares * action.cash,
                    )
                )
                if action.new_symbol:
                    add(entry(day, OWED, action.key, action.new_symbol, shares * action.new_ratio))
            add(*due.pop((day, action.key), ()))
        add(*(error for (when, _), left in due.items() if when == day for error in left))
        if day in traded:
            release(day)
    return entries


def total(entries: Sequence[Entry]) -> Balance:
    balance = Balance()
    for entry in entries:
        balance.add(entry)
    return balance
