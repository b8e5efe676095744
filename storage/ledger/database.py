"""The ledger in SQLite or PostgreSQL: the journal, and the queries that reports need."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import cache
from importlib import import_module
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec import structs
from sqlalchemy import Connection, Engine, Table, delete, event, select

from storage.ledger import queries, rows, tables
from storage.ledger.decisions import Decision
from storage.ledger.engine import ledger_errors
from storage.ledger.records import (
    EVERY,
    AccountState,
    Balance,
    Entry,
    Equity,
    Fill,
    Notice,
    OrderRecord,
    Pause,
    Portfolio,
    Record,
    Resume,
    Run,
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
        if not records:
            return
        with self.transaction() as connection:
            if entries := [record for record in records if isinstance(record, Entry)]:
                _add_entries(connection, entries)
            for record in records:
                if record == Resume(EVERY):
                    connection.execute(delete(tables.pauses))
                elif isinstance(record, Pause | Resume):  # a pause gets a new row, as the later of two holds
                    connection.execute(delete(tables.pauses).filter_by(portfolio=record.portfolio))
            parts = (
                part
                for record in records
                if not isinstance(record, Entry | Resume)
                for part in rows.rows_of(record)
            )
            for table, group in groupby(parts, key=lambda part: part[0]):
                if values := [row for _, found in group for row in found]:
                    connection.execute(upsert(self.engine.name, table), values)

    def accounts(self) -> list[str]:
        """The one that was used last comes last."""
        return [
            row["id"] for row in self._rows(select(tables.accounts.c.id).order_by(tables.accounts.c.used_at))
        ]

    def account_state(self, account: str) -> AccountState | None:
        found = self._rows(queries.ACCOUNT, id=account)
        return rows.parsed(AccountState, found[0]) if found else None

    def portfolio(self, portfolio: str | None) -> Portfolio | None:
        found = self._rows(select(tables.portfolios).filter_by(id=portfolio))
        return rows.parsed(Portfolio, found[0]) if found else None

    def portfolios(self, account: str | None = None) -> list[Portfolio]:
        found = (
            self._rows(queries.ACCOUNTS_PORTFOLIOS, account=account)
            if account
            else self._rows(queries.PORTFOLIOS)
        )
        return [rows.parsed(Portfolio, row) for row in found]

    def named(self) -> dict[str, Portfolio]:
        """The record that was last used under each name, in the order in which the names came."""
        portfolios, used = self.portfolios(), {account: n for n, account in enumerate(self.accounts())}
        latest = {p.name: p for p in sorted(portfolios, key=lambda p: used.get(p.account, -1))}
        return {portfolio.name: latest[portfolio.name] for portfolio in portfolios}

    def balances(self, account: str) -> dict[str, Balance]:
        found: dict[str, Balance] = defaultdict(Balance)
        for row in self._rows(queries.BALANCES, account=account):
            if not row["symbol"]:
                found[row["portfolio"]].cash = row["amount"]
            elif row["amount"]:
                found[row["portfolio"]].shares[row["symbol"]] = row["amount"]
        return dict(found)

    def entries(
        self, account: str, since: date = date.min, kinds: Collection[str] | None = None
    ) -> list[Entry]:
        query = queries.ENTRIES if kinds is None else queries.SOME_ENTRIES
        found = self._records(Entry, query, account=account, since=since, kinds=list(kinds or ()))
        return sorted(found, key=lambda entry: (entry.day, entry.kind != "trade"))

    def errors_since_trade(self, account: str, portfolio: str, before: date) -> list[Entry]:
        errors = self._records(Entry, queries.ERRORS, account=account, portfolio=portfolio)
        if not errors:
            return []
        trades = self._rows(queries.LAST_TRADE, account=account, portfolio=portfolio, before=before, last=1)
        last = trades[0]["day"] if trades else date.min
        return sorted((error for error in errors if error.day > last), key=lambda error: error.day)

    def run(self, run_id: str) -> Run | None:
        return next(iter(self._runs(queries.in_order(tables.runs, tables.runs.c.id == run_id))), None)

    def runs(
        self, portfolio: str | None = None, *, kind: str | None = None, last: int | None = None
    ) -> list[Run]:
        """A portfolio's runs, dry ones too, or every run; only the `last` so many if given."""
        # A dry run may be of an account that has never traded, and so has no portfolio to be shown with.
        strays = tables.runs.c.dry_run & tables.runs.c.account.not_in(select(tables.portfolios.c.account))
        mine = [(tables.runs.c.portfolio == portfolio) | strays] if portfolio else []
        query = queries.in_order(tables.runs, *mine, *([tables.runs.c.kind == kind] if kind else []))
        return self._runs(
            queries.latest(query, tables.runs.c.number), last=queries.ALL if last is None else last
        )

    def _runs(self, query: Any, **parameters: Any) -> list[Run]:
        found = sorted(self._rows(query, **parameters), key=itemgetter("number"))
        targets: dict[str, dict[str, float]] = defaultdict(dict)
        for row in self._rows_among(queries.TARGETS, [row["id"] for row in found]):
            targets[row["run_id"]][row["symbol"]] = row["weight"]
        return [rows.run_from(row, targets[row["id"]]) for row in found]

    def last_run(self, portfolio: str, kind: str, *, dry_run: bool = False) -> Run | None:
        found = self._runs(queries.LAST_RUNS, portfolio=portfolio, kind=kind, dry_run=dry_run, last=1)
        return found[0] if found else None

    def unfinished_runs(self, portfolio: str) -> list[Run]:
        return self._runs(queries.UNFINISHED_RUNS, portfolio=portfolio)

    def decision(self, run_id: str, *, scores: bool = True) -> Decision | None:
        for row in self._rows_among(queries.DECISIONS, [run_id]):
            return rows.decision_from(row, self._rows(queries.SCORES, run_id=run_id) if scores else [])
        return None

    def unscored_decisions(self, run_ids: list[str]) -> list[Decision]:
        """Those of many runs at once, in their order and without their scores."""
        found = {row["run_id"]: row for row in self._rows_among(queries.DECISIONS, run_ids)}
        return [rows.decision_from(found[run_id], []) for run_id in run_ids if run_id in found]

    def decisions_of(self, portfolio: str, last: int) -> list[Decision]:
        runs = self._rows(queries.LAST_RUNS, portfolio=portfolio, kind="rebalance", dry_run=False, last=last)
        return [decision for run in reversed(runs) if (decision := self.decision(run["id"]))]

    def orders(self, run_id: str) -> list[OrderRecord]:
        return self._records(OrderRecord, queries.ORDERS, run_id=run_id)

    def unsettled_orders(self, account: str) -> list[OrderRecord]:
        return self._records(OrderRecord, queries.UNSETTLED_ORDERS, account=account)

    def find_orders(self, client_ids: Collection[str]) -> dict[str, OrderRecord]:
        found = self._rows_among(queries.NAMED_ORDERS, list(client_ids))
        return {row["client_id"]: rows.plain_from(OrderRecord, row) for row in found}

    def fills(self, portfolio: str) -> list[Fill]:
        return self._records(Fill, queries.in_order(tables.fills, tables.fills.c.portfolio == portfolio))

    def closes(self, portfolio: str, last: int | None = None) -> list[Equity]:
        return self._records(
            Equity, queries.CLOSES, portfolio=portfolio, last=queries.ALL if last is None else last
        )[::-1]

    def notices(self, *conditions: Any) -> list[Notice]:
        return self._records(Notice, queries.in_order(tables.notices, *conditions))

    def alerts(self, portfolio: str | None = None) -> dict[str, Notice]:
        return {
            str(a.key): a for a in self.active_alerts() if not portfolio or a.portfolio in (None, portfolio)
        }

    def active_alerts(self) -> list[Notice]:
        return self._records(Notice, queries.ALERTS)

    def pause(self, portfolio: str | None = None) -> Pause | None:
        pauses = reversed(self._records(Pause, queries.PAUSES))
        return next(
            (pause for pause in pauses if not portfolio or pause.portfolio in (portfolio, EVERY)), None
        )

    def documents(self, prefix: str) -> dict[str, str]:
        found = self._rows(
            select(tables.documents).where(tables.documents.c.key.startswith(prefix, autoescape=True))
        )
        return {row["key"]: row["body"] for row in found}

    def put_documents(self, documents: Mapping[str, str]) -> None:
        with self.transaction() as connection:
            values = [{"key": key, "body": body} for key, body in documents.items()]
            connection.execute(upsert(self.engine.name, tables.documents), values)

    def _rows(self, query: Any, **parameters: Any) -> Sequence[rows.Row]:
        with self.transaction() as connection:
            return connection.execute(query, parameters).mappings().all()

    def _rows_among(self, query: Any, keys: list[str]) -> Iterator[rows.Row]:
        for first in range(0, len(keys), BATCH):
            yield from self._rows(query, keys=keys[first : first + BATCH])

    def _records[T](self, kind: type[T], query: Any, **parameters: Any) -> list[T]:
        return [rows.plain_from(kind, row) for row in self._rows(query, **parameters)]


class DryLedger(Ledger):
    """For a dry run: reads the real record, and adds only dry runs, their new portfolios and notices."""

    def commit(self, *records: Record) -> None:
        if any(isinstance(record, Run) and record.dry_run for record in records):
            new = [r for r in records if isinstance(r, Portfolio) and not self.portfolio(r.id)]
            super().commit(*new, *(r for r in records if isinstance(r, Run | Decision | Notice)))
        elif all(isinstance(record, Notice) and record.kind in ("alert", "recovery") for record in records):
            super().commit(*records)

    def put_documents(self, documents: Mapping[str, str]) -> None:
        """The simulator's state stays as it was."""


def _add_entries(connection: Connection, entries: Sequence[Entry]) -> None:
    """Add those that the ledger lacks, and keep the balances equal to the sums."""
    changes: dict[tuple[str, str, str], Decimal] = defaultdict(Decimal)
    for new in connection.execute(_insert_new(connection.dialect.name), [structs.asdict(e) for e in entries]):
        changes[new.account, new.portfolio, ""] += new.cash
        changes[new.account, new.portfolio, new.symbol] += new.shares
    if changes:
        wanted = {"symbols": list({symbol for _, _, symbol in changes})}
        for row in connection.execute(queries.SOME_BALANCES, wanted):
            if (key := (row.account, row.portfolio, row.symbol)) in changes:
                changes[key] += row.amount
        names = ("account", "portfolio", "symbol", "amount")
        values = [dict(zip(names, (*key, amount), strict=True)) for key, amount in changes.items()]
        connection.execute(upsert(connection.dialect.name, tables.balances), values)


@cache
def _insert_new(dialect: str) -> Any:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(tables.entries)
    return insert.on_conflict_do_nothing().returning(*insert.table.columns)


@cache
def upsert(dialect: str, table: Table) -> Any:
    """Insert, or update the row that has the same unique column or, failing one, primary key."""
    keys = [column for column in table.columns if column.unique] or list(table.primary_key)
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    changes = {c.name: insert.excluded[c.name] for c in table.columns if not (c.unique or c.primary_key)}
    return insert.on_conflict_do_update(index_elements=keys, set_=changes)
