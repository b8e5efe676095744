"""What a report or a notice reads of a long record, each in few queries. Lists come oldest first."""

from collections import defaultdict
from datetime import date, datetime
from typing import Any

from sqlalchemy import select

from storage.ledger import tables
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.records import Equity, Notice, OrderRecord, Run
from storage.ledger.rows import decision_from, plain_from


class Excerpts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def real_runs(self, portfolio: str, last: int) -> list[Run]:
        """The `last` so many that are not dry runs."""
        query = select(tables.runs.c.id).filter_by(portfolio=portfolio, dry_run=False)
        found = self._rows(query.order_by(tables.runs.c.number.desc()).limit(last))
        return [run for row in reversed(found) if (run := self._ledger.run(row["id"]))]

    def history(
        self, portfolio: str | None, last: int | None
    ) -> list[tuple[Run, Decision | None, list[OrderRecord]]]:
        """What `Ledger.runs` gives, each with its decision, less the scores, and its orders."""
        if not (runs := self._ledger.runs(portfolio, last=last)):
            return []
        first = select(tables.runs.c.number).filter_by(id=runs[0].id).scalar_subquery()
        mine = [tables.runs.c.portfolio == portfolio] if portfolio else []
        ids = select(tables.runs.c.id).where(tables.runs.c.number >= first, *mine)
        found = self._rows(select(tables.decisions).where(tables.decisions.c.run_id.in_(ids)))
        decisions, orders = {row["run_id"]: decision_from(row, []) for row in found}, defaultdict(list)
        for row in self._rows(
            select(tables.orders).where(tables.orders.c.run_id.in_(ids)).order_by(tables.orders.c.number)
        ):
            orders[row["run_id"]].append(plain_from(OrderRecord, row))
        return [(run, decisions.get(run.id), orders[run.id]) for run in runs]

    def is_flattened(self, portfolio: str) -> bool:
        """Whether a flatten has replaced the last rebalance's targets."""
        query = select(tables.runs.c.kind).where(
            tables.runs.c.portfolio == portfolio,
            ~tables.runs.c.dry_run,
            (tables.runs.c.kind == "rebalance")
            | ((tables.runs.c.kind == "flatten") & (tables.runs.c.state != "superseded")),
        )
        found = self._rows(query.order_by(tables.runs.c.number.desc()).limit(1))
        return bool(found) and found[0]["kind"] == "flatten"

    def fill_times(self, run_id: str) -> dict[str, datetime]:
        """When each of a run's orders last filled, by client id."""
        orders = select(tables.orders.c.client_id).filter_by(run_id=run_id)
        query = select(tables.fills.c.client_id, tables.fills.c.at).where(
            tables.fills.c.client_id.in_(orders)
        )
        return {row["client_id"]: row["at"] for row in self._rows(query.order_by(tables.fills.c.number))}

    def regimes(self, portfolio: str) -> dict[date, dict[str, float]]:
        """The probabilities of the regimes at each decision that had any."""
        query = (
            select(tables.decisions.c.as_of, tables.decisions.c.regime_probabilities)
            .join(tables.runs, tables.runs.c.id == tables.decisions.c.run_id)
            .where(tables.runs.c.portfolio == portfolio, tables.decisions.c.regime.is_not(None))
        )
        found = self._rows(query.order_by(tables.decisions.c.as_of))
        return {row["as_of"]: row["regime_probabilities"] for row in found}

    def close_by(self, portfolio: str, day: date) -> Equity | None:
        """The last close on or before `day`."""
        query = select(tables.equity).where(
            tables.equity.c.portfolio == portfolio, tables.equity.c.day <= day
        )
        found = self._rows(query.order_by(tables.equity.c.day.desc()).limit(1))
        return plain_from(Equity, found[0]) if found else None

    def notices(self, last: int, portfolio: str | None = None) -> list[Notice]:
        """The `last` so many of a portfolio and the whole home, or of all."""
        owner = tables.notices.c.portfolio
        query = select(tables.notices).where(*([(owner == portfolio) | owner.is_(None)] if portfolio else []))
        found = self._rows(
            query.order_by(tables.notices.c.at.desc(), tables.notices.c.number.desc()).limit(last)
        )
        return [plain_from(Notice, row) for row in reversed(found)]

    def notices_of(self, run_id: str) -> list[Notice]:
        return self._ledger.notices(tables.notices.c.run_id == run_id, tables.notices.c.kind == "run")

    def _rows(self, query: Any) -> Any:
        with self._ledger.transaction() as connection:
            return connection.execute(query).mappings().all()
