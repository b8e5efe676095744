"""Books the orders that the broker has and the ledger lacks, after a restore or in a second home."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.accounting.account import first_open_day
from bot.accounting.halts import stray_orders
from bot.accounting.order_ids import sender_name, sender_of
from bot.accounting.reconcile import order_entries
from bot.errors import UsageError
from bot.formats import count
from bot.trading.life import has_had_cash
from bot.trading.tick import Tick, portfolio_id
from broker.base import ZERO, Order
from storage.ledger.records import USER, Entry, Portfolio
from storage.market.calendar import local_day


def recover_orders(tick: Tick, starting_cash: Mapping[str, Decimal], *, is_chosen: bool) -> None:
    """Give each such order to the portfolio that sent it.

    A portfolio that began after the backup is made again, with its `starting_cash`. An order that names no
    sender goes to the tick's portfolio, provided that this `is_chosen`: the user named it, or it is the
    only one.
    """
    strays = stray_orders(tick.look()[1], tick.books)
    if any(order.status == "open" for order in strays):
        raise UsageError(
            "Another Kellybot has open orders in this account. Stop it, let them finish, then adopt."
        )
    if not is_chosen and (unnamed := [order for order in strays if not sender_of(order.client_id)]):
        raise UsageError(
            f"An earlier release sent {count(len(unnamed), 'order')} that the ledger lacks, and their ids "
            "name no portfolio. Name the one that is to have them with --portfolio."
        )
    start, is_new = (
        max(first_open_day(tick.state), tick.state.opened),
        not tick.journal.account_state(tick.state.id),
    )
    senders = _by_sender(tick, strays)
    trades = {p.id: order_entries(tick.books, tick.state, orders, p.id, start) for p, orders in senders}
    if is_new:
        # A new ledger starts from the balances of now, which hold these trades. So only mark them as seen.
        tick.books.add(
            replace(e, portfolio=USER, shares=ZERO, cash=ZERO) for own in trades.values() for e in own
        )
        tick.synchronise(accept=True)
    for portfolio, orders in senders:
        own, first = trades[portfolio.id], max(local_day(orders[0].submitted_at), start)
        cash = starting_cash.get(portfolio.name, ZERO) if tick.shares_account else ZERO
        if is_new:
            _take_what_is_left(tick, portfolio.id, own)
            cash = max(cash + sum(entry.cash for entry in own), ZERO) if cash else ZERO
        else:
            tick.books.add(own)
        if not (portfolio.started or has_had_cash(tick.books, portfolio.id, tick.state.opened)):
            tick.books.add(tick.books.transfer(portfolio.id, first, cash))
        if not portfolio.started and (tick.shares_account or not is_new):
            portfolio = replace(portfolio, started=first)
        tick.commit(portfolio)


def _by_sender(tick: Tick, orders: Sequence[Order]) -> list[tuple[Portfolio, list[Order]]]:
    """A home that runs one portfolio takes the orders of senders that it does not know."""
    account = tick.state.id
    known = {sender_name(p): p for p in (*tick.journal.portfolios(account), tick.portfolio)}
    found: dict[str, list[Order]] = defaultdict(list)
    for order in orders:
        name = sender_of(order.client_id)
        if name and name not in known and tick.shares_account:
            known[name] = Portfolio(
                portfolio_id(account, name, [p.id for p in known.values()]), name, account
            )
        found[name if name in known else sender_name(tick.portfolio)].append(order)
    return [(known[name], own) for name, own in found.items()]


def _take_what_is_left(tick: Tick, portfolio: str, trades: Sequence[Entry]) -> None:
    """What a portfolio's `trades` bought, and the account still holds, passes to it from the user."""
    for symbol, held in dict(tick.books.balances[USER].shares).items():
        if (bought := min(held, sum((e.shares for e in trades if e.symbol == symbol), ZERO))) > 0:
            tick.books.add(
                tick.books.hand_over(portfolio, tick.today, "adoption", symbol, bought, tick.price(symbol))
            )
