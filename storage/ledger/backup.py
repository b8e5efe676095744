"""Consistent copies of a SQLite ledger, taken while it is in use, and putting one back."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from storage.atomic import drafting
from storage.errors import LedgerError

LEDGER_FILE = "ledger.db"
BACKUPS = "backups"
KEPT = 12  # of each kind of automatic backup
SIDE_FILES = ("-wal", "-shm")


def ledger_files(home: Path) -> list[Path]:
    return [home / f"{LEDGER_FILE}{suffix}" for suffix in ("", *SIDE_FILES)]


def timestamp() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}"


def copy_ledger(source: Path, target: Path) -> None:
    """One checked file that only its owner can read. `target` appears whole or not at all."""
    with drafting(target) as draft:
        draft.touch(mode=0o600)
        with _connect(source) as original, closing(sqlite3.connect(draft)) as copy:
            original.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")
        verify(draft, shown=source)


def keep_backup(home: Path, kind: str, label: str) -> None:
    """An automatic backup, unless it exists. Labels must sort by age: only the last few are kept."""
    target = home / BACKUPS / f"{kind}-{label}.db"
    if not target.exists():
        copy_ledger(home / LEDGER_FILE, target)
        for old in sorted(set(target.parent.glob(f"{kind}-*.db")) - {target})[: 1 - KEPT]:
            old.unlink()


def verify(path: Path, shown: Path | None = None) -> str:
    """Returns the schema's revision. Raises LedgerError unless the file is a sound ledger."""
    with _connect(path, shown) as connection:
        (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)
        (revision,) = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()
        return str(revision)


def restore(backup: Path, home: Path) -> Path | None:
    """Returns where the ledger that was in use went, if there was one. Callers hold the home's locks."""
    fresh, replaced = (
        home / f"{LEDGER_FILE}.restored",
        home / BACKUPS / f"replaced-{timestamp()}-{os.getpid()}",
    )
    copy_ledger(backup, fresh)
    with _connect(fresh) as connection, connection:
        # What waited to be sent when the backup was taken has been sent since.
        connection.execute("DELETE FROM deliveries")
        connection.execute("DELETE FROM channels")
    # The old write-ahead log must go too, or SQLite would apply it to the restored file.
    for file in filter(Path.exists, ledger_files(home)):
        replaced.mkdir(parents=True, exist_ok=True)
        file.replace(replaced / file.name)
    fresh.replace(home / LEDGER_FILE)
    return replaced if replaced.exists() else None


@contextmanager
def _connect(path: Path, shown: Path | None = None) -> Iterator[sqlite3.Connection]:
    if not path.is_file():
        raise LedgerError(f"There is no ledger at {path}. Check the path.")
    try:
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise LedgerError(
            f"{shown or path} cannot be read or copied as a ledger: {error}. If it is damaged, or is no "
            "ledger, restore a file that `kellybot backup` wrote or one from the home's backups folder."
        ) from None
