"""Opens the ledger that the settings name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from bot.errors import UsageError, did_you_mean
from bot.home import IN_JOB, wake_daemon
from bot.settings import Settings
from storage.ledger.database import Ledger
from storage.ledger.engine import ledger_errors, open_engine
from storage.ledger.records import MAIN, Portfolio


@contextmanager
def open_ledger(settings: Settings) -> Iterator[Ledger]:
    engine = open_engine(
        settings.home, settings.database_url.get_secret_value() if settings.database_url else None
    )
    ledger = Ledger(engine)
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


def has_several(ledger: Ledger, settings: Settings) -> bool:
    """Whether commands speak of portfolios by name: a file declares them, or once did."""
    return bool(settings.portfolios or ledger.named().keys() - {MAIN})


def find_portfolio(ledger: Ledger, name: str | None, account: str | None = None) -> Portfolio | None:
    """The one portfolio that a command is about. None if the ledger has none yet."""
    named = (
        {p.name: p for p in ledger.portfolios(account)} if known_account(ledger, account) else ledger.named()
    )
    if name:
        if name.lower() not in named:
            known = ", ".join(named) or "none yet"
            raise UsageError(
                f"The ledger has no portfolio {name}. It has: {known}.{did_you_mean(name, named)}"
            )
        return named[name.lower()]
    active = [portfolio for portfolio in named.values() if not portfolio.retired] or list(named.values())
    if len(active) > 1:
        raise UsageError(f"There are several portfolios: {', '.join(named)}. Name one with --portfolio.")
    return active[0] if active else None
