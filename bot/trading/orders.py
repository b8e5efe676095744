"""Orders exactly once: the intent is committed first, and its client id is the only name it ever has."""

import logging
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from bot.accounting.book import trade
from bot.accounting.reconcile import IN_FLIGHT, PREFIX
from broker.base import ZERO, Broker, Order, OrderRefused, OrderRequest
from storage.ledger.journal import Journal
from storage.ledger.records import LIVE_ORDERS, Book, Fill, OrderRecord
from storage.market.calendar import local_day

log = logging.getLogger(__name__)

FINAL = {"filled", "canceled", "expired", "rejected"}
SHOWN = {"open", *FINAL}
# A final order stays final. One that the broker did not have revives if a lost request lands after all.
TRANSITIONS = {"intent": {"refused", "unsent", *SHOWN}, "open": SHOWN, "refused": SHOWN, "unsent": SHOWN}


def client_id(run_id: str, symbol: str, side: str, attempt: int) -> str:
    return f"{PREFIX}{run_id}-{symbol}-{side}-{attempt}"


class OrderManager:
    """Keeps the journal's orders, and the book, in step with the broker's, for one instant `now`."""

    def __init__(self, broker: Broker, journal: Journal, book: Book, now: datetime) -> None:
        self.broker, self.journal, self.book, self.now = broker, journal, book, now
        self.live = {record.client_id: record for record in journal.live_orders(book.account)}
        self.just_filled: set[str] = set()
        self._today = local_day(now)

    def refresh(self) -> list[Order]:
        """Record the broker's fills and statuses. Returns its recent orders that the journal lacks."""
        # A new book looks at the account's whole past, to see whether another bot has traded it.
        since = self.book.watch_from or self.now.replace(year=2000, month=1, day=1)
        listed = self.broker.orders(
            min([since, *(record.sent_at - IN_FLIGHT for record in self.live.values())])
        )
        known = self.journal.find_orders([order.client_id for order in listed]) | self.live
        unlisted, foreign = dict(self.live), []
        for order in listed:
            if not (record := known.get(order.client_id)):
                foreign.append(order)
            elif record.status in TRANSITIONS:
                unlisted.pop(order.client_id, None)
                self._update(record, order)
        for record in unlisted.values():
            if found := self.broker.find(record.client_id):
                self._update(record, found)
        return foreign

    def send(self, record: OrderRecord) -> None:
        """Also resends an intent: if the first request did arrive, its id admits no second order."""
        record.sent_at, record.sends = self.now, record.sends + 1
        self.journal.commit(record)
        self.live[record.client_id] = record
        request = OrderRequest(
            record.client_id, record.symbol, record.side, record.quantity, record.notional, record.limit_price
        )
        try:
            self._update(record, self.broker.submit(request))
        except OrderRefused as refusal:
            record.refusal, record.lasting = str(refusal), refusal.permanent
            self._close(record, "refused")

    def withdraw(self, records: Iterable[OrderRecord]) -> None:
        """Ask for each to be cancelled. It stays live until the broker confirms that."""
        for record in list(records):
            if record.broker_id:
                self.broker.cancel(record.broker_id)
                if found := self.broker.find(record.client_id):
                    self._update(record, found)
            elif self.now - record.sent_at >= IN_FLIGHT:
                self._close(record, "unsent")

    def committed_cash(self) -> Decimal:
        """What open buys may still spend."""
        buys = (record for record in self.live.values() if record.side == "buy")
        return sum((cost_of(record) - record.filled_value for record in buys), ZERO) * (
            1 + self.broker.fee_rate
        )

    def _close(self, record: OrderRecord, status: str) -> None:
        self._move(record, status)
        self.journal.commit(record)

    def _move(self, record: OrderRecord, status: str) -> None:
        assert status in TRANSITIONS[record.status], f"{record.client_id}: {record.status} to {status}"
        record.status = status  # type: ignore[assignment]
        if status in LIVE_ORDERS:
            self.live[record.client_id] = record
        else:
            self.live.pop(record.client_id, None)
        log.info("Order %s is %s", record.client_id, status)

    def _update(self, record: OrderRecord, order: Order) -> None:
        gained = order.filled_quantity - record.filled_quantity
        if gained <= 0 and order.status == record.status:
            return
        record.broker_id = order.id
        self._move(record, order.status)
        if gained <= 0:
            self.journal.commit(record)
            return
        value, fee = order.filled_value - record.filled_value, order.fee - record.fee
        record.filled_quantity, record.filled_value, record.fee = (
            order.filled_quantity,
            order.filled_value,
            order.fee,
        )
        # A day order fills in its own session, however late the bot hears of it.
        day = local_day(record.sent_at)
        at, name = self.now if day == self._today else record.sent_at, record.client_id
        fill = Fill(
            f"{name}@{order.filled_quantity}",
            name,
            record.account,
            at,
            record.symbol,
            record.side,
            gained,
            value,
            fee,
        )
        if record.side == "buy":
            trade(self.book, day, record.symbol, gained, -value - fee)
        else:
            trade(self.book, day, record.symbol, -gained, value - fee)
        self.just_filled.add(record.symbol)
        self.journal.commit(record, fill, self.book)


def cost_of(buy: OrderRecord) -> Decimal:
    """The most that a buy can cost, before its fee."""
    return buy.notional or (buy.quantity or ZERO) * (buy.limit_price or buy.price)
