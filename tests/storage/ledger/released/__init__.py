"""Ledgers that released versions wrote, in a folder for each format, and the stories behind them.

Format 0001 is that of release 0.1.0 (a69a14e), and 0002 that of release 0.2.0 (a3d814e).
"""

import gzip
import json
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from storage.ledger.backup import LEDGER_FILE
from storage.ledger.engine import upgrade

HERE = Path(__file__).parent
FILES = {path.name.removesuffix(".json.gz"): path for path in sorted(HERE.glob("*/*.json.gz"))}


def install(name, home, url=None):
    """Put a released ledger in the home, or in PostgreSQL. Returns what the release's `status` showed."""
    fixture = json.loads(gzip.decompress(FILES[name].read_bytes()))
    home.mkdir(parents=True)
    with closing(sqlite3.connect(home / LEDGER_FILE)) as connection:
        connection.executescript(fixture["sql"])
    if url:
        _copy_to_postgres(read_tables(home), url, FILES[name].parent.name)
        (home / LEDGER_FILE).unlink()
    fixture["status"].pop("updated", None)  # the same moment, but now always in UTC
    return fixture["status"]


def read_tables(home, url=None):
    """Every row, by table, parents first. It migrates nothing."""
    with _connect(home, url) as connection:
        return {
            table.name: [dict(row) for row in connection.execute(query).mappings()]
            for table in _tables(connection)
            for query in [table.select().order_by(*table.primary_key)]
        }


def _copy_to_postgres(rows, url, version):
    with _connect(None, url) as connection:
        upgrade(connection, version)
        connection.exec_driver_sql("SET TIME ZONE 'UTC'")  # as SQLite's times are
        for table in _tables(connection):
            if rows[table.name] and table.name != "alembic_version":
                numberless = [{k: v for k, v in row.items() if k != "number"} for row in rows[table.name]]
                connection.execute(table.insert(), numberless)


def _tables(connection):
    metadata = sa.MetaData()
    metadata.reflect(connection)
    return metadata.sorted_tables


@contextmanager
def _connect(home, url):
    address = url.replace("postgresql:", "postgresql+psycopg:") if url else f"sqlite:///{home / LEDGER_FILE}"
    with sa.create_engine(address, poolclass=sa.NullPool).begin() as connection:
        yield connection
