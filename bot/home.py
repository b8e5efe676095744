"""Opens the ledger that the settings name, and tells a running daemon when a command has changed it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bot.settings import Settings

if TYPE_CHECKING:
    from storage.ledger.database import Ledger

REPLAY_ACCOUNT = "replay"  # the twin when it trades in the past; its record never mixes with a live one
CHANGED = "changed"  # a file in the home, whose time the daemon watches
IN_JOB = "IN_KELLYBOT_JOB"  # set for the daemon's own jobs, which must not wake it


@contextmanager
def open_ledger(settings: Settings, *, dry: bool = False) -> Iterator["Ledger"]:
    from sqlalchemy import event  # a backtest never pays for SQLAlchemy

    from storage.ledger.database import DryLedger, Ledger
    from storage.ledger.engine import ledger_errors, open_engine

    engine = open_engine(
        settings.home, settings.database_url.get_secret_value() if settings.database_url else None
    )
    written = False

    @event.listens_for(engine, "before_execute")
    def note_write(_: Any, statement: Any, *__: Any) -> None:
        nonlocal written
        written = written or getattr(statement, "is_dml", False)

    try:
        with ledger_errors(engine):
            yield DryLedger(engine) if dry else Ledger(engine)
    finally:
        engine.dispose()
        if written and IN_JOB not in os.environ:
            wake_daemon(settings.home)


@contextmanager
def trading_ledger(settings: Settings, wait: float = 0.2) -> Iterator["Ledger"]:
    """The ledger, with the right to trade on it. Raises LedgerBusy if that takes over `wait` seconds."""
    from bot.service.channels import open_channels
    from storage.ledger.lock import hold_lock
    from storage.ledger.outbox import Outbox

    with (
        open_ledger(settings, dry=settings.dry_run) as ledger,
        hold_lock(settings.home / "trading.lock", wait, ledger.engine),
    ):
        # Before any trading, so that a new channel gets this run's notices.
        Outbox(ledger).enrol([channel.name for channel in open_channels(settings)])
        yield ledger


def wake_daemon(home: Path) -> None:
    with suppress(OSError):  # it then finds out at its next hourly look
        (home / CHANGED).touch()
