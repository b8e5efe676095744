"""Opens the vendors that prices are downloaded from."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from bot.settings import Settings
from broker.base import AccessDenied, BrokerFault, BrokerUnavailable
from storage.errors import DataError, DataFault, DataUnavailable
from storage.market.market import Progress, Source
from storage.market.online.alpaca import Alpaca
from storage.market.online.source import Online
from storage.market.online.vendor import Vendor
from storage.market.online.yahoo import Yahoo


def open_online(settings: Settings, progress: Progress | None) -> Source:
    folder = settings.home / "cache"
    vendors: list[Vendor] = [Yahoo(folder)] if settings.data.lower() == "yahoo" else []
    if settings.alpaca_keys:
        vendors.append(Alpaca(AlpacaClient(settings)))
    contact = settings.contact.get_secret_value() if settings.contact else None
    return Online(vendors, folder, progress, contact=contact)


class AlpacaClient:
    """The broker's client of Alpaca's data host, with its errors turned into those of market data."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _host(self) -> Any:
        from broker.alpaca.data import DataHost  # as Yahoo's stand-in it is seldom needed

        keys = self._settings.alpaca_keys
        assert keys
        return DataHost(*keys, self._settings.apca_api_data_url, tries=1)  # the downloader retries

    def bars(self, symbols: Collection[str], start: date, adjustment: str) -> tuple[dict[str, Any], str]:
        with _data_errors():
            return self._host.bars(symbols, start, adjustment)

    def latest_trades(self, symbols: Collection[str]) -> dict[str, tuple[datetime, Decimal]]:
        with _data_errors():
            return self._host.latest_trades(symbols)


@contextmanager
def _data_errors() -> Iterator[None]:
    try:
        yield
    except AccessDenied as error:
        raise DataError(str(error)) from None
    except BrokerUnavailable as error:
        raise DataUnavailable(str(error).rstrip(".")) from None
    except BrokerFault as error:
        raise DataFault(str(error).rstrip(".")) from None
