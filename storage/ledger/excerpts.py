"""What a report or a notice reads of a long record, each in few queries. Lists come oldest first."""

from collections import defaultdict
from datetime import date, datetime
from typing import Any

from sqlalchemy import select
from sqlmodel import col

from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.records import Equity, Notice, OrderRecord, Run
from storage.ledger.rows import decision_from, plain_from
from storage.ledger.tables import DecisionRow, EquityRow, FillRow, NoticeRow, OrderRow, RunRow


class Excerpts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def real_runs(self, portfolio: str, last: int) -> list[Run]:
        """The `last` so many that are not dry runs."""
        query = select(col(RunRow.id)).filter_by(portfolio=portfolio, dry_run=False)
        found = self._rows(query.order_by(col(RunRow.number).desc()).limit(last))
        return [run for row in reversed(found) if (run := self._ledger.run(row["id"]))]

    def history(
        self, portfolio: str | None, last: int | None
    ) -> list[tuple[Run, Decision | None, list[OrderRecord]]]:
        """What `Ledger.runs` gives, each with its decision, less the scores, and its orders."""
        if not (runs := self._ledger.runs(portfolio, last=last)):
            return []
        first = select(col(RunRow.number)).filter_by(id=runs[0].id).scalar_subquery()
        mine = [col(RunRow.portfolio) == portfolio] if portfolio else []
        ids = select(col(RunRow.id)).where(col(RunRow.number) >= first, *mine)
        found = self._rows(select(DecisionRow).where(col(DecisionRow.run_id).in_(ids)))
        decisions, orders = {row["run_id"]: decision_from(row, []) for row in found}, defaultdict(list)
        for row in self._rows(
            select(OrderRow).where(col(OrderRow.run_id).in_(ids)).order_by(col(OrderRow.number))
        ):
            orders[row["run_id"]].append(plain_from(OrderRecord, row))
        return [(run, decisions.get(run.id), orders[run.id]) for run in runs]

    def is_flattened(self, portfolio: str) -> bool:
        """Whether a flatten has replaced the last rebalance's targets."""
        query = select(col(RunRow.kind)).where(
            col(RunRow.portfolio) == portfolio,
            ~col(RunRow.dry_run),
            (col(RunRow.kind) == "rebalance")
            | ((col(RunRow.kind) == "flatten") & (col(RunRow.state) != "superseded")),
        )
        found = self._rows(query.order_by(col(RunRow.number).desc()).limit(1))
        return bool(found) and found[0]["kind"] == "flatten"

    def fill_times(self, run_id: str) -> dict[str, datetime]:
        """When each of a run's orders last filled, by client id."""
        orders = select(col(OrderRow.client_id)).filter_by(run_id=run_id)
        query = select(col(FillRow.client_id), col(FillRow.at)).where(col(FillRow.client_id).in_(orders))
        return {row["client_id"]: row["at"] for row in self._rows(query.order_by(col(FillRow.number)))}

    def regimes(self, portfolio: str) -> dict[date, dict[str, float]]:
        """The probabilities of the regimes at each decision that had any."""
        query = (
            select(col(DecisionRow.as_of), col(DecisionRow.regime_probabilities))
            .join(RunRow, col(RunRow.id) == DecisionRow.run_id)
            .where(col(RunRow.portfolio) == portfolio, col(DecisionRow.regime).is_not(None))
        )
        found = self._rows(query.order_by(col(DecisionRow.as_of)))
        return {row["as_of"]: row["regime_probabilities"] for row in found}

    def close_by(self, portfolio: str, day: date) -> Equity | None:
        """The last close on or before `day`."""
        query = select(EquityRow).where(col(EquityRow.portfolio) == portfolio, col(EquityRow.day) <= day)
        found = self._rows(query.order_by(col(EquityRow.day).desc()).limit(1))
        return plain_from(Equity, found[0]) if found else None

    def notices(self, last: int, portfolio: str | None = None) -> list[Notice]:
        """The `last` so many of a portfolio and the whole home, or of all."""
        owner = col(NoticeRow.portfolio)
        query = select(NoticeRow).where(*([(owner == portfolio) | owner.is_(None)] if portfolio else []))
        found = self._rows(query.order_by(col(NoticeRow.at).desc(), col(NoticeRow.number).desc()).limit(last))
        return [plain_from(Notice, row) for row in reversed(found)]

    def notices_of(self, run_id: str) -> list[Notice]:
        return self._ledger.notices(NoticeRow.run_id == run_id, NoticeRow.kind == "run")

    def _rows(self, query: Any) -> Any:
        with self._ledger.transaction() as connection:
            return connection.execute(query).mappings().all()
