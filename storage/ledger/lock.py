"""One holder at a time. The system, or the PostgreSQL server, frees a lock when its holder dies."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from filelock import FileLock, Timeout

from storage.errors import LedgerBusy, LedgerError

if TYPE_CHECKING:  # the idle daemon takes a file lock, and has no room for SQLAlchemy
    from sqlalchemy import Engine

POLL = 0.05
HOLDER = """
    SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objid = %s AND datname = current_database()
"""


def hold_lock(path: Path, wait: float = 0.2, engine: Engine | None = None) -> AbstractContextManager[None]:
    """Raises LedgerBusy, naming the holder, if the lock is not free within `wait` seconds.

    With a PostgreSQL `engine` the lock is the database's, so that it binds every home and host that uses it.
    """
    if engine and engine.name == "postgresql":
        return _database_lock(engine, path.stem, wait)
    return _file_lock(path, wait)


@contextmanager
def _file_lock(path: Path, wait: float) -> Iterator[None]:
    holder = path.with_suffix(".holder")
    try:
        lock = FileLock(path).acquire(timeout=wait)
    except Timeout:
        raise _busy(f"The lock {path}", holder.read_text() if holder.exists() else None) from None
    with lock:
        with suppress(OSError):  # a full disk must not stop the daemon that would report it
            holder.write_text(f"{_this_process()} since {datetime.now(UTC):%F %T} UTC")
        yield


@contextmanager
def _database_lock(engine: Engine, name: str, wait: float) -> Iterator[None]:
    from sqlalchemy import event
    from sqlalchemy.exc import DBAPIError

    key, deadline = crc32(f"kellybot {name}".encode()), time.monotonic() + wait

    def ask(query: str, *values: Any) -> Any:
        if not connection.invalidated:  # else it would connect anew, without the lock
            with suppress(DBAPIError):
                return connection.exec_driver_sql(query, values).scalar()
        raise LedgerError(f"The database connection that holds the {name} lock was lost.")

    def check_still_held(*_: Any) -> None:
        """An order's intent is committed before it is sent, so a trader that lost the lock sends nothing."""
        ask("SELECT 1")

    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.detach()  # closed at the end, and the lock with it, rather than pooled
        ask("SELECT set_config('application_name', %s, false)", _this_process())
        while not ask("SELECT pg_try_advisory_lock(%s::bigint)", key):
            if time.monotonic() >= deadline:
                raise _busy(f"The database's {name} lock", ask(HOLDER, key))
            time.sleep(POLL)
        event.listen(engine, "checkout", check_still_held)
        try:
            yield
        finally:
            event.remove(engine, "checkout", check_still_held)
            with suppress(LedgerError):  # closing alone frees it a moment too late for the next holder
                ask("SELECT pg_advisory_unlock_all()")


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _busy(lock: str, holder: str | None) -> LedgerBusy:
    return LedgerBusy(f"{lock} is held by {holder or 'another process'}. Wait for it to finish, or stop it.")
