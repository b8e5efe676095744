"""Alpaca's data host: latest trades, daily bars and corporate actions."""

import time
from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from broker.alpaca import wire
from broker.alpaca.api import Api, Declined, all_pages
from broker.alpaca.replies import Replies
from broker.alpaca.transport import Pacer, Transport
from broker.base import CorporateAction

SYMBOLS_PER_REQUEST = 200
ACTIONS_PAGE = 1000
# Alpaca filters by the day it processed an event, which can be some way from the day that counts.
PROCESSING_GAP = timedelta(days=30)
BARS_PAGE = 10_000


class DataHost:
    """It has a rate limit of its own, apart from the trading host's."""

    def __init__(
        self,
        key: str,
        secret: str,
        url: str,
        *,
        timeout: float = 15,
        sleep: Callable[[float], object] | None = None,
        monotonic: Callable[[], float] = time.monotonic,
        tries: int | None = None,
        replies: Replies | None = None,
    ) -> None:
        sleep = sleep or pause
        self.api = Api(url, key, secret, Transport(timeout, Pacer(sleep, monotonic), replies), sleep, tries)
        self._feed = "sip"

    def latest_trades(self, symbols: Collection[str]) -> dict[str, tuple[datetime, Decimal]]:
        fetch = partial(self.api.get, "/stocks/trades/latest", wire.trades, feed="iex")
        return {symbol: trade for trades in _in_batches(fetch, symbols) for symbol, trade in trades.items()}

    def bars(self, symbols: Collection[str], start: date, adjustment: str) -> tuple[dict[str, Any], str]:
        """Daily bars by symbol, and their feed: all exchanges' (sip), or IEX's if the plan has no other."""

        def fetch(symbols: str) -> list[tuple[str, wire.Row]]:
            # With no end, which the free plan would refuse if it were recent.
            query = {"timeframe": "1Day", "start": start, "adjustment": adjustment, "limit": BARS_PAGE}
            page = partial(self.api.get, "/stocks/bars", wire.bars, "v2", feed=self._feed, **query)
            return all_pages("bars", partial(page, symbols=symbols))

        found: dict[str, list[wire.Row]] = {}
        try:
            for batch in _in_batches(fetch, symbols):
                for symbol, bar in batch:
                    found.setdefault(symbol, []).append(bar)
        except Declined as error:
            if "subscription" not in error.reason or self._feed == "iex":
                raise
            self._feed = "iex"
            return self.bars(symbols, start, adjustment)
        return found, self._feed

    def corporate_actions(self, symbols: Collection[str], start: date, end: date) -> list[CorporateAction]:
        def fetch(symbols: str) -> list[CorporateAction]:
            return all_pages(
                "corporate actions",
                partial(
                    self.api.get,
                    "/corporate-actions",
                    lambda reply: (list(wire.corporate_actions(reply)), reply.get("next_page_token")),
                    version="v1",
                    symbols=symbols,
                    types=",".join(wire.ACTION_TYPES),
                    start=start - PROCESSING_GAP,
                    end=end + PROCESSING_GAP,
                    limit=ACTIONS_PAGE,
                ),
            )

        found = {action for batch in _in_batches(fetch, symbols) for action in batch}
        wanted = (action for action in found if start <= action.day <= end and action.symbol in symbols)
        # A split is listed under the symbol that a rename on the same day ends.
        return sorted(
            wanted, key=lambda action: (action.day, action.kind == "rename", action.symbol, action.ratio)
        )


def pause(seconds: float) -> None:
    time.sleep(seconds)


def _in_batches[T](fetch: Callable[..., T], symbols: Collection[str]) -> Iterator[T]:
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
