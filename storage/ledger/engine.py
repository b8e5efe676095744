"""Opens the ledger's database and brings its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from storage.errors import LedgerError, WrongLedger
from storage.ledger import tables
from storage.ledger.backup import BACKUPS, LEDGER_FILE, keep_backup, ledger_files, timestamp
from storage.ledger.decisions import dump_json
from storage.ledger.revisions import MIGRATIONS, refuse_newer, revisions

MIGRATION_WAIT = 120  # seconds for another process to finish migrating
# Keep-alives free a vanished host's locks, and end a wait on a vanished server.
POSTGRES_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "60", "keepalives_interval": "10"}
REFUSALS = ("authentication failed", "no password supplied", "does not exist", "invalid connection option")
RESTORE = "Put a backup in its place with `kellybot restore FILE`; the home's backups folder may hold one."
PERMIT = "Check that you can write to it and its folder, or set KELLYBOT_HOME to another."
REMEDIES = {
    "not a database": RESTORE,
    "malformed": RESTORE,
    "no such table": RESTORE,
    "unable to open": PERMIT,
    "readonly": PERMIT,
    "disk": "Check the disk, and its free space.",
    "is locked": "Close the program that has it open, and try again.",
}
OTHER_REMEDY = "Check KELLYBOT_DATABASE_URL and its server, if you use one."


def open_engine(home: Path, url: str | None = None) -> Engine:
    """The PostgreSQL database at `url`, or SQLite in the home, created or migrated if need be."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not url:
        _refuse_emptied(home)
    address = _postgres_url(url) if url else URL.create("sqlite", database=str(home / LEDGER_FILE))
    try:
        engine = create_engine(address, json_serializer=dump_json, hide_parameters=True)
    except ImportError:
        raise WrongLedger(
            'PostgreSQL needs its driver. In Kellybot\'s folder, run: pip install ".[postgres]"'
        ) from None
    if engine.name == "sqlite":
        event.listen(engine, "connect", _make_durable)
    try:
        with ledger_errors(engine):
            if _revision(engine) != revisions()[-1]:
                _migrate(engine, home)
    except BaseException:
        engine.dispose()
        raise
    return engine


@contextmanager
def ledger_errors(engine: Engine) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        reason = " ".join(str(error.orig).split())
        kind = WrongLedger if any(words in reason for words in REFUSALS) else LedgerError
        remedy = next((advice for words, advice in REMEDIES.items() if words in reason), OTHER_REMEDY)
        message = f"The ledger at {location(engine)} cannot be used: {reason.rstrip('.')}. {remedy}"
        raise kind(message) from None


def location(engine: Engine) -> str:
    """Where the ledger is, without the user or the password."""
    url = engine.url
    return str(url.database) if engine.name == "sqlite" else f"postgresql://{url.host or ''}/{url.database}"


def _refuse_emptied(home: Path) -> None:
    """SQLite would take an empty file for a new ledger, and the bot would start again from nothing."""
    ledger, log, _ = ledger_files(home)
    is_empty = ledger.is_file() and not ledger.stat().st_size and not (log.is_file() and log.stat().st_size)
    if is_empty and any((home / BACKUPS).glob("*.db")):
        raise WrongLedger(
            f"The ledger at {ledger} is empty, but {home / BACKUPS} holds backups. Put the latest in its "
            "place with `kellybot restore FILE`, or delete the empty file to start a new record."
        )


def _postgres_url(text: str) -> URL:
    with suppress(ArgumentError, ValueError):
        url = make_url(text)
        # After a bare @ in the password, the rest of it would be shown as the host or the database.
        if url.get_backend_name() in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
            return url.set(drivername="postgresql+psycopg", query=POSTGRES_DEFAULTS | dict(url.query))
    raise WrongLedger(
        "KELLYBOT_DATABASE_URL should read postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ in the "
        "password written as %40. Leave it unset for SQLite in the home."
    )


def _make_durable(connection: sqlite3.Connection, _: Any) -> None:
    """An order's intent must outlive a power cut, and readers must not block the trader."""
    for pragma in ("busy_timeout=30000", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
    try:
        connection.execute("PRAGMA journal_mode=WAL")
    except sqlite3.OperationalError as error:
        # The switch ignores the time-out. It lasts, so whoever holds a new file makes it for all.
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise


def _revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if inspect(connection).has_table("alembic_version"):
            return connection.scalar(text("SELECT version_num FROM alembic_version"))
    return None


def _migrate(engine: Engine, home: Path) -> None:
    from storage.ledger.lock import hold_lock  # a command that only reads needs no lock

    with hold_lock(home / "migration.lock", MIGRATION_WAIT, engine):
        refuse_newer(revision := _revision(engine))
        if revision == revisions()[-1]:
            return
        if revision and engine.name == "sqlite":
            keep_backup(home, "migration", f"{timestamp()}-from-{revision}")
        with engine.begin() as connection:
            if engine.name == "sqlite":  # the driver would run each schema change outside the transaction
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if revision:
                upgrade(connection)
            else:
                _create(connection)


def upgrade(connection: Connection, revision: str = "head") -> None:
    from alembic import command  # slow to import, and seldom needed
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)


def _create(connection: Connection) -> None:
    """A new ledger is made from the models, and marked as having had every migration."""
    tables.runs.metadata.create_all(connection, checkfirst=False)
    connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
    connection.execute(text("INSERT INTO alembic_version VALUES (:last)"), {"last": revisions()[-1]})
