"""One reconciliation of an account, from the broker's statement to the entries that it calls for."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from bot.accounting import reconcile, remainder
from bot.accounting.actions import Judge, delistings, ends, in_order, read_actions, stored_actions
from bot.accounting.books import Books, window_start
from bot.accounting.derivation import derive
from bot.accounting.evidence import Evidence
from bot.accounting.halts import refuse_vanishing
from bot.accounting.payments import share_again, with_record_dates
from bot.accounting.prices import Prices, as_traded, estimate_raw
from bot.accounting.quantities import Quantities
from bot.accounting.reconcile import Statement
from broker.base import Capabilities, CorporateAction, Position
from storage.ledger.records import AccountState, Entry
from storage.market import calendar
from storage.market.symbols import Rename

IN_FLIGHT = timedelta(minutes=2)  # a request that timed out may still reach the broker for this long
LISTED_LATE = timedelta(days=10)  # payments from longer before an account was opened are in its balances


class Findings(NamedTuple):
    actions: list[CorporateAction]  # all that are booked, in order
    prices: Prices | None = None  # the as-traded closes, if the evidence had any
    unconfirmed: Sequence[
        CorporateAction
    ] = ()  # splits that nobody lists, and that no second close shows yet


class Reconciliation(NamedTuple):
    entries: list[Entry]
    state: AccountState
    findings: Findings


def first_open_day(state: AccountState) -> date:
    """The first session whose entries may still be corrected."""
    return window_start(calendar.last_completed(state.checked_at))


def activities_since(state: AccountState, start: date) -> date:
    return max(start, state.opened - LISTED_LATE)


def renames_in(actions: Sequence[CorporateAction]) -> tuple[Rename, ...]:
    return tuple(Rename(a.symbol, str(a.new_symbol), a.day) for a in actions if a.kind == "rename")


def reconcile_account(
    books: Books,
    state: AccountState,
    statement: Statement,
    evidence: Evidence | None,
    can: Capabilities,
    *,
    start: date,
    main: str | None,
    takes_all: bool,
    accept: bool = False,
) -> Reconciliation:
    """The entries that make the books agree with the `statement`, correcting nothing before `start`.

    Call it only while no order of the bot's is open. `evidence` is None for a broker that applies every
    action itself. `main` is the portfolio that the user's own cash goes through, if there is one. With
    `accept`, vanished holdings raise no Halt.
    """
    draft, today = books.draft(), calendar.local_day(statement.now)
    if evidence and evidence.history:
        payments = with_record_dates(statement.activities.payments, evidence.history.market)
        statement = statement._replace(activities=statement.activities._replace(payments=payments))
    if state.opened > today:
        draft.add(reconcile.open_earlier(draft, state.opened, today))
        state = replace(state, opened=today)
    if books.journal.account_state(books.account) is None:
        draft.add(reconcile.open_account(books, state, statement))
    else:
        draft.add(reconcile.fact_entries(draft, state, statement, can, start, main))
    booked = read_actions(state.actions)
    if evidence:
        findings = _find_actions(evidence, Quantities(draft, start), statement.positions, booked, start)
    else:
        findings = Findings(in_order([*(a for a in booked if a.day < start), *statement.activities.actions]))

    def price_of(symbol: str) -> float | None:
        position = statement.positions.get(symbol)
        return (
            float(position.price) if position and position.price else evidence and evidence.quotes.get(symbol)
        )

    derived = derive(draft, max(start, state.opened), findings.actions, price_of, applied=can.apply_actions)
    draft.add(derived)
    if can.serve_others:
        draft.add(share_again(draft, statement.activities.payments, {e.symbol for e in derived if e.shares}))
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
        actions=stored_actions(findings.actions),
    )
    return Reconciliation(draft.added, state, findings)


def _find_actions(
    evidence: Evidence,
    quantities: Quantities,
    positions: Mapping[str, Position],
    booked: Sequence[CorporateAction],
    start: date,
) -> Findings:
    """The `booked` actions before `start` stand, and the rest are found anew."""
    standing = [action for action in booked if action.day < start or action.kind == "booked"]
    ended = {action.symbol for action in standing if not action.ratio and action.day >= start - LISTED_LATE}
    actions = in_order([*standing, *(a for a in ends(evidence, quantities, start) if a.symbol not in ended)])
    if not evidence.history:  # what only prices can judge stays as it is until they are back
        waiting = (a for a in booked if a not in standing and (a.ratio or a.kind == "delisting"))
        return Findings(in_order([*actions, *waiting]))
    history, renames = evidence.history.copy(), [action for action in actions if action.kind == "rename"]
    misfits = estimate_raw(history, evidence.fills, evidence.listed, quantities)
    for rename in renames:
        history.join(rename)
    judge = Judge(history, quantities, renames, start)
    actions += judge.listed(evidence.listed, standing)
    unlisted = judge.unlisted(actions)
    prices = as_traded(history, in_order([*actions, *unlisted]), misfits)
    held = sorted(positions.keys() & history.columns.keys() & evidence.unpriced)
    prices.actions = in_order([*prices.actions, *delistings(evidence, prices, held, actions, start)])
    return Findings(list(prices.actions), prices, [a for a in unlisted if a.day >= evidence.days.closed])
