"""Opens the ledger that the settings name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bot.errors import UsageError
from bot.home import IN_JOB, wake_daemon
from bot.settings import Settings
from storage.ledger.database import DryLedger, Ledger
from storage.ledger.engine import ledger_errors, open_engine


@contextmanager
def open_ledger(settings: Settings, *, dry: bool = False) -> Iterator[Ledger]:
    engine = open_engine(
        settings.home, settings.database_url.get_secret_value() if settings.database_url else None
    )
    ledger = DryLedger(engine) if dry else Ledger(engine)
    try:
        with ledger_errors(engine):
            yield ledger
    finally:
        engine.dispose()
        if ledger.written and IN_JOB not in os.environ:
            wake_daemon(settings.home)


def known_account(ledger: Ledger, account: str | None) -> str | None:
    if account and account not in (accounts := ledger.accounts()):
        raise UsageError(f"The ledger has no account {account}. It has: {', '.join(accounts) or 'none'}.")
    return account
