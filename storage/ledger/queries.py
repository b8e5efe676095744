"""What each tick asks of the ledger. Building a query takes longer than running it, so each is built once."""

from typing import Any

from sqlalchemy import bindparam, select
from sqlmodel import col

from storage.ledger import records
from storage.ledger.tables import (
    AccountRow,
    BalanceRow,
    DecisionRow,
    EntryRow,
    EquityRow,
    NoticeRow,
    OrderRow,
    PauseRow,
    PortfolioRow,
    RunRow,
    ScoreRow,
    TargetRow,
)


def in_order(table: Any, *conditions: Any, by: str = "") -> Any:
    """A table's rows in the order of their commits. The column `by` must equal the parameter of its name."""
    query = select(table).where(*conditions).filter_by(**({by: bindparam(by)} if by else {}))
    return query.order_by(table.number) if hasattr(table, "number") else query


def latest(query: Any, column: Any) -> Any:
    """The `last` rows by `column`, newest first."""
    return query.order_by(None).order_by(col(column).desc()).limit(bindparam("last"))


ALL = 2**31 - 1  # as a limit
ACCOUNT = in_order(AccountRow, by="id")
PORTFOLIOS, ACCOUNTS_PORTFOLIOS = in_order(PortfolioRow), in_order(PortfolioRow, by="account")
BALANCES = in_order(BalanceRow, by="account")
SOME_BALANCES = in_order(BalanceRow, col(BalanceRow.symbol).in_(bindparam("symbols")))
ENTRIES = in_order(EntryRow, col(EntryRow.day) >= bindparam("since"), by="account")
SOME_ENTRIES = ENTRIES.where(col(EntryRow.kind).in_(bindparam("kinds")))
LAST_RUNS = latest(
    in_order(RunRow, by="portfolio").filter_by(kind=bindparam("kind"), dry_run=bindparam("dry_run")),
    RunRow.number,
)
UNFINISHED_RUNS = in_order(
    RunRow, ~col(RunRow.dry_run), col(RunRow.state).not_in(records.FINISHED_RUNS), by="portfolio"
)
TARGETS = in_order(TargetRow, col(TargetRow.run_id).in_(bindparam("keys")))
DECISIONS = in_order(DecisionRow, col(DecisionRow.run_id).in_(bindparam("keys")))
SCORES, ORDERS = in_order(ScoreRow, by="run_id"), in_order(OrderRow, by="run_id")
NAMED_ORDERS = in_order(OrderRow, col(OrderRow.client_id).in_(bindparam("keys")))
UNSETTLED_ORDERS = in_order(OrderRow, col(OrderRow.status).in_(records.UNSETTLED_ORDERS), by="account")
CLOSES = latest(in_order(EquityRow, by="portfolio"), EquityRow.day)
ALERTS = in_order(NoticeRow, col(NoticeRow.key).is_not(None), ~col(NoticeRow.resolved))
PAUSES = in_order(PauseRow)
