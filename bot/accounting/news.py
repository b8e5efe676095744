"""Tells the user what a reconciliation or a valuation has found."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal

from bot.accounting.books import Books
from bot.accounting.derivation import DUST
from bot.alerts import Alerts
from bot.formats import money, percent, shares
from broker.base import ZERO, CorporateAction
from storage.ledger.records import USER, Entry, Equity, Notice

RESTATED = 0.001
NAMES = {"spin_off": "spin-off", "removal": "removal as worthless"}


def account_notices(
    books: Books,
    new: Sequence[Entry],
    actions: Sequence[CorporateAction],
    start: date,
    alerts_of: Callable[[str], Alerts],
    portfolio: str,
) -> list[Notice]:
    """`books` already hold the `new` entries. What concerns the whole account is told as `portfolio`'s."""
    notices, alerts = [], alerts_of(portfolio)
    for owner in {entry.portfolio for entry in new if entry.kind in ("hand_sale", "lost")} - {USER}:
        notices += _sales(books, [entry for entry in new if entry.portfolio == owner], alerts_of(owner))
    sources = {entry.source for entry in new}
    for action in (action for action in actions if action.key in sources):
        for owner in {entry.portfolio for entry in new if entry.source == action.key} - {USER}:
            notices += _action(books, action, owner, alerts_of(owner))
    for key in alerts.keys("split:"):
        symbol, day = key.removeprefix("split:").split()
        if date.fromisoformat(day) >= start and not any(
            (a.symbol, str(a.day)) == (symbol, day) for a in actions
        ):
            notices += alerts.resolve(key)  # it was withdrawn, or dated anew
        elif date.fromisoformat(day) < start and symbol not in books.balances[portfolio].shares:
            notices += alerts.resolve(key)
        elif any(entry.source.startswith(f"late/{symbol}/") for entry in new):
            notices += alerts.resolve(key, f"The broker has now applied {symbol}'s split")
    moved = sum(
        (e.cash for e in new if e.portfolio == USER and e.kind in ("payment", "unexplained", "explained")),
        ZERO,
    )
    if abs(moved) >= 1 and not any(entry.shares for entry in new):
        title = f"{money(abs(moved))} was {'paid into' if moved > 0 else 'taken out of'} the account"
        notices.append(alerts.notice("info", title, "It does not count as a return."))
    cash = books.balances[USER].cash
    if cash <= -1 < cash - sum((entry.cash for entry in new if entry.portfolio == USER), ZERO):
        text = "The loan is yours: the bot does not count it, and sells nothing to repay it."
        notices.append(
            alerts.notice("info", f"Your own trades or withdrawals have borrowed {money(-cash)}", text)
        )
    return notices


def _sales(books: Books, new: Sequence[Entry], alerts: Alerts) -> list[Notice]:
    gone: dict[str, Decimal] = defaultdict(Decimal)
    for entry in new:
        if entry.kind in ("hand_sale", "lost"):
            gone[entry.symbol] -= entry.shares
    held = books.balances[new[0].portfolio].shares
    return [
        alerts.notice(
            "info",
            f"{symbol} was sold outside the bot",
            f"The bot held {shares(held.get(symbol, ZERO) + sold)} shares, "
            f"and now counts {shares(held.get(symbol, ZERO))}.",
        )
        for symbol, sold in sorted(gone.items())
        if sold > DUST
    ]


def _action(books: Books, action: CorporateAction, owner: str, alerts: Alerts) -> list[Notice]:
    symbol, name, key = (
        action.symbol,
        NAMES.get(action.kind, action.kind),
        f"split:{action.symbol} {action.day}",
    )
    booked = [
        e
        for e in books.entries(action.day, [action.kind, "error"])
        if e.source == action.key and e.portfolio == owner
    ]
    errors = [entry for entry in booked if entry.kind == "error"]
    if (
        abs(sum((entry.shares for entry in errors), ZERO)) >= 1
        or abs(sum((entry.cash for entry in errors), ZERO)) >= 1
    ):
        return alerts.open(
            key,
            f"The broker did not apply {symbol}'s {name} of {action.day}",
            f"Each share should have become {_terms(action)}. The difference is booked as the broker's "
            "error: it counts in neither the return nor the drawdown.",
        )
    if mended := alerts.resolve(key, f"The broker has now applied {symbol}'s {name}"):
        return mended
    if action.kind == "delisting":
        cash = sum((entry.cash for entry in booked), ZERO)
        return [alerts.notice("info", f"{symbol} has no more prices: it became {money(cash)} of cash")]
    if action.kind == "rename":
        return [alerts.notice("info", f"{symbol} now trades as {action.new_symbol}")]
    title = f"{symbol}'s {name} of {action.day} is booked"
    return (
        []
        if action.kind == "split"
        else [alerts.notice("info", title, f"Each share became {_terms(action)}.")]
    )


def _terms(action: CorporateAction) -> str:
    stocks = ((action.ratio, action.symbol), (action.new_ratio, action.new_symbol))
    terms = [f"{shares(ratio)} {symbol}" for ratio, symbol in stocks if ratio]
    return " and ".join([*terms, money(action.cash)] if action.cash else terms) or "nothing"


def restatement_notice(before: Sequence[Equity], after: Sequence[Equity], alerts: Alerts) -> list[Notice]:
    was = {row.day: row.total_growth for row in before}
    moved = [
        row
        for row in after
        if abs(row.total_growth - was.get(row.day, row.total_growth)) > RESTATED * row.total_growth
    ]
    if not moved:
        return []
    most = max(moved, key=lambda row: abs(row.total_growth - was[row.day]))
    old, new = (percent(growth - 1, signed=True) for growth in (was[most.day], most.total_growth))
    text = f"Prices were corrected, or news came late. The return to {most.day} read {old}, and is {new}."
    return [alerts.notice("info", f"The record was restated from {moved[0].day}", text)]
