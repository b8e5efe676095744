"""Brings the book into line with the broker, which is the authority on cash and quantities."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal

from bot.formats import money, shares
from bot.settings import Settings
from bot.trading import corporate
from bot.trading.notices import Alerts
from bot.trading.orders import IN_FLIGHT, PREFIX, Desk, set_holding
from bot.trading.schedule import local_day
from broker.base import ZERO, Account, Order, Payment, Position, Split
from storage.ledger.records import Book, Notice, Receipt
from storage.market.market import Market

LOOK_BACK = timedelta(days=10)  # payments and corporate actions may be listed late
DUST = Decimal("1e-6")


class Mismatch(Exception):
    """The broker shows something that the ledger cannot explain, and trading on it would be a guess."""

    def __init__(self, key: str, title: str, text: str) -> None:
        super().__init__(f"{title}. {text}")
        self.key, self.title, self.text = key, title, text


def check_account(account: Account, foreign: Sequence[Order], book: Book) -> None:
    """What can be checked even while orders are open."""
    if account.blocked:
        raise Mismatch(
            "blocked", "The broker has blocked the account", "Trading goes on once it is unblocked."
        )
    if strays := stray_orders(foreign, book):
        raise Mismatch(
            "strays",
            f"The broker shows {len(strays)} Kellybot orders that this ledger lacks",
            "An old backup was restored, or a second home trades this account. "
            "Make sure that only one bot runs, then run `kellybot adopt`.",
        )


def stray_orders(foreign: Sequence[Order], book: Book) -> list[Order]:
    return [
        o
        for o in foreign
        if o.client_id.startswith(PREFIX) and book.foreign_fills.get(o.id) != o.filled_quantity
    ]


def reconcile(
    desk: Desk,
    account: Account,
    foreign: Sequence[Order],
    market: Market | None,
    as_of: date,
    settings: Settings,
    alerts: Alerts,
    *,
    accept: bool = False,
) -> dict[str, Position]:
    """Call only while no order of the bot's is open. With `accept`, vanished holdings raise no Mismatch."""
    broker, book, today = desk.broker, desk.book, local_day(desk.now)
    since = min(book.last.day if book.last else today, local_day(book.checked_at)) - LOOK_BACK
    positions, payments = broker.positions(), broker.payments(since)
    first = min(since, corporate.open_splits(book) or since)
    actions = broker.corporate_actions(book.holdings, first, today) if book.holdings else []
    splits = {(a.symbol, a.day): a for a in actions if isinstance(a, Split)}
    if not broker.handles_splits:
        listed = corporate.listed_splits(market, book.holdings, first, today) if market else []
        splits = {(split.symbol, split.day): split for split in listed} | splits
        splits = {
            key: split for key, split in splits.items() if book.bought.get(split.symbol, today) < split.day
        }

    notices = corporate.follow_renames(book, actions, positions, alerts)
    notices += corporate.follow_splits(book, splits.values(), positions, market, as_of, alerts)
    notices += _take_payments(book, payments, alerts)
    if not accept:
        _refuse_vanishing(book, positions, _sold_by_hand(foreign, book), desk.just_filled)
    notices += _take_quantities(book, positions, desk.just_filled, alerts)
    notices += _take_cash(
        book, account.cash, settings, alerts, quiet=bool(notices or foreign or desk.just_filled)
    )
    for key in alerts.keys("split:"):
        if key.removeprefix("split:").split()[0] not in book.holdings:
            notices += alerts.resolve(key)

    book.checked_at = desk.now
    book.watch_from = min([desk.now - IN_FLIGHT, *(o.submitted_at for o in foreign if o.status == "open")])
    book.foreign_fills = {o.id: o.filled_quantity for o in foreign if o.submitted_at >= book.watch_from}
    desk.journal.commit(book, *notices)
    return positions


def move_shares(book: Book, symbol: str, quantity: Decimal) -> None:
    """Shares that join (or, if negative, leave) a holding without a trade are a flow, not a return."""
    value = quantity * Decimal(book.prices.get(symbol, 0.0))
    book.flow += round(value, 2)
    if book.owners:
        book.spent[symbol] = book.spent.get(symbol, 0.0) + float(value)
    set_holding(book, symbol, book.holdings.get(symbol, ZERO) + quantity)


def _sold_by_hand(foreign: Sequence[Order], book: Book) -> dict[str, Decimal]:
    sold: dict[str, Decimal] = defaultdict(Decimal)
    for order in foreign:
        if order.side == "sell":
            sold[order.symbol] += order.filled_quantity - book.foreign_fills.get(order.id, ZERO)
    return sold


def _refuse_vanishing(
    book: Book, positions: Mapping[str, Position], sold: Mapping[str, Decimal], just_filled: set[str]
) -> None:
    gone = [
        s
        for s in book.holdings.keys() - positions.keys() - just_filled
        if sold.get(s, ZERO) < book.holdings[s]
    ]
    if gone and (not positions or len(gone) > max(len(book.holdings) / 2, 1)):
        raise Mismatch(
            "vanished",
            f"{len(gone)} holdings are gone from the broker's positions, and no sale explains it",
            "Nothing is bought again, and trading goes on if they return. "
            "If they are really gone, run `kellybot adopt`.",
        )


def _take_payments(book: Book, payments: Sequence[Payment], alerts: Alerts) -> list[Notice]:
    notices = []
    for payment in payments:
        symbol, amount, taken = payment.symbol, payment.amount, ZERO
        if payment.id in book.payments_seen or not book.last or payment.day <= book.last.day - LOOK_BACK:
            continue
        if symbol in book.others:  # the user's part of it is a deposit like any other
            held = book.holdings.get(symbol, ZERO)
            amount = round(amount * held / (held + abs(book.others[symbol])), 2)
        if symbol and payment.kind == "delisting":
            taken = book.holdings.get(symbol, ZERO)
            set_holding(book, symbol, ZERO)
            notices.append(
                alerts.notice("info", f"{symbol}'s bars stop for good: it became {money(amount)} of cash")
            )
        book.cash += amount
        book.receipts.append(Receipt(payment.day, payment.kind, amount, symbol, taken))
    book.payments_seen = {payment.id for payment in payments}
    return notices


def _take_quantities(
    book: Book, positions: Mapping[str, Position], just_filled: set[str], alerts: Alerts
) -> list[Notice]:
    """A sale by hand comes out of the user's own shares first, and a purchase by hand is theirs."""
    notices = []
    # The list of positions may trail a fill by a moment.
    for symbol in sorted({*positions, *book.holdings, *book.others} - just_filled):
        position, held = positions.get(symbol), book.holdings.get(symbol, ZERO)
        actual = position.quantity if position else ZERO
        if held and position and position.price:
            book.prices[symbol] = float(position.price)
        if actual == held and symbol not in book.others:
            continue
        if held and (actual < held or (actual - held < DUST and symbol not in book.others)):
            move_shares(book, symbol, max(actual, ZERO) - held)
            if held - actual >= DUST:
                text = f"The bot held {shares(held)} shares, and now counts the broker's {shares(actual)}."
                notices.append(alerts.notice("info", f"{symbol} was sold outside the bot", text))
        if rest := actual - book.holdings.get(symbol, ZERO):
            book.others[symbol] = rest
        else:
            book.others.pop(symbol, None)
    return notices


def _take_cash(book: Book, cash: Decimal, settings: Settings, alerts: Alerts, quiet: bool) -> list[Notice]:
    """Cash that no fill or payment explains is a deposit. Under a capital limit it is not the bot's."""
    moved = cash - book.cash
    reserved = max(moved, -book.reserve) if settings.max_capital else ZERO
    book.cash, book.reserve, book.flow = cash, book.reserve + reserved, book.flow + moved - reserved
    if quiet or abs(moved) < 1:
        return []
    title = f"{money(abs(moved))} was {'paid into' if moved > 0 else 'taken out of'} the account"
    return [alerts.notice("info", title, "It does not count as a return.")]
