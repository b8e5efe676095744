"""Opens the ledger that the settings name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bot.settings import Settings

if TYPE_CHECKING:
    from storage.ledger.database import Ledger

REPLAY_ACCOUNT = "replay"  # the twin when it trades in the past; its record never mixes with a live one


@contextmanager
def open_ledger(settings: Settings, *, dry: bool = False) -> Iterator["Ledger"]:
    from storage.ledger.database import DryLedger, Ledger  # a backtest never pays for SQLAlchemy
    from storage.ledger.engine import open_engine

    engine = open_engine(
        settings.home, settings.database_url.get_secret_value() if settings.database_url else None
    )
    try:
        yield DryLedger(engine) if dry else Ledger(engine)
    finally:
        engine.dispose()


@contextmanager
def trading_ledger(settings: Settings, wait: float = 0.2) -> Iterator["Ledger"]:
    """The ledger, with the right to trade on it. Raises LedgerBusy if that takes over `wait` seconds."""
    from storage.ledger.lock import hold_lock

    with (
        open_ledger(settings, dry=settings.dry_run) as ledger,
        hold_lock(settings.home / "trading.lock", wait),
    ):
        yield ledger
