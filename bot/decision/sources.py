"""Opens the market data that the settings name."""

from pathlib import Path

from bot.given import Given
from bot.paths import user_path
from bot.settings import Settings
from storage.market.files.source import Files
from storage.market.market import Progress, Source

VENDORS = ("yahoo", "alpaca")


def data_path(settings: Settings) -> Path | None:
    """None if prices are downloaded."""
    return None if settings.data.lower() in VENDORS else user_path(settings.data)


def open_source(settings: Settings, progress: Progress | None = None) -> Source:
    if isinstance(settings.data, Given):
        return settings.data.value
    if path := data_path(settings):
        return Files(path, progress)
    from bot.decision.vendors import open_online  # files need none of its libraries

    return open_online(settings, progress)
