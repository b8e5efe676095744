import os
import shutil
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text
from sqlmodel import SQLModel

from storage.errors import LedgerBusy, LedgerError, WrongLedger
from storage.ledger import engine as engines
from storage.ledger import revisions
from storage.ledger.backup import verify
from storage.ledger.database import Ledger
from storage.ledger.engine import open_engine
from storage.ledger.lock import hold_lock
from tests.fakes.smtp import free_port
from tests.storage.ledger.samples import run

SECOND_MIGRATION = """
from alembic import op
revision, down_revision = "9000", "{}"
def upgrade():
    op.execute("CREATE TABLE added (x integer)")
    {}
"""
HOLDER = """
import sys, pathlib
from storage.ledger.engine import open_engine
from storage.ledger.lock import hold_lock
home = pathlib.Path(sys.argv[1])
with hold_lock(home / "trading.lock", engine=open_engine(home, sys.argv[2] or None)):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    def add(last_step="pass"):
        folder = shutil.copytree(engines.MIGRATIONS, tmp_path / "migrations")
        source = SECOND_MIGRATION.format(revisions.revisions()[-1], last_step)
        (folder / "versions" / "9000_more.py").write_text(source)
        for module in (engines, revisions):
            monkeypatch.setattr(module, "MIGRATIONS", folder)

    return add


def test_the_migrations_build_what_the_models_describe(ledger):
    with ledger.engine.begin() as connection:
        SQLModel.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        engines.upgrade(connection)
        context = MigrationContext.configure(connection, opts={"compare_type": True})
        assert compare_metadata(context, SQLModel.metadata) == []


def test_an_upgrade_keeps_the_record_and_backs_up_a_file_first(ledger, home, url, add_migration):
    ledger.commit(run())
    add_migration()
    engine = open_engine(home, url)
    assert inspect(engine).has_table("added") and Ledger(engine).runs() == [run()]
    assert [verify(path) for path in home.glob("backups/migration-*")] == ([] if url else ["0003"])
    engine.dispose()


def test_a_failed_upgrade_changes_nothing(ledger, home, url, add_migration):
    add_migration("op.execute('nonsense')")
    with pytest.raises(LedgerError):
        open_engine(home, url)
    assert not inspect(ledger.engine).has_table("added")


def test_a_newer_ledger_is_refused(ledger, home, url):
    with ledger.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(WrongLedger, match="newer Kellybot"):
        open_engine(home, url)


def test_the_lock_names_its_holder_and_dies_with_it(ledger, home, url, tmp_path):
    other_home = tmp_path / "elsewhere" if url else home
    command = [sys.executable, "-c", HOLDER, other_home, url or ""]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        with (
            pytest.raises(LedgerBusy, match=f"process {holder.pid} on "),
            hold_lock(home / "trading.lock", engine=ledger.engine),
        ):
            pass
        holder.kill()
    for _ in range(2):
        with hold_lock(home / "trading.lock", 5, ledger.engine):
            ledger.commit(run())


def test_a_trader_that_has_lost_the_databases_lock_commits_nothing(home, postgres_url):
    ledger, admin = Ledger(open_engine(home, postgres_url)), open_engine(home, postgres_url)
    with hold_lock(home / "trading.lock", engine=ledger.engine):
        with admin.connect() as connection:
            connection.exec_driver_sql(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND application_name LIKE %s",
                (f"process {os.getpid()} %",),
            )
        for _ in range(2):
            with pytest.raises(LedgerError, match="lock was lost"):
                ledger.commit(run())
    assert ledger.runs() == []
    ledger.engine.dispose()
    admin.dispose()


def test_commands_work_on_postgresql(cli, postgres_url, data_folder, home, monkeypatch):
    monkeypatch.setenv("KELLYBOT_DATABASE_URL", postgres_url.replace("postgresql://", "postgres://"))
    trade = (
        "rebalance",
        "--data",
        data_folder,
        "--strategy",
        "equal",
        "--universe",
        "SYN001,SYN002",
        "--json",
    )
    assert cli(*trade, "--now", "2024-06-03").json["status"] == "done"
    assert cli(*trade, "--now", "2024-06-03").json["status"] == "not_due"
    assert len(cli("status", "--json").json["holdings"]) == 2
    assert "pg_dump" in cli("backup", "copy.db").message
    assert not (home / "ledger.db").exists()


@pytest.mark.parametrize(
    "address",
    [
        "postgres://bot:hunter2@127.0.0.1:{port}/ledger",
        "postgresql://bot:hun@ter2@127.0.0.1:{port}/ledger",
        "postgresql://bot@127.0.0.1:{port}/ledger?password=hunter2",
        "postgresql://bot:hunter2/ledger",
        "mysql://bot:hunter2@127.0.0.1/ledger",
        "hunter2",
    ],
)
def test_no_error_shows_the_password(home, address):
    with pytest.raises(LedgerError) as caught:
        open_engine(home, address.format(port=free_port()))
    assert "ter2" not in str(caught.value)


def test_without_the_driver_the_error_names_the_extra(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(WrongLedger, match=r"\[postgres\]"):
        open_engine(home, "postgresql://127.0.0.1/ledger")
