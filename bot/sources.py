"""Opens the market data that the settings name."""

from collections.abc import Callable
from pathlib import Path

from bot.settings import Settings
from storage.market.files import Files
from storage.market.market import Source


def open_source(settings: Settings, progress: Callable[[int, int], None] | None = None) -> Source:
    return Files(Path(settings.data).expanduser())
