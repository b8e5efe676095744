"""The ledger in SQLite or PostgreSQL: the journal, and the queries that reports need."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from sqlalchemy import Connection, Engine, delete, event, select
from sqlmodel import SQLModel, col

from storage.ledger import rows
from storage.ledger.decisions import Decision
from storage.ledger.engine import ledger_errors
from storage.ledger.records import (
    FINISHED_RUNS,
    LIVE_ORDERS,
    Book,
    Equity,
    Fill,
    Notice,
    OrderRecord,
    Pause,
    Record,
    Run,
)
from storage.ledger.tables import (
    DecisionRow,
    DocumentRow,
    EquityRow,
    FillRow,
    NoticeRow,
    OrderRow,
    RunRow,
    ScoreRow,
    TargetRow,
)

BATCH = 10_000  # under every database's limit on parameters


class Ledger:
    """A Journal, and a Store for the simulator. Lists come oldest first."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.written = False  # whether any transaction has changed a row
        event.listen(engine, "before_execute", self._note_write)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with ledger_errors(self.engine), self.engine.begin() as connection:
            yield connection

    def _note_write(self, _: Connection, statement: Any, *__: Any) -> None:
        self.written = self.written or getattr(statement, "is_dml", False)

    def commit(self, *records: Record) -> None:
        with self.transaction() as connection:
            for record in records:
                for table, values in rows.rows_of(record):
                    if values:
                        connection.execute(upsert(self.engine.name, table), values)

    def book(self, account: str) -> Book | None:
        body = self.document(f"book/{account}")
        return rows.load_json(Book, body) if body else None

    def account(self) -> str | None:
        """The account that was used last."""
        return self.document("account")

    def accounts(self) -> list[str]:
        return [key.removeprefix("book/") for key in self.documents("book/")]

    def run(self, run_id: str) -> Run | None:
        return next(iter(self._runs(RunRow.id == run_id)), None)

    def runs(
        self, account: str | None = None, *, kind: str | None = None, last: int | None = None
    ) -> list[Run]:
        """An account's runs with all dry runs, or every run; only the `last` so many if given."""
        mine = [(col(RunRow.account) == account) | col(RunRow.dry_run)] if account else []
        return self._runs(*mine, *([RunRow.kind == kind] if kind else []), last=last)

    def _runs(self, *conditions: Any, last: int | None = None) -> list[Run]:
        found = self._rows(select(RunRow).where(*conditions).order_by(col(RunRow.number).desc()).limit(last))
        targets: dict[str, dict[str, float]] = defaultdict(dict)
        for row in self._rows_among(TargetRow, TargetRow.run_id, [row["id"] for row in found]):
            targets[row["run_id"]][row["symbol"]] = row["weight"]
        return [rows.run_from(row, targets[row["id"]]) for row in reversed(found)]

    def last_run(self, account: str, kind: str, *, dry_run: bool = False) -> Run | None:
        found = self._runs(RunRow.account == account, RunRow.kind == kind, RunRow.dry_run == dry_run, last=1)
        return found[0] if found else None

    def unfinished_runs(self, account: str) -> list[Run]:
        return self._runs(
            RunRow.account == account, ~col(RunRow.dry_run), col(RunRow.state).not_in(FINISHED_RUNS)
        )

    def decision(self, run_id: str, *, scores: bool = True) -> Decision | None:
        for row in self._rows(select(DecisionRow).filter_by(run_id=run_id)):
            return rows.decision_from(
                row, self._rows(select(ScoreRow).filter_by(run_id=run_id)) if scores else []
            )
        return None

    def decisions_of(self, account: str, last: int) -> list[Decision]:
        runs = self._runs(
            RunRow.account == account, RunRow.kind == "rebalance", ~col(RunRow.dry_run), last=last
        )
        return [decision for run in runs if (decision := self.decision(run.id))]

    def orders(self, run_id: str) -> list[OrderRecord]:
        return self._records(OrderRecord, OrderRow, OrderRow.run_id == run_id)

    def live_orders(self, account: str) -> list[OrderRecord]:
        return self._records(
            OrderRecord, OrderRow, OrderRow.account == account, col(OrderRow.status).in_(LIVE_ORDERS)
        )

    def find_orders(self, client_ids: Collection[str]) -> dict[str, OrderRecord]:
        found = self._rows_among(OrderRow, OrderRow.client_id, list(client_ids))
        return {row["client_id"]: rows.plain_from(OrderRecord, row) for row in found}

    def fills(self, account: str) -> list[Fill]:
        return self._records(Fill, FillRow, FillRow.account == account)

    def equity(self, account: str) -> list[Equity]:
        found = self._rows(select(EquityRow).filter_by(account=account).order_by(col(EquityRow.day)))
        return [rows.plain_from(Equity, row) for row in found]

    def notices(self, *conditions: Any) -> list[Notice]:
        return self._records(Notice, NoticeRow, *conditions)

    def alerts(self) -> dict[str, Notice]:
        active = self.notices(col(NoticeRow.key).is_not(None), ~col(NoticeRow.resolved))
        return {str(notice.key): notice for notice in active}

    def pause(self) -> Pause | None:
        body = self.document("pause")
        return rows.load_json(Pause, body) if body else None

    def resume(self) -> None:
        with self.transaction() as connection:
            connection.execute(delete(DocumentRow).filter_by(key="pause"))

    def document(self, key: str) -> str | None:
        with self.transaction() as connection:
            return connection.scalar(select(col(DocumentRow.body)).filter_by(key=key))

    def documents(self, prefix: str) -> dict[str, str]:
        found = self._rows(
            select(DocumentRow).where(col(DocumentRow.key).startswith(prefix, autoescape=True))
        )
        return {row["key"]: row["body"] for row in found}

    def put_documents(self, documents: Mapping[str, str]) -> None:
        with self.transaction() as connection:
            values = [{"key": key, "body": body} for key, body in documents.items()]
            connection.execute(upsert(self.engine.name, DocumentRow), values)

    def _rows(self, query: Any) -> Sequence[rows.Row]:
        with self.transaction() as connection:
            return connection.execute(query).mappings().all()

    def _rows_among(self, table: type[SQLModel], column: Any, keys: list[str]) -> Iterator[rows.Row]:
        for first in range(0, len(keys), BATCH):
            yield from self._rows(select(table).where(col(column).in_(keys[first : first + BATCH])))

    def _records(self, kind: type[rows.T], table: Any, *conditions: Any) -> list[rows.T]:
        return [
            rows.plain_from(kind, row)
            for row in self._rows(select(table).where(*conditions).order_by(table.number))
        ]


class DryLedger(Ledger):
    """For a dry run: reads the real record, and adds to it only dry runs, their notices and alerts."""

    def commit(self, *records: Record) -> None:
        if any(isinstance(record, Run) and record.dry_run for record in records):
            super().commit(*(record for record in records if not isinstance(record, Book)))
        elif all(isinstance(record, Notice) and record.kind in ("alert", "recovery") for record in records):
            super().commit(*records)

    def put_documents(self, documents: Mapping[str, str]) -> None:
        """The simulator's state stays as it was."""


@cache
def upsert(dialect: str, model: Any) -> Any:
    """Insert, or update the row that has the same unique column or, failing one, primary key."""
    table = model.__table__
    keys = [column for column in table.columns if column.unique] or list(table.primary_key)
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {c.name: insert.excluded[c.name] for c in table.columns if not (c.unique or c.primary_key)}
    return insert.on_conflict_do_update(index_elements=keys, set_=changes)
