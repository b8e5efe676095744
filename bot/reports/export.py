"""Trades, equity and entries as CSV: exact amounts, and no cell that a spreadsheet would run."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from bot.errors import UsageError
from broker.base import SHARE_STEP
from storage.atomic import replacing
from storage.ledger.database import Ledger
from storage.market.calendar import local_day

TRADES = ("date", "time_utc", "symbol", "side", "quantity", "price", "value", "fee", "order")
EQUITY = ("date", "equity", "cash", "flow", "growth", "growth_with_dividends", "spy_growth")
ENTRIES = ("date", "kind", "symbol", "shares", "cash", "price", "source")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def export(ledger: Ledger, portfolio: str, folder: Path) -> dict[Path, int]:
    """Returns the rows written to each file. It replaces an earlier export, and no other file."""
    trades = [
        (
            *(local_day(fill.at), fill.at, fill.symbol, fill.side, fill.quantity),
            *(
                (fill.value / fill.quantity).quantize(SHARE_STEP).normalize(),
                fill.value,
                fill.fee,
                fill.client_id,
            ),
        )
        for fill in ledger.fills(portfolio)
    ]
    equity = [
        (row.day, row.equity, row.cash, row.flow, row.growth, row.total_growth, row.benchmark)
        for row in ledger.closes(portfolio)
    ]
    found = ledger.portfolio(portfolio)
    entries = [
        (entry.day, entry.kind, entry.symbol, entry.shares, entry.cash, entry.price, entry.source)
        for entry in (ledger.entries(found.account) if found else ())
        if entry.portfolio == portfolio
    ]
    tables: dict[Path, Sequence[Sequence[Any]]] = {
        folder / "trades.csv": [TRADES, *trades],
        folder / "equity.csv": [EQUITY, *equity],
        folder / "entries.csv": [ENTRIES, *entries],
    }
    for path, rows in tables.items():
        if path.exists() and not path.read_bytes().startswith(_csv(rows[:1])):
            raise UsageError(f"{path} exists and is not an earlier export. Choose another folder.")
    for path, rows in tables.items():
        with replacing(path) as file:
            file.write(_csv(rows))
    return {path: len(rows) - 1 for path, rows in tables.items()}


def _csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%F %T}"
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value
