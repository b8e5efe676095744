"""What the trading path needs of a ledger, and a backtest's version that lives in memory."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, Protocol

from storage.ledger.decisions import Decision
from storage.ledger.records import (
    EVERY,
    FINISHED_RUNS,
    UNSETTLED_ORDERS,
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

DAY = attrgetter("day")


class Journal(Protocol):
    """Lists come oldest first. Dry runs appear only where they are asked for."""

    def commit(self, *records: Record) -> None:
        """Add or update all of them, or none. An entry is only ever added, and only once."""

    def account_state(self, account: str) -> AccountState | None: ...

    def portfolios(self, account: str | None = None) -> list[Portfolio]: ...

    def balances(self, account: str) -> dict[str, Balance]:
        """Copies, by portfolio or USER."""

    def entries(self, account: str, since: date, kinds: Collection[str] | None = None) -> list[Entry]:
        """By day; within one, trades first, and then in the order of their commits."""

    def errors_since_trade(self, account: str, portfolio: str, before: date) -> list[Entry]:
        """Its entries of the kind `error` that are dated after its last trade `before` that day."""

    def closes(self, portfolio: str, last: int | None = None) -> list[Equity]: ...

    def last_run(self, portfolio: str, kind: str, *, dry_run: bool = False) -> Run | None: ...

    def unfinished_runs(self, portfolio: str) -> list[Run]: ...

    def decision(self, run_id: str) -> Decision | None: ...

    def decisions_of(self, portfolio: str, last: int) -> list[Decision]: ...

    def orders(self, run_id: str) -> list[OrderRecord]: ...

    def unsettled_orders(self, account: str) -> list[OrderRecord]:
        """Those that are live, queued or abandoned."""

    def find_orders(self, client_ids: Collection[str]) -> dict[str, OrderRecord]: ...

    def alerts(self, portfolio: str | None = None) -> dict[str, Notice]:
        """The active ones by key: a portfolio's and the home's, or all."""

    def pause(self, portfolio: str | None = None) -> Pause | None:
        """The one that holds for a portfolio, or the latest of any."""


class MemoryJournal:
    """Holds one portfolio in one account."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self.decisions: dict[str, Decision] = {}
        self.all_orders: dict[str, OrderRecord] = {}
        self.fills: list[Fill] = []
        self.equity: list[Equity] = []
        self.notices: dict[str, Notice] = {}
        self._by_run: dict[str, list[str]] = defaultdict(list)
        self._unsettled: dict[str, OrderRecord] = {}
        self._unfinished: dict[str, Run] = {}
        self._last_runs: dict[tuple[str, bool], Run] = {}
        self._entries: dict[str, list[Entry]] = {
            "trade": [],
            "other": [],
        }  # apart, as few readers want trades
        self._errors: list[Entry] = []
        self._keys: set[tuple] = set()
        self._balances: dict[str, Balance] = defaultdict(Balance)
        self._alerts: dict[str, Notice] = {}
        self._account: AccountState | None = None
        self._portfolios: list[Portfolio] = []
        self._pauses: dict[str, Pause] = {}

    def commit(self, *records: Record) -> None:
        groups: Iterator[tuple[type, Iterator[Any]]] = groupby(records, type)
        for kind, group in groups:
            if kind is OrderRecord:
                self._put_orders(group)
            elif kind is Entry:
                self._add_entries(group)
            elif kind is Fill:
                self.fills += group
            else:
                for record in group:
                    self._put(record)

    def _put(self, record: Record) -> None:
        match record:
            case Equity():
                place = bisect_left(self.equity, record.day, key=DAY)
                restated = place < len(self.equity) and self.equity[place].day == record.day
                self.equity[place : place + restated] = [record]
            case Run():
                self._put_run(record)
            case Portfolio():
                self._portfolios = [record]
            case AccountState():
                self._account = record
            case Decision():
                self.decisions[record.run_id] = record
            case Notice():
                self.notices[record.id] = record
                if record.key and record.resolved:
                    self._alerts.pop(record.key, None)
                elif record.key:
                    self._alerts[record.key] = record
            case Pause():
                self._pauses.pop(record.portfolio, None)
                self._pauses[record.portfolio] = record
            case Resume():
                self._pauses = {k: p for k, p in self._pauses.items() if record.portfolio not in (k, EVERY)}

    def _put_orders(self, orders: Iterable[OrderRecord]) -> None:
        for order in orders:
            if (name := order.client_id) not in self.all_orders:
                self._by_run[order.run_id].append(name)
            self.all_orders[name] = order
            if order.status in UNSETTLED_ORDERS:
                self._unsettled[name] = order
            else:
                self._unsettled.pop(name, None)

    def _add_entries(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if (key := entry.key) not in self._keys:
                self._keys.add(key)
                kept = self._entries["trade" if entry.kind == "trade" else "other"]
                if kept and entry.day < kept[-1].day:
                    insort(kept, entry, key=DAY)
                else:
                    kept.append(entry)
                self._balances[entry.portfolio].add(entry)
                if entry.kind == "error":
                    insort(self._errors, entry, key=DAY)

    def _put_run(self, run: Run) -> None:
        last = self._last_runs.get((run.kind, run.dry_run))
        if run.id not in self.runs or (last and last.id == run.id):
            self._last_runs[run.kind, run.dry_run] = run
        self.runs[run.id] = self._unfinished[run.id] = run
        if run.state in FINISHED_RUNS or run.dry_run:
            del self._unfinished[run.id]

    def account_state(self, account: str) -> AccountState | None:
        return self._account

    def portfolios(self, account: str | None = None) -> list[Portfolio]:
        return list(self._portfolios)

    def balances(self, account: str) -> dict[str, Balance]:
        return {owner: balance.copy() for owner, balance in self._balances.items()}

    def entries(self, account: str, since: date, kinds: Collection[str] | None = None) -> list[Entry]:
        trades, others = (found[bisect_left(found, since, key=DAY) :] for found in self._entries.values())
        if kinds is not None:
            trades, others = trades if "trade" in kinds else [], [e for e in others if e.kind in kinds]
        return sorted(trades + others, key=DAY)

    def errors_since_trade(self, account: str, portfolio: str, before: date) -> list[Entry]:
        if not self._errors:
            return []
        trades = self._entries["trade"]
        earlier = reversed(trades[: bisect_left(trades, before, key=DAY)])
        last = next((trade.day for trade in earlier if trade.portfolio == portfolio), date.min)
        return [error for error in self._errors if error.portfolio == portfolio and error.day > last]

    def closes(self, portfolio: str, last: int | None = None) -> list[Equity]:
        return self.equity[-last if last else 0 :]

    def last_run(self, portfolio: str, kind: str, *, dry_run: bool = False) -> Run | None:
        return self._last_runs.get((kind, dry_run))

    def unfinished_runs(self, portfolio: str) -> list[Run]:
        return list(self._unfinished.values())

    def decision(self, run_id: str) -> Decision | None:
        return self.decisions.get(run_id)

    def decisions_of(self, portfolio: str, last: int) -> list[Decision]:
        return list(islice(reversed(self.decisions.values()), last))[::-1]

    def orders(self, run_id: str) -> list[OrderRecord]:
        return [self.all_orders[name] for name in self._by_run[run_id]]

    def unsettled_orders(self, account: str) -> list[OrderRecord]:
        return list(self._unsettled.values())

    def find_orders(self, client_ids: Collection[str]) -> dict[str, OrderRecord]:
        return {key: self.all_orders[key] for key in client_ids if key in self.all_orders}

    def alerts(self, portfolio: str | None = None) -> dict[str, Notice]:
        return dict(self._alerts)

    def pause(self, portfolio: str | None = None) -> Pause | None:
        for pause in reversed(self._pauses.values()):
            if portfolio in (None, pause.portfolio) or pause.portfolio == EVERY:
                return pause
        return None
