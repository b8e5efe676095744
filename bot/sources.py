"""Opens the market data that the settings name."""

from pathlib import Path
from typing import Any

from bot.paths import user_path
from bot.settings import Settings
from storage.market.files import Files
from storage.market.market import Progress, Source

FEEDS = ("yahoo", "alpaca")
# Who reads what, so that nobody waits for a download that they will not use. A plug-in may read anything.
READ_FACTORS, READ_CAPS = ("kmeans", ".py:"), ("replicate", ".py:")


def data_path(settings: Settings) -> Path | None:
    """None if prices are downloaded."""
    return None if settings.data.lower() in FEEDS else user_path(settings.data)


def open_source(settings: Settings, progress: Progress | None = None) -> Source:
    if path := data_path(settings):
        return Files(path, progress)
    from storage.market.alpaca import Alpaca
    from storage.market.feed import Feed
    from storage.market.online import Extras, Online
    from storage.market.yahoo import Yahoo

    folder, strategy = settings.home / "cache", settings.strategy.lower()
    feeds: list[Feed] = [Yahoo(folder)] if settings.data.lower() == "yahoo" else []
    if keys := settings.alpaca_keys:
        feeds.append(Alpaca(lambda: _alpaca_client(keys, settings)))
    extras = Extras(
        factors=any(name in strategy for name in READ_FACTORS),
        caps=any(name in strategy for name in READ_CAPS),
    )
    return Online(feeds, folder, extras, progress)


def _alpaca_client(keys: tuple[str, str], settings: Settings) -> Any:
    from broker.alpaca import AlpacaBroker

    return AlpacaBroker(*keys, settings.apca_api_base_url, settings.apca_api_data_url).data_client
