"""For `doctor`: every read that a rebalance makes at Alpaca, each through the code that parses its reply."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property

from bot.formats import count
from bot.settings import Settings
from bot.wiring.bots import build_alpaca
from broker.alpaca import AlpacaBroker
from broker.alpaca.api import Declined
from broker.alpaca.replies import Replies
from broker.base import AccessDenied, BrokerFault
from storage.market.calendar import local_day
from storage.market.market import BENCHMARK

DAYS_BACK = 90
FORBIDDEN = 403


class AlpacaReads:
    """Each read returns what it found, or raises."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.replies = settings, Replies()
        self._symbols = {BENCHMARK}  # and the positions, once they are read

    @cached_property
    def broker(self) -> AlpacaBroker:
        return build_alpaca(self._settings, self.replies)

    @cached_property
    def now(self) -> datetime:
        return self.broker.clock().now

    @property
    def _since(self) -> datetime:
        return self.now - timedelta(days=DAYS_BACK)

    def reads(self) -> dict[str, Callable[[], str]]:
        return {
            "calendar": self._calendar,
            "positions": self._positions,
            "orders": self._orders,
            "activities": self._activities,
            "assets": self._assets,
            "prices": self._prices,
            "bars": self._bars,
            "actions": self._actions,
        }

    def _calendar(self) -> str:
        sessions = self.broker.sessions(local_day(self._since), local_day(self.now))
        return f"The last {DAYS_BACK} days had {count(len(sessions), 'session')}."

    def _positions(self) -> str:
        positions = self.broker.positions()
        self._symbols |= positions.keys()
        return f"The account holds {count(len(positions), 'stock')}."

    def _orders(self) -> str:
        orders = self.broker.orders(self._since)
        self.broker.find(next((order.client_id for order in reversed(orders) if order.client_id), "none"))
        return f"The last {DAYS_BACK} days had {count(len(orders), 'order')}."

    def _activities(self) -> str:
        payments, actions = self.broker.activities(local_day(self._since))
        found = f"{count(len(payments), 'payment')} and {count(len(actions), 'corporate action')}"
        return f"The activities of the last {DAYS_BACK} days show {found}."

    def _assets(self) -> str:
        listed = self.broker.all_assets()
        if not self.broker.assets([BENCHMARK]):
            raise BrokerFault(f"Alpaca answered GET /v2/assets/{BENCHMARK} as if there were no such asset.")
        tradable = sum(asset.tradable for asset in listed.values())
        return f"Alpaca lists {count(len(listed), 'symbol')}, of which {tradable:,} can be traded."

    def _prices(self) -> str:
        prices = self.broker.prices(self._symbols)
        return f"A recent trade was found for {len(prices)} of {count(len(self._symbols), 'stock')}."

    def _bars(self) -> str:
        with _unless_forbidden():
            bars, feed = self.broker.data.bars(self._symbols, local_day(self._since), "raw")
            return f"The {feed.upper()} feed has as-traded closes of {count(len(bars), 'stock')}."
        return "These keys get no bars, so holdings are valued on the vendor's closes alone."

    def _actions(self) -> str:
        with _unless_forbidden():
            since, today = local_day(self._since), local_day(self.now)
            listed = self.broker.data.corporate_actions(self._symbols, since, today)
            return f"Alpaca lists {count(len(listed), 'corporate action')} for those stocks."
        return "These keys get no list of corporate actions, so the bot cannot step around a split."


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    """Around a read that a plan may not include, and that the bot can do without."""
    try:
        yield
    except (AccessDenied, Declined) as error:
        if isinstance(error, Declined) and error.status != FORBIDDEN:
            raise
