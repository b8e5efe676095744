"""Orders exactly once: the intent is committed first, and its client id is the only name it ever has."""

import logging
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal

from bot.accounting.account import IN_FLIGHT
from bot.accounting.books import Books
from bot.alerts import Alerts
from broker.base import ZERO, Broker, Order, OrderRefused, OrderRequest
from storage.ledger.records import LIVE_ORDERS, Entry, Fill, OrderRecord, Record
from storage.market.calendar import local_day

log = logging.getLogger(__name__)

FINAL = {"filled", "canceled", "expired", "rejected"}
SHOWN = {"open", "queued", *FINAL}
# A final order stays final. One that the broker did not have revives if a lost request lands after all.
TRANSITIONS = {
    "intent": {"refused", "unsent", *SHOWN},
    "open": {"abandoned", *SHOWN},
    "queued": FINAL,
    "refused": SHOWN,
    "unsent": SHOWN,
    "abandoned": {"abandoned", *FINAL},
}


class OrderManager:
    """Keeps the journal's orders, and their entries, in step with the broker's, for one instant `now`."""

    def __init__(self, broker: Broker, books: Books, portfolio: str, now: datetime) -> None:
        self.broker, self.books, self.portfolio, self.now = broker, books, portfolio, now
        self.journal, self._today = books.journal, local_day(now)
        unsettled = {record.client_id: record for record in self.journal.unsettled_orders(books.account)}
        self.live = {key: record for key, record in unsettled.items() if record.status in LIVE_ORDERS}
        # Queued and abandoned orders may still fill, but nothing waits for them.
        self._dormant = {key: record for key, record in unsettled.items() if key not in self.live}
        self.just_filled: set[str] = set()
        self._changed: list[OrderRecord] = []  # these two are what the broker has said since the last commit
        self._fills: list[Fill] = []

    def commit(self, *records: Record) -> None:
        """The records, with the replies so far and their entries. A crash before it loses nothing, as the
        broker says the same again."""
        replies: list[Record] = [*self._changed, *self._fills]
        self._changed, self._fills = [], []
        self.books.commit(*replies, *records)

    def refresh(self, since: datetime, first_open: date) -> list[Order]:
        """Record the broker's fills and statuses. Returns its orders from `since` on that the journal lacks.

        An abandoned order is asked after for as long as its day is open to correction.
        """
        listed = self.broker.orders(
            min([since, *(record.sent_at - IN_FLIGHT for record in self.live.values())])
        )
        unlisted = {k: r for k, r in self._dormant.items() if local_day(r.sent_at) >= first_open} | self.live
        known, foreign = self.journal.find_orders([order.client_id for order in listed]) | unlisted, []
        for order in listed:
            if not (record := known.get(order.client_id)):
                foreign.append(order)
            elif record.status in TRANSITIONS:
                unlisted.pop(order.client_id, None)
                self._update(record, order, first_open)
        self.commit()
        for record in unlisted.values():
            if record.status in TRANSITIONS and (found := self.broker.find(record.client_id)):
                self._update(record, found, first_open)
                self.commit()
        return foreign

    def give_up(self, sent_before: datetime, alerts: Alerts) -> None:
        """A day order is dead once its session has ended, whatever the broker says of it, or fails to."""
        for record in [record for record in self.live.values() if record.sent_at < sent_before]:
            self._move(record, "abandoned" if record.broker_id else "unsent")
            title = f"The order to {record.side} {record.symbol} was given up"
            text = (
                "Its session has ended, and the broker has not closed it. A late fill would still be booked."
            )
            self.commit(record, *([alerts.notice("info", title, text)] if record.broker_id else []))

    def send(self, records: Sequence[OrderRecord]) -> None:
        """Commits a batch of intents and sends it. The replies go with the caller's next commit.

        Also resends an intent: if the first request did arrive, its id admits no second order.
        """
        for record in records:
            record.sent_at, record.sends = self.now, record.sends + 1
        self.commit(*records)
        self.live |= {record.client_id: record for record in records}
        with self.broker.batch():
            replies = [self._submit(record) for record in records]
        for record, reply in zip(records, replies, strict=True):
            if isinstance(reply, OrderRefused):
                record.refusal, record.permanent = str(reply), reply.permanent
                self._close(record, "refused")
            else:
                self._update(record, reply)

    def withdraw(self, records: Iterable[OrderRecord]) -> None:
        """Ask for the portfolio's own to be cancelled. Each stays live until the broker confirms that."""
        for record in [record for record in records if record.portfolio == self.portfolio]:
            if record.broker_id:
                self.broker.cancel(record.broker_id)
                if found := self.broker.find(record.client_id):
                    self._update(record, found)
                    self.commit()
            elif self.now - record.sent_at >= IN_FLIGHT:
                self._close(record, "unsent")

    def unfilled(self) -> list[OrderRecord]:
        """The orders that are live or queued."""
        return [*self.live.values(), *(r for r in self._dormant.values() if r.status == "queued")]

    def committed_cash(self) -> Decimal:
        """What unfilled buys may still spend."""
        buys = (record for record in self.unfilled() if record.side == "buy")
        return sum((cost_of(record) - record.filled_value for record in buys), ZERO) * (
            1 + self.broker.fee_rate
        )

    def _submit(self, record: OrderRecord) -> Order | OrderRefused:
        request = OrderRequest(
            record.client_id, record.symbol, record.side, record.quantity, record.notional, record.limit_price
        )
        try:
            return self.broker.submit(request)
        except OrderRefused as refusal:
            return refusal

    def _close(self, record: OrderRecord, status: str) -> None:
        self._move(record, status)
        self.commit(record)

    def _move(self, record: OrderRecord, status: str) -> None:
        assert status in TRANSITIONS[record.status], f"{record.client_id}: {record.status} to {status}"
        record.status = status  # type: ignore[assignment]
        if status in LIVE_ORDERS:
            self.live[record.client_id] = record
        else:
            self.live.pop(record.client_id, None)
        if status in ("queued", "abandoned"):
            self._dormant[record.client_id] = record
        log.info("Order %s is %s", record.client_id, status)

    def _update(self, record: OrderRecord, order: Order, first_open: date = date.min) -> None:
        gained, was = order.filled_quantity - record.filled_quantity, record.status
        status = "abandoned" if was == "abandoned" and order.status == "open" else order.status
        if gained <= 0 and status == record.status:
            return
        record.broker_id = order.id
        self._move(record, status)
        self._changed.append(record)
        if gained <= 0:
            return
        value, fee = order.filled_value - record.filled_value, order.fee - record.fee
        record.filled_quantity, record.filled_value, record.fee = (
            order.filled_quantity,
            order.filled_value,
            order.fee,
        )
        # A day order fills in its own session, however late the bot hears of it.
        late = order.filled_at if was in ("queued", "abandoned") else None
        at, day = late or record.sent_at, self._today
        if at != self.now:
            day = local_day(at)
            at, day = self.now if day == self._today and not late else at, max(day, first_open)
        name, symbol = f"{record.client_id}@{order.filled_quantity!s}", record.symbol
        shares, cash = (gained, -value - fee) if record.side == "buy" else (-gained, value - fee)
        self.just_filled.add(symbol)
        self.books.add([Entry(record.account, record.portfolio, day, "trade", symbol, shares, cash, name)])
        self._fills.append(
            Fill(name, record.client_id, record.portfolio, at, symbol, record.side, gained, value, fee)
        )


def cost_of(buy: OrderRecord) -> Decimal:
    """The most that a buy can cost, before its fee."""
    return buy.notional or (buy.quantity or ZERO) * (buy.limit_price or buy.price)
