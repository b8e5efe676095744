"""Opens the ledger's database and brings its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError

from storage.errors import LedgerError
from storage.ledger.rows import dump_json

MIGRATIONS = Path(__file__).parent / "migrations"
LEDGER_FILE = "ledger.db"


def open_engine(home: Path, url: str | None = None) -> Engine:
    """The database at `url`, or SQLite in the home, created or migrated if need be."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    engine = create_engine(
        url or f"sqlite:///{home / LEDGER_FILE}", json_serializer=dump_json, hide_parameters=True
    )
    if engine.name == "sqlite":
        event.listen(engine, "connect", _make_durable)
    with ledger_errors(engine):
        if _revision(engine) != _revisions()[-1]:
            _migrate(engine, home)
    return engine


@contextmanager
def ledger_errors(engine: Engine) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise LedgerError(f"The ledger at {engine.url.database} cannot be used: {error.orig}") from None


def _make_durable(connection: sqlite3.Connection, _: Any) -> None:
    """An order's intent must outlive a power cut, and readers must not block the trader."""
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _revisions() -> list[str]:
    """Read from the file names, which spares every command Alembic's import time."""
    return sorted(path.name.split("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def _revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if inspect(connection).has_table("alembic_version"):
            return connection.scalar(text("SELECT version_num FROM alembic_version"))
    return None


def _migrate(engine: Engine, home: Path) -> None:
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    with FileLock(home / "migration.lock"):
        if _revision(engine) not in (None, *_revisions()):
            raise LedgerError("The ledger was written by a newer Kellybot. Upgrade Kellybot to open it.")
        with engine.begin() as connection:
            if engine.name == "sqlite":  # the driver would run each schema change outside the transaction
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")
