"""Sending an order exactly once, and finding it again."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from broker.alpaca import wire
from broker.alpaca.api import Api, Declined, Unclear
from broker.base import BrokerFault, BrokerUnavailable, Order, OrderRequest

PAGE = 500
VISIBLE_WITHIN = 1  # seconds until a new order can be found by its client id
REFUSING = (400, 403, 422)


class ListedOrder(NamedTuple):
    order: Order
    replaced_by: str | None


class Page(NamedTuple):
    orders: list[ListedOrder]
    cursor: str | None  # the id of a full page's oldest row
    reaches: datetime | None  # and its time


class Orders:
    def __init__(self, api: Api, sleep: Callable[[float], object]) -> None:
        self._api = api
        self._sleep = sleep

    def submit(self, request: OrderRequest) -> Order:
        try:
            return self._api.post("/orders", wire.order, wire.order_body(request))
        except (Unclear, BrokerFault) as error:
            # Even after a refusal: a resent order may be refused for the cash or shares that it took itself.
            if order := self.find(request.client_id):
                return order
            if isinstance(error, Declined) and error.status in REFUSING and "unique" not in error.reason:
                raise wire.refusal(error.status, error.reason) from None
            self._sleep(VISIBLE_WITHIN)
            if order := self.find(request.client_id):
                return order
            kind = BrokerFault if isinstance(error, BrokerFault) else BrokerUnavailable
            raise kind(f"{error} Order {request.client_id} is not there so far.") from None

    def find(self, client_id: str) -> Order | None:
        listed = self._api.lookup("/orders:by_client_order_id", _listed, client_order_id=client_id)
        return listed and self._follow(listed)[0]

    def since(self, start: datetime) -> list[Order]:
        # The open ones first, so that an order in both lists ends with its later state.
        orders = {listed.order.id: listed for listed in self._list("open")}
        orders |= {
            listed.order.id: listed
            for listed in self._list("all", start)
            if listed.order.submitted_at >= start or listed.order.id in orders
        }
        chains = {order_id: self._follow(listed) for order_id, listed in orders.items()}
        successors = {order_id for _, ids in chains.values() for order_id in ids}
        current = [order for order_id, (order, _) in chains.items() if order_id not in successors]
        return sorted(current, key=lambda order: order.submitted_at)

    def cancel(self, order_id: str) -> None:
        try:
            self._api.delete(f"/orders/{order_id}")
        except Declined as error:
            if error.status not in (404, 422):  # unknown, or past cancelling
                raise

    def _list(self, status: str, start: datetime | None = None) -> Iterator[ListedOrder]:
        """Oldest first. Later pages go by id, because paging by time repeats and skips rows."""
        # `after` is exclusive, and may not be combined with a cursor.
        query = {"after": (start.astimezone(UTC) - timedelta(seconds=1)).isoformat()} if start else {}
        orders: list[ListedOrder] = []
        while True:
            page = self._api.get("/orders", _page, "v2", status=status, limit=PAGE, direction="desc", **query)
            orders += page.orders
            if not page.cursor or (start and page.reaches and page.reaches < start):
                return reversed(orders)
            if page.cursor == query.get("before_order_id"):
                raise BrokerFault("Alpaca's pages of orders do not advance.")
            query = {"before_order_id": page.cursor}

    def _follow(self, listed: ListedOrder) -> tuple[Order, list[str]]:
        """An order edited by hand goes on under new ids. Gives its latest state under its first client id."""
        order, ids = listed.order, []
        while listed.replaced_by and listed.replaced_by not in ids:
            ids.append(listed.replaced_by)
            listed = self._api.get(f"/orders/{listed.replaced_by}", _listed)
            # A replacement carries the earlier fills forward, as in FIX.
            fullest = max(listed.order, order, key=lambda version: version.filled_quantity)
            order = replace(
                order,
                id=listed.order.id,
                status=listed.order.status,
                filled_quantity=fullest.filled_quantity,
                filled_value=fullest.filled_value,
            )
        return order, ids


def _listed(row: wire.Row) -> ListedOrder:
    return ListedOrder(wire.order(row), row.get("replaced_by") if row.get("status") == "replaced" else None)


def _page(reply: object) -> Page:
    rows = wire.rows(reply)
    orders = [_listed(row) for row in rows if wire.is_stock_order(row)]
    if len(rows) < PAGE:
        return Page(orders, None, None)
    return Page(orders, rows[-1]["id"], wire.submitted_at(rows[-1]))
