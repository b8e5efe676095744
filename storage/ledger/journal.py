"""What the trading path needs of a ledger, and a backtest's version that lives in memory."""

from collections.abc import Collection
from itertools import islice
from typing import Protocol

from storage.ledger.decisions import Decision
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


class Journal(Protocol):
    """Lists come oldest first. Dry runs appear only where they are asked for."""

    def commit(self, *records: Record) -> None:
        """Add or update all of them, or none."""

    def book(self, account: str) -> Book | None: ...

    def last_run(self, account: str, kind: str, *, dry_run: bool = False) -> Run | None: ...

    def unfinished_runs(self, account: str) -> list[Run]: ...

    def decision(self, run_id: str) -> Decision | None: ...

    def decisions_of(self, account: str, last: int) -> list[Decision]: ...

    def orders(self, run_id: str) -> list[OrderRecord]: ...

    def live_orders(self, account: str) -> list[OrderRecord]: ...

    def find_orders(self, client_ids: Collection[str]) -> dict[str, OrderRecord]: ...

    def alerts(self) -> dict[str, Notice]:
        """The active ones, by key."""

    def pause(self) -> Pause | None: ...


class MemoryJournal:
    """Holds one account, and keeps the records themselves rather than copies."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self.decisions: dict[str, Decision] = {}
        self.all_orders: dict[str, OrderRecord] = {}
        self.fills: list[Fill] = []
        self.equity: list[Equity] = []
        self.notices: dict[str, Notice] = {}
        self._by_run: dict[str, list[OrderRecord]] = {}
        self._live: dict[str, OrderRecord] = {}
        self._alerts: dict[str, Notice] = {}
        self._book: Book | None = None
        self._pause: Pause | None = None

    def commit(self, *records: Record) -> None:
        for record in records:
            if type(record) is OrderRecord:
                if record.client_id not in self.all_orders:
                    self.all_orders[record.client_id] = record
                    self._by_run[record.run_id].append(record)
                if record.status in LIVE_ORDERS:
                    self._live[record.client_id] = record
                else:
                    self._live.pop(record.client_id, None)
            elif type(record) is Fill:
                self.fills.append(record)
            elif type(record) is Book:
                self._book = record
            elif type(record) is Equity:
                self.equity.append(record)
            elif type(record) is Run:
                self.runs[record.id] = record
                self._by_run.setdefault(record.id, [])
            elif type(record) is Decision:
                self.decisions[record.run_id] = record
            elif type(record) is Notice:
                self.notices[record.id] = record
                if record.key:
                    self._alerts[record.key] = record
            elif type(record) is Pause:
                self._pause = record

    def book(self, account: str) -> Book | None:
        return self._book

    def last_run(self, account: str, kind: str, *, dry_run: bool = False) -> Run | None:
        return next(
            (r for r in reversed(self.runs.values()) if r.kind == kind and r.dry_run == dry_run), None
        )

    def unfinished_runs(self, account: str) -> list[Run]:
        return [run for run in self.runs.values() if run.state not in FINISHED_RUNS and not run.dry_run]

    def decision(self, run_id: str) -> Decision | None:
        return self.decisions.get(run_id)

    def decisions_of(self, account: str, last: int) -> list[Decision]:
        return list(islice(reversed(self.decisions.values()), last))[::-1]

    def orders(self, run_id: str) -> list[OrderRecord]:
        return list(self._by_run.get(run_id, ()))

    def live_orders(self, account: str) -> list[OrderRecord]:
        return list(self._live.values())

    def find_orders(self, client_ids: Collection[str]) -> dict[str, OrderRecord]:
        return {key: self.all_orders[key] for key in client_ids if key in self.all_orders}

    def alerts(self) -> dict[str, Notice]:
        return {key: notice for key, notice in self._alerts.items() if not notice.resolved}

    def pause(self) -> Pause | None:
        return self._pause
