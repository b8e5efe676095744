"""The Broker protocol on Alpaca's trading and data hosts."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from broker.alpaca import wire
from broker.alpaca.api import Api, Declined
from broker.alpaca.orders import Orders
from broker.alpaca.transport import Pacer, Transport, harden
from broker.base import (
    ZERO,
    AccessDenied,
    Account,
    Asset,
    BrokerError,
    BrokerUnavailable,
    Clock,
    Order,
    OrderRequest,
    Payment,
    Position,
    Rename,
    Session,
    Split,
)

if TYPE_CHECKING:
    from alpaca.data.historical.stock import StockHistoricalDataClient

CACHE_SECONDS = 3600  # delistings and closures come at short notice
FEW_ASSETS = 20  # more are cheaper as one list, though it weighs megabytes
SYMBOLS_PER_REQUEST = 200
ACTIVITIES_PAGE = 100
ACTIONS_PAGE = 1000
LONGEST_CLOSURE = timedelta(days=10)
# Alpaca filters by the day it processed an event, which can be some way from the day that counts.
PROCESSING_GAP = timedelta(days=30)

T = TypeVar("T")
log = logging.getLogger(__name__)


class AlpacaBroker:
    """`timeout` is in seconds. `sleep` and `monotonic` time the back-off, the pacing and the caches."""

    fee_rate = ZERO
    applies_actions = False

    def __init__(
        self,
        key: str,
        secret: str,
        base_url: str,
        data_url: str,
        *,
        timeout: float = 15,
        sleep: Callable[[float], object] = time.sleep,
        monotonic: Callable[[], float] = time.monotonic,
        read_only: bool = False,
    ) -> None:
        # Each host has its own rate limit.
        self._trading_transport = Transport(timeout, Pacer(sleep, monotonic))
        self._data_transport = Transport(timeout, Pacer(sleep, monotonic))
        self._trading = Api(base_url, key, secret, self._trading_transport, sleep)
        self._data = Api(data_url, key, secret, self._data_transport, sleep)
        self._orders = Orders(self._trading, sleep)
        self._keys = (key, secret)
        self._data_url = data_url
        self._read_only = read_only
        self._monotonic = monotonic
        self._cached_at = monotonic()
        self._assets: dict[str, Asset | None] = {}
        self._assets_complete = False
        self._years: dict[int, list[Session]] = {}

    @cached_property
    def data_client(self) -> "StockHistoricalDataClient":
        """For bars, as raw data: paced and timed out like the rest, but it raises alpaca-py's own errors."""
        from alpaca.data.historical.stock import StockHistoricalDataClient

        client = StockHistoricalDataClient(*self._keys, raw_data=True, url_override=self._data_url)
        return harden(client, self._data_transport)

    def close(self) -> None:
        """Drops idle connections."""
        self._trading_transport.close()
        self._data_transport.close()

    def clock(self) -> Clock:
        return self._trading.get("/clock", wire.clock)

    def sessions(self, start: date, end: date) -> list[Session]:
        self._expire_caches()
        years = range(start.year, end.year + 1)
        if missing := [year for year in years if year not in self._years]:
            found = self._trading.get(
                "/calendar", wire.sessions, start=date(missing[0], 1, 1), end=date(missing[-1], 12, 31)
            )
            self._years |= {year: [s for s in found if s.day.year == year] for year in missing}
        return [session for year in years for session in self._years[year] if start <= session.day <= end]

    def account(self) -> Account:
        return self._trading.get("/account", wire.account)

    def positions(self) -> dict[str, Position]:
        return self._trading.get("/positions", wire.positions)

    def assets(self, symbols: Collection[str]) -> dict[str, Asset]:
        self._expire_caches()
        missing = set() if self._assets_complete else set(symbols) - self._assets.keys()
        if len(missing) > FEW_ASSETS:
            self._assets |= self._trading.get("/assets", wire.assets, asset_class="us_equity")
            self._assets_complete = True
        else:
            for symbol in sorted(missing):
                path = f"/assets/{quote(wire.to_alpaca(symbol), safe='')}"
                self._assets[symbol] = self._trading.lookup(path, wire.asset)
        return {symbol: asset for symbol in symbols if (asset := self._assets.get(symbol))}

    def prices(self, symbols: Collection[str]) -> dict[str, Decimal]:
        if not symbols:
            return {}
        now = self.clock().now
        recent = self.sessions(now.date() - LONGEST_CLOSURE, now.date())
        last_open = max((s.open for s in recent if s.open <= now), default=now - LONGEST_CLOSURE)
        fetch = partial(self._data.get, "/stocks/trades/latest", wire.trades, feed="iex")
        return {
            symbol: price
            for trades in _in_batches(fetch, symbols)
            for symbol, (moment, price) in trades.items()
            if moment >= last_open
        }

    def submit(self, request: OrderRequest) -> Order:
        self._refuse_if_read_only()
        return self._orders.submit(request)

    def find(self, client_id: str) -> Order | None:
        return self._orders.find(client_id)

    def orders(self, since: datetime) -> list[Order]:
        return self._orders.since(since)

    def cancel(self, order_id: str) -> None:
        self._refuse_if_read_only()
        self._orders.cancel(order_id)

    def payments(self, since: date) -> list[Payment]:
        def read(reply: Any) -> tuple[list[Payment], str | None]:
            rows = wire.rows(reply)
            token = rows[-1]["id"] if len(rows) >= ACTIVITIES_PAGE else None
            return [payment for row in rows if (payment := wire.payment(row))], token

        fetch = partial(
            self._trading.get,
            "/account/activities",
            read,
            activity_types=",".join(wire.PAYMENT_KINDS),
            after=max(since, date.min + PROCESSING_GAP) - PROCESSING_GAP,
            direction="asc",
            page_size=ACTIVITIES_PAGE,
        )
        found = {payment.id: payment for payment in _all_pages(fetch) if payment.day >= since}
        return sorted(found.values(), key=lambda payment: payment.day)

    def corporate_actions(self, symbols: Collection[str], start: date, end: date) -> list[Split | Rename]:
        def fetch(symbols: str) -> list[Split | Rename]:
            return _all_pages(
                partial(
                    self._data.get,
                    "/corporate-actions",
                    lambda reply: (list(wire.corporate_actions(reply)), reply.get("next_page_token")),
                    version="v1",
                    symbols=symbols,
                    types=",".join(wire.ACTION_TYPES),
                    start=start - PROCESSING_GAP,
                    end=end + PROCESSING_GAP,
                    limit=ACTIONS_PAGE,
                )
            )

        try:
            found = {action for batch in _in_batches(fetch, symbols) for action in batch}
        except (AccessDenied, Declined) as error:
            # A plan without this list must still trade; the market data reveals a split that was missed.
            log.warning("Alpaca lists no corporate actions, so splits cannot be stepped around: %s", error)
            return []
        wanted = (action for action in found if start <= action.day <= end)
        # A split is listed under the symbol that a rename on the same day ends.
        return sorted(wanted, key=lambda action: (action.day, isinstance(action, Rename), action))

    def _refuse_if_read_only(self) -> None:
        if self._read_only:
            raise BrokerError("This connection to Alpaca is read-only: it sends and cancels no orders.")

    def _expire_caches(self) -> None:
        if abs(self._monotonic() - self._cached_at) >= CACHE_SECONDS:
            self._assets, self._assets_complete, self._years = {}, False, {}
            self._cached_at = self._monotonic()


def _all_pages(fetch: Callable[..., tuple[list[T], str | None]]) -> list[T]:
    items, token = fetch()
    while token:
        page, following = fetch(page_token=token)
        if following == token:
            raise BrokerUnavailable("Alpaca's pages do not advance.")
        items, token = items + page, following
    return items


def _in_batches(fetch: Callable[..., T], symbols: Collection[str]) -> Iterator[T]:
    """One invalid symbol fails a whole data request, so the batch goes again without it."""
    spelt = sorted({wire.to_alpaca(symbol) for symbol in symbols})
    for index in range(0, len(spelt), SYMBOLS_PER_REQUEST):
        batch = spelt[index : index + SYMBOLS_PER_REQUEST]
        while batch:
            try:
                yield fetch(symbols=",".join(batch))
                break
            except Declined as error:
                invalid = error.reason.partition("invalid symbol:")[2].strip()
                if invalid not in batch:
                    raise
                batch.remove(invalid)
