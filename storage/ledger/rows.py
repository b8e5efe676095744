"""Records as table rows, and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from typing import Any, get_type_hints

from msgspec import Struct, convert, structs
from sqlalchemy import Table

from storage.errors import LedgerError
from storage.ledger import tables
from storage.ledger.decisions import Decision, PartDecision
from storage.ledger.records import (
    AccountState,
    Equity,
    Fill,
    Notice,
    OrderRecord,
    Pause,
    Period,
    PlannedTrade,
    Portfolio,
    Record,
    Run,
)

Row = Mapping[Any, Any]
PLAIN: dict[type, Table] = {
    OrderRecord: tables.orders,
    Fill: tables.fills,
    Equity: tables.equity,
    Notice: tables.notices,
    Portfolio: tables.portfolios,
    Pause: tables.pauses,
}
# A part's mappings by symbol, and the column of the scores table that holds each.
SCORES = {"probabilities": "probability", "weights": "weight", "stakes": "stake", "reasons": "reasons"}


def rows_of(record: Record) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
    """The rows that hold a record, by table, parents first."""
    if isinstance(record, AccountState):
        yield tables.accounts, [_columns(record) | {"used_at": datetime.now(UTC)}]
    elif isinstance(record, Run):
        row = _columns(record)
        targets, (row["period_start"], row["period_end"]) = row.pop("targets"), row.pop("period")
        yield tables.runs, [row]
        yield tables.targets, [{"run_id": record.id, "symbol": s, "weight": w} for s, w in targets.items()]
    elif isinstance(record, Decision):
        parts = [_columns(part) for part in record.parts]
        scores = [row for part in parts for row in _take_scores(record.run_id, part)]
        yield tables.decisions, [_columns(record) | {"parts": parts}]
        yield tables.scores, scores
    else:
        yield PLAIN[type(record)], [_columns(record)]


def _columns(record: Any) -> dict[str, Any]:
    if isinstance(record, Struct):
        return structs.asdict(record)
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _take_scores(run_id: str, part: dict[str, Any]) -> list[dict[str, Any]]:
    """Empty the part's mappings into rows. None stays None, so that its kind survives."""
    by_column = {column: part[name] or {} for name, column in SCORES.items()}
    part.update({name: {} for name in SCORES if part[name] is not None})
    return [
        {"run_id": run_id, "part": part["name"], "symbol": symbol}
        | {column: values.get(symbol) for column, values in by_column.items()}
        for symbol in sorted(set().union(*by_column.values()))
    ]


def plain_from[T](kind: type[T], row: Row) -> T:
    return kind(**{name: value for name, value in row.items() if name != "number"})


def run_from(row: Row, targets: dict[str, float]) -> Run:
    trades = [parsed(PlannedTrade, trade) for trade in row["trades"]]
    rest = dict(row)
    period = Period(rest.pop("period_start"), rest.pop("period_end"))
    return plain_from(Run, {**rest, "period": period, "targets": targets, "trades": trades})


def decision_from(row: Row, scores: Sequence[Row]) -> Decision:
    parts = {part["name"]: part for part in row["parts"]}
    for score in scores:
        for name, column in SCORES.items():
            if score[column] is not None:
                parts[score["part"]][name][score["symbol"]] = score[column]
    return plain_from(
        Decision, {**row, "parts": [PartDecision(**_whole(PartDecision, part)) for part in parts.values()]}
    )


def parsed[T](kind: type[T], row: Row) -> T:
    """A record whose JSON holds dates, exact amounts or other records."""
    values = {name: value for name, value in row.items() if name not in ("number", "used_at")}
    return convert(_whole(kind, values), kind, str_keys=True)


def _whole(kind: type, values: Row) -> Row:
    """A missing or renamed field must not load as its default."""
    if odd := _field_names(kind) ^ values.keys():
        raise LedgerError(
            f"A stored {kind.__name__} has the wrong fields ({', '.join(sorted(odd))}). "
            "Put a backup in the ledger's place with `kellybot restore`."
        )
    return values


@cache
def _field_names(kind: type) -> set[str]:
    return set(get_type_hints(kind))
