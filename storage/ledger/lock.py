"""One trader at a time. The system frees the lock when its holder dies."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from storage.errors import LedgerBusy


@contextmanager
def hold_lock(path: Path, wait: float = 0.2) -> Iterator[None]:
    """Raises LedgerBusy, naming the holder, if the lock is not free within `wait` seconds."""
    holder = path.with_suffix(".holder")
    try:
        lock = FileLock(path).acquire(timeout=wait)
    except Timeout:
        who = holder.read_text() if holder.exists() else "another process"
        raise LedgerBusy(f"The lock {path} is held by {who}. Wait for it to finish, or stop it.") from None
    with lock:
        holder.write_text(
            f"process {os.getpid()} on {socket.gethostname()} since {datetime.now(UTC):%F %T} UTC"
        )
        yield
