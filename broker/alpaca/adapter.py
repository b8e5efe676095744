"""The Broker protocol on Alpaca's trading and data hosts."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from math import nan
from typing import Any
from urllib.parse import quote

from broker.alpaca import wire
from broker.alpaca.activities import Activity, interpret, read_rows
from broker.alpaca.api import Api, Declined, all_pages
from broker.alpaca.data import PROCESSING_GAP, DataHost
from broker.alpaca.orders import Orders
from broker.alpaca.replies import Replies
from broker.alpaca.transport import Pacer, Transport
from broker.base import (
    ZERO,
    AccessDenied,
    Account,
    Activities,
    Asset,
    BrokerError,
    Capabilities,
    Clock,
    CorporateAction,
    Order,
    OrderRequest,
    Position,
    Session,
)

log = logging.getLogger(__name__)

CACHE_SECONDS = 3600  # delistings and closures come at short notice
FEW_ASSETS = 20  # more are cheaper as one list, though it weighs megabytes
ACTIVITIES_PAGE = 100
LONGEST_CLOSURE = timedelta(days=10)


class AlpacaBroker:
    """`timeout` is in seconds. `sleep` and `monotonic` time the back-off, the pacing and the caches.

    Every reply is added to `replies`, if that is given.
    """

    fee_rate = ZERO
    can = Capabilities(pay_dividends=False, apply_actions=False, serve_others=True)
    batch_size = 1  # each order is a request of its own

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
        replies: Replies | None = None,
    ) -> None:
        transport = Transport(timeout, Pacer(sleep, monotonic), replies)
        self._trading = Api(base_url, key, secret, transport, sleep)
        self.data = DataHost(
            key, secret, data_url, timeout=timeout, sleep=sleep, monotonic=monotonic, replies=replies
        )
        self._orders = Orders(self._trading, sleep)
        self._read_only = read_only
        self._monotonic = monotonic
        self._cached_at = monotonic()
        self._assets: dict[str, Asset | None] = {}
        self._assets_complete = False
        self._years: dict[int, list[Session]] = {}

    def close(self) -> None:
        """Drops idle connections."""
        self._trading.close()
        self.data.api.close()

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
            self._assets |= self.all_assets()
            self._assets_complete = True
        else:
            for symbol in sorted(missing):
                path = f"/assets/{quote(wire.to_alpaca(symbol), safe='')}"
                self._assets[symbol] = self._trading.lookup(path, wire.asset)
        return {symbol: asset for symbol in symbols if (asset := self._assets.get(symbol))}

    def all_assets(self) -> dict[str, Asset]:
        return self._trading.get("/assets", wire.assets, asset_class="us_equity")

    def prices(self, symbols: Collection[str]) -> dict[str, Decimal]:
        if not symbols:
            return {}
        now = self.clock().now
        recent = self.sessions(now.date() - LONGEST_CLOSURE, now.date())
        last_open = max((s.open for s in recent if s.open <= now), default=now - LONGEST_CLOSURE)
        return {s: price for s, (at, price) in self.data.latest_trades(symbols).items() if at >= last_open}

    def closes(self, symbols: Collection[str], days: Sequence[date]) -> dict[str, list[float]]:
        try:
            bars = self.data.bars(symbols, days[0], "raw")[0]
        except (AccessDenied, Declined) as error:
            log.warning("Alpaca serves no bars, so the vendor's closes must do: %s", error)
            return {}
        stamps = [day.isoformat() for day in days]  # a bar is stamped with New York's midnight, in UTC
        closes = {
            s: {bar["t"][:10]: bar["c"] for bar in bars[s] if bar["c"] > 0} for s in bars.keys() & symbols
        }
        return {symbol: [found.get(stamp, nan) for stamp in stamps] for symbol, found in closes.items()}

    def suspected_splits(self, symbols: Collection[str]) -> dict[str, Decimal]:
        return {}  # its quotes and its quantities are the facts

    def submit(self, request: OrderRequest) -> Order:
        self._refuse_if_read_only()
        return self._orders.submit(request)

    def batch(self) -> AbstractContextManager[None]:
        return nullcontext()

    def find(self, client_id: str) -> Order | None:
        return self._orders.find(client_id)

    def orders(self, since: datetime) -> list[Order]:
        return self._orders.since(since)

    def cancel(self, order_id: str) -> None:
        self._refuse_if_read_only()
        self._orders.cancel(order_id)

    def activities(self, since: date) -> Activities:
        def read(reply: Any) -> tuple[list[Activity], str | None]:
            rows = wire.rows(reply)
            return read_rows(rows), rows[-1]["id"] if len(rows) >= ACTIVITIES_PAGE else None

        fetch = partial(
            self._trading.get,
            "/account/activities",
            read,
            category="non_trade_activity",  # a list of types would be refused whole for one unknown name
            after=max(since, date.min + PROCESSING_GAP) - PROCESSING_GAP,
            direction="asc",
            page_size=ACTIVITIES_PAGE,
        )
        return interpret(all_pages("activities", fetch), since)

    def corporate_actions(self, symbols: Collection[str], start: date, end: date) -> list[CorporateAction]:
        try:
            return self.data.corporate_actions(symbols, start, end)
        except (AccessDenied, Declined) as error:
            # A plan without this list must still trade; the prices reveal a split that was missed.
            log.warning("Alpaca lists no corporate actions, so none can be stepped around: %s", error)
            return []

    def _refuse_if_read_only(self) -> None:
        if self._read_only:
            raise BrokerError("This connection to Alpaca is read-only: it sends and cancels no orders.")

    def _expire_caches(self) -> None:
        if abs(self._monotonic() - self._cached_at) >= CACHE_SECONDS:
            self._assets, self._assets_complete, self._years = {}, False, {}
            self._cached_at = self._monotonic()
