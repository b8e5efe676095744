"""What each tick asks of the ledger. Building a query takes longer than running it, so each is built once."""

from typing import Any

from sqlalchemy import Table, bindparam, select

from storage.ledger import records, tables


def in_order(table: Table, *conditions: Any, by: str = "") -> Any:
    """A table's rows in the order of their commits. The column `by` must equal the parameter of its name."""
    query = select(table).where(*conditions).filter_by(**({by: bindparam(by)} if by else {}))
    return query.order_by(table.c.number) if "number" in table.c else query


def latest(query: Any, column: Any) -> Any:
    """The `last` rows by `column`, newest first."""
    return query.order_by(None).order_by(column.desc()).limit(bindparam("last"))


ALL = 2**31 - 1  # as a limit
ACCOUNT = in_order(tables.accounts, by="id")
PORTFOLIOS, ACCOUNTS_PORTFOLIOS = in_order(tables.portfolios), in_order(tables.portfolios, by="account")
BALANCES = in_order(tables.balances, by="account")
SOME_BALANCES = in_order(tables.balances, tables.balances.c.symbol.in_(bindparam("symbols")))
ENTRIES = in_order(tables.entries, tables.entries.c.day >= bindparam("since"), by="account")
SOME_ENTRIES = ENTRIES.where(tables.entries.c.kind.in_(bindparam("kinds")))
_OWN = tables.entries.c.portfolio == bindparam("portfolio")
ERRORS = in_order(tables.entries, _OWN, tables.entries.c.kind == "error", by="account")
LAST_TRADE = latest(
    in_order(
        tables.entries,
        _OWN,
        tables.entries.c.kind == "trade",
        tables.entries.c.day < bindparam("before"),
        by="account",
    ),
    tables.entries.c.day,
)
LAST_RUNS = latest(
    in_order(tables.runs, by="portfolio").filter_by(kind=bindparam("kind"), dry_run=bindparam("dry_run")),
    tables.runs.c.number,
)
UNFINISHED_RUNS = in_order(
    tables.runs, ~tables.runs.c.dry_run, tables.runs.c.state.not_in(records.FINISHED_RUNS), by="portfolio"
)
TARGETS = in_order(tables.targets, tables.targets.c.run_id.in_(bindparam("keys")))
DECISIONS = in_order(tables.decisions, tables.decisions.c.run_id.in_(bindparam("keys")))
SCORES, ORDERS = in_order(tables.scores, by="run_id"), in_order(tables.orders, by="run_id")
NAMED_ORDERS = in_order(tables.orders, tables.orders.c.client_id.in_(bindparam("keys")))
UNSETTLED_ORDERS = in_order(tables.orders, tables.orders.c.status.in_(records.UNSETTLED_ORDERS), by="account")
CLOSES = latest(in_order(tables.equity, by="portfolio"), tables.equity.c.day)
ALERTS = in_order(tables.notices, tables.notices.c.key.is_not(None), ~tables.notices.c.resolved)
PAUSES = in_order(tables.pauses)
