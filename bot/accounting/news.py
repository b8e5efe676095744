"""Tells the user what a reconciliation or a valuation has found."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import date
from decimal import Decimal

from bot.accounting.account import Findings
from bot.accounting.books import GONE_AFTER, Books
from bot.accounting.derivation import ACTIONS, DUST
from bot.accounting.owed import total
from bot.accounting.valuation import Valuation
from bot.alerts import Alerts
from bot.formats import money, percent, shares
from broker.base import ZERO, CorporateAction
from storage.ledger.records import USER, Balance, Entry, Equity, Notice
from storage.market import calendar
from storage.wording import some

RESTATED = 0.001
FROZEN_AFTER = 3  # sessions without a close
FROZEN_ADVICE = (
    "It is neither bought nor sold for now, and counts at its last price until it has a new one. "
    f"After {GONE_AFTER} sessions with none it becomes cash at that price, unless you write it off before."
)
NAMES = {"spin_off": "spin-off", "removal": "removal as worthless"}


def account_notices(
    books: Books,
    new: Sequence[Entry],
    found: Findings,
    start: date,
    alerts_of: Callable[[str], Alerts],
    portfolio: str,
) -> list[Notice]:
    """`books` already hold the `new` entries. What concerns the whole account is told as `portfolio`'s."""
    notices, alerts = [], alerts_of(portfolio)
    for owner in {entry.portfolio for entry in new if entry.kind in ("hand_sale", "lost")} - {USER}:
        notices += _sales(books, [entry for entry in new if entry.portfolio == owner], alerts_of(owner))
    sources, events = {entry.source for entry in new}, defaultdict(list)
    for action in found.actions:
        if action.day >= start and action.kind != "booked":
            events[action.symbol, action.day].append(action)
    for actions in events.values():
        keys = {action.key for action in actions}
        booked = [e for e in books.entries(actions[0].day, [*ACTIONS, "error"]) if e.portfolio != USER]
        for owner in sorted({entry.portfolio for entry in booked if entry.source in keys}):
            own = [entry for entry in booked if entry.portfolio == owner]
            is_new = not keys.isdisjoint(sources)
            notices += _event(actions, own, alerts_of(owner), is_new, actions[0] in found.unconfirmed)
    for key in alerts.keys("split:"):
        symbol, text = key.removeprefix("split:").split()
        if (day := date.fromisoformat(text)) >= start and (symbol, day) not in events:
            notices += alerts.resolve(key)  # it was withdrawn, or dated anew
        elif day < start and symbol not in books.balances[portfolio].shares:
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


def _event(
    actions: Sequence[CorporateAction],
    booked: Sequence[Entry],
    alerts: Alerts,
    is_new: bool,
    is_unconfirmed: bool,
) -> list[Notice]:
    """For a stock's `actions` of one day. `booked` has one portfolio's actions and errors since."""
    symbol, day, keys = actions[0].symbol, actions[0].day, {action.key for action in actions}
    name = " and ".join(dict.fromkeys(NAMES.get(action.kind, action.kind) for action in actions))
    key, own = f"split:{symbol} {day}", [entry for entry in booked if entry.source in keys]
    missing = total([entry for entry in own if entry.kind == "error"])
    for entry in booked:  # shares that came too late to be booked on the day
        if entry.kind == "error" and entry.source.startswith("late/") and entry.symbol in missing.shares:
            missing.add(entry)
    if any(abs(amount) >= 1 for amount in (missing.cash, *missing.shares.values())):
        text = (
            f"Each share should have become {_terms(actions)}. The return counts the difference as owed to "
            "the portfolio until it next trades, so this is no loss and no gain."
        )
        return (
            []
            if is_unconfirmed
            else alerts.open(key, f"The broker did not apply {symbol}'s {name} of {day}", text)
        )
    if mended := alerts.resolve(key, f"The broker has now applied {symbol}'s {name}"):
        return mended
    if not is_new or name == "split":
        return []
    if name == "delisting":
        return [
            alerts.notice("info", f"{symbol} has no more prices: it became {money(total(own).cash)} of cash")
        ]
    if name == "rename":
        return [alerts.notice("info", f"{symbol} now trades as {actions[0].new_symbol}")]
    return [
        alerts.notice(
            "info", f"{symbol}'s {name} of {day} is booked", f"Each share became {_terms(actions)}."
        )
    ]


def _terms(actions: Sequence[CorporateAction]) -> str:
    """What one share became through all of a day's actions, such as "0.5 HON and 0.5 HONA"."""
    symbol, became = actions[0].symbol, Balance(shares={actions[0].symbol: Decimal(1)})
    for action in actions:
        held = became.shares[symbol]
        became.shares[symbol], became.cash = held * action.ratio, became.cash + held * action.cash
        if action.new_symbol:
            became.shares[action.new_symbol] = held * action.new_ratio
    terms = [f"{shares(quantity)} {name}" for name, quantity in became.shares.items() if quantity]
    return " and ".join([*terms, money(became.cash)] if became.cash else terms) or "nothing"


def price_notices(valued: Valuation, held: Collection[str], alerts: Alerts) -> list[Notice]:
    """A holding that has had no close for three sessions is frozen, until it has one again."""
    notices, last = [], valued.rows[-1].day
    for symbol in sorted(valued.gaps.keys() & held):
        missing, key = valued.gaps[symbol], f"frozen:{symbol}"
        if last in missing:
            recent = calendar.sessions(last - calendar.LONGEST_CLOSURE, last)[-FROZEN_AFTER:]
            if all(day in missing for day, _, _ in recent):
                notices += alerts.open(key, f"{symbol} is frozen: it has no price", FROZEN_ADVICE)
        elif (since := alerts.since(key)) and missing and missing[-1] >= calendar.last_completed(since):
            notices += alerts.resolve(key, f"{symbol} is no longer frozen")
    return notices


def thaw_notices(held: Collection[str], alerts: Alerts) -> list[Notice]:
    """A stock that is held no more is not frozen either."""
    gone = (key for key in alerts.keys("frozen:") if key.removeprefix("frozen:") not in held)
    return [notice for key in gone for notice in alerts.resolve(key)]


def misfit_notices(misfits: Sequence[str], is_valued: bool, alerts: Alerts) -> list[Notice]:
    if is_valued or not misfits:
        return alerts.resolve("misfit", "The closes are valued again")
    text = (
        "The broker serves no bars of its own, and the vendor's closes are far from what the account paid. "
        "That looks like a split which nobody lists yet. Trading goes on, and the record catches up "
        "once the split is listed."
    )
    return alerts.open("misfit", f"The record waits for the prices of {some(misfits)}", text)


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
