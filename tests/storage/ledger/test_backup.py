from threading import Event, Thread

import pytest

from storage.errors import LedgerError
from storage.ledger.backup import KEPT, LEDGER_FILE, copy_ledger, keep_backup, verify
from storage.ledger.database import Ledger
from storage.ledger.engine import open_engine
from tests.storage.ledger.samples import order, run


@pytest.fixture
def url():
    """Only SQLite has backups."""


def test_a_backup_taken_during_writes_holds_whole_commits(ledger, home, tmp_path):
    stop, begun = Event(), Event()

    def write():
        while not stop.is_set():
            key = f"r{len(ledger.runs())}"
            ledger.commit(run(key), order(key, run_id=key))
            begun.set()

    (writer := Thread(target=write)).start()
    begun.wait(10)
    try:
        copy_ledger(home / LEDGER_FILE, tmp_path / "copy" / LEDGER_FILE)
    finally:
        stop.set()
        writer.join()
    assert [(f.name, f.stat().st_mode & 0o777) for f in (tmp_path / "copy").iterdir()] == [
        (LEDGER_FILE, 0o600)
    ]
    copy = Ledger(open_engine(tmp_path / "copy"))
    assert len(copy.runs()) == len(copy.unsettled_orders("a")) > 0
    copy.engine.dispose()


def test_only_the_latest_automatic_backups_are_kept(ledger, home):
    keep_backup(home, "migration", "00")
    for label in range(KEPT + 2):
        keep_backup(home, "rebalance", f"{label:02}")
    kept = sorted(path.stem for path in (home / "backups").iterdir())
    assert kept == ["migration-00", *(f"rebalance-{label:02}" for label in range(2, KEPT + 2))]


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_a_damaged_ledger_never_replaces_a_good_backup(ledger, home, tmp_path, content):
    copy_ledger(home / LEDGER_FILE, tmp_path / "good.db")
    (tmp_path / "bad.db").write_bytes(content)
    with pytest.raises(LedgerError, match=r"bad\.db"):
        copy_ledger(tmp_path / "bad.db", tmp_path / "good.db")
    assert verify(tmp_path / "good.db")
