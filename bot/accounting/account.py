"""One reconciliation of an account, from the broker's statement to the entries that it calls for."""

from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from bot.accounting import reconcile, remainder
from bot.accounting.books import Books, window_start
from bot.accounting.derivation import derive
from bot.accounting.evidence import Evidence, read_actions, stored_actions
from bot.accounting.halts import refuse_vanishing
from bot.accounting.reconcile import Statement
from broker.base import Broker, CorporateAction
from storage.ledger.records import USER, AccountState, Entry
from storage.market import calendar
from storage.market.market import Market
from storage.market.symbols import Rename

IN_FLIGHT = timedelta(minutes=2)  # a request that timed out may still reach the broker for this long
LISTED_LATE = timedelta(days=10)  # payments from longer before an account was opened are in its balances
LAGGING = timedelta(days=30)  # by which one portfolio's valuation may be behind another's reconciliation
KEPT = timedelta(days=2 * 365)  # actions, other than renames, that prices may still be converted by

Loader = Callable[[Collection[str], date], Market | None]  # these symbols' bars since that day; None if down


class Reconciliation(NamedTuple):
    entries: list[Entry]
    state: AccountState
    actions: list[CorporateAction]


def first_open_day(state: AccountState) -> date:
    """The first session whose entries may still be corrected."""
    return window_start(calendar.last_completed(state.checked_at))


def payments_since(state: AccountState) -> date:
    return max(first_open_day(state), state.opened - LISTED_LATE)


def renames_in(actions: Sequence[CorporateAction]) -> tuple[Rename, ...]:
    return tuple(Rename(a.symbol, str(a.new_symbol), a.day) for a in actions if a.kind == "rename")


def reconcile_account(
    books: Books,
    state: AccountState,
    broker: Broker,
    statement: Statement,
    load: Loader,
    *,
    as_of: date,
    next_session: date,
    main: str | None,
    takes_all: bool,
    accept: bool = False,
) -> Reconciliation:
    """Call it only while no order of the bot's is open. With `accept`, vanished holdings raise no Halt.

    `main` is the portfolio that the user's own cash goes through, if there is one.
    """
    draft, start, today = books.draft(), first_open_day(state), calendar.local_day(statement.now)
    if state.opened > today:
        draft.add(reconcile.open_earlier(draft, state.opened, today))
        state = replace(state, opened=today)
    if books.journal.account_state(books.account) is None:
        draft.add(reconcile.open_account(books, state, statement))
    else:
        draft.add(reconcile.fact_entries(draft, state, statement, broker.can, start, main))
    earlier = [a for a in read_actions(state.actions) if a.kind == "rename" or a.day > as_of - KEPT]

    def price_of(symbol: str) -> float | None:
        position = statement.positions.get(symbol)
        price = (position and position.price) or broker.prices([symbol]).get(symbol)
        return float(price) if price else None

    if broker.can.apply_actions:
        actions = [a for a in earlier if a.day < start] + statement.activities.actions
        anchors = {}
    else:
        symbols = _lately_held(draft, start - LAGGING)
        listed = _listed(broker, symbols, start, next_session, statement.activities.actions)
        symbols |= {action.new_symbol for action in listed if action.new_symbol}
        anchored = [min(state.anchors[symbol]) for symbol in symbols & state.anchors.keys()]
        market = load(symbols, min([start, *anchored])) if symbols else None
        evidence = Evidence(draft, broker, statement.positions, market, start, as_of, today)
        anchors = evidence.anchors(
            state.anchors, symbols, [*earlier, *(a for a in listed if a not in earlier)]
        )
        actions = [action for action in earlier if action.symbol not in symbols]
        for symbol in sorted(symbols):
            own = ([action for action in found if action.symbol == symbol] for found in (listed, earlier))
            actions += evidence.confirm(symbol, anchors.get(symbol), *own)
    # On one day, shares that a merger brings are then split or renamed with the rest.
    actions.sort(key=lambda action: (action.day, action.kind == "rename", action.kind == "split"))
    draft.add(derive(draft, max(start, state.opened), actions, price_of, applied=broker.can.apply_actions))
    if not accept:
        refuse_vanishing(books, draft.added, statement)
    if main:
        draft.add(remainder.pass_on(draft, draft.added, main, takes_all, price_of))
    draft.add(remainder.take_over_debts(draft, max(today, state.opened)))
    watched = (order.submitted_at for order in statement.orders if order.status == "open")
    state = replace(
        state,
        checked_at=statement.now,
        watch_from=min([statement.now - IN_FLIGHT, *watched]),
        anchors=anchors,
        actions=stored_actions(actions),
    )
    return Reconciliation(draft.added, state, actions)


def _lately_held(books: Books, start: date) -> set[str]:
    moved = {entry.symbol for entry in books.entries(start) if entry.shares and entry.portfolio != USER}
    return moved.union(*(balance.shares for owner, balance in books.balances.items() if owner != USER))


def _listed(
    broker: Broker, symbols: set[str], start: date, end: date, ends: Sequence[CorporateAction]
) -> list[CorporateAction]:
    """The actions on `symbols`, and on the stocks that those bring.

    `ends` are from the broker's activities. They count where its listing has no end for that stock.
    """
    found: list[CorporateAction] = []
    asked, due = set(symbols), symbols
    while due:
        found += broker.corporate_actions(due, start, end)
        ended = {action.symbol for action in found if not action.ratio}
        found += [action for action in ends if action.symbol in due - ended]
        due = {action.new_symbol for action in found if action.new_symbol} - asked
        asked |= due
    return found
