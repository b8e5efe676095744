"""Records as table rows, and back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlmodel import SQLModel

from storage.ledger import tables
from storage.ledger.decisions import Decision, PartDecision
from storage.ledger.records import (
    Book,
    Equity,
    Fill,
    Notice,
    OrderRecord,
    Pause,
    Period,
    PlannedTrade,
    Record,
    Run,
)

Row = Mapping[Any, Any]
T = TypeVar("T")
PLAIN: dict[type, type[SQLModel]] = {
    OrderRecord: tables.OrderRow,
    Fill: tables.FillRow,
    Equity: tables.EquityRow,
    Notice: tables.NoticeRow,
}
# A part's mappings by symbol, and the column of the scores table that holds each.
SCORES = {"probabilities": "probability", "weights": "weight", "stakes": "stake", "reasons": "reasons"}


def dump_json(value: Any) -> str:
    """NumPy's numbers and arrays are welcome in a strategy's reasons; NaN becomes null."""
    return to_json(
        value, inf_nan_mode="null", fallback=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    ).decode()


def load_json(kind: type[T], body: str) -> T:
    return _adapter(kind).validate_json(body)  # type: ignore[arg-type]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def rows_of(record: Record) -> Iterator[tuple[type[SQLModel], list[dict[str, Any]]]]:
    """The rows that hold a record, by table, parents first."""
    if isinstance(record, Book):
        documents = {f"book/{record.account}": dump_json(record), "account": record.account}
        yield tables.DocumentRow, [{"key": key, "body": body} for key, body in documents.items()]
    elif isinstance(record, Pause):
        yield tables.DocumentRow, [{"key": "pause", "body": dump_json(record)}]
    elif isinstance(record, Run):
        row = _columns(record)
        targets, (row["period_start"], row["period_end"]) = row.pop("targets"), row.pop("period")
        yield tables.RunRow, [row]
        yield tables.TargetRow, [{"run_id": record.id, "symbol": s, "weight": w} for s, w in targets.items()]
    elif isinstance(record, Decision):
        parts = [_columns(part) for part in record.parts]
        scores = [row for part in parts for row in _take_scores(record.run_id, part)]
        yield tables.DecisionRow, [_columns(record) | {"parts": parts}]
        yield tables.ScoreRow, scores
    else:
        yield PLAIN[type(record)], [_columns(record)]


def _columns(record: Any) -> dict[str, Any]:
    names = record._fields if isinstance(record, tuple) else [field.name for field in fields(record)]  # type: ignore[attr-defined]
    return {name: getattr(record, name) for name in names}


def _take_scores(run_id: str, part: dict[str, Any]) -> list[dict[str, Any]]:
    """Empty the part's mappings into rows. None stays None, so that its kind survives."""
    by_column = {column: part[name] or {} for name, column in SCORES.items()}
    part.update({name: {} for name in SCORES if part[name] is not None})
    return [
        {"run_id": run_id, "part": part["name"], "symbol": symbol}
        | {column: values.get(symbol) for column, values in by_column.items()}
        for symbol in sorted(set().union(*by_column.values()))
    ]


def plain_from(kind: type[T], row: Row) -> T:
    return kind(**{name: value for name, value in row.items() if name != "number"})


def run_from(row: Row, targets: dict[str, float]) -> Run:
    legs = [
        PlannedTrade(symbol, side, *(n and Decimal(n) for n in numbers))
        for symbol, side, *numbers in row["legs"]
    ]
    rest = dict(row)
    period = Period(rest.pop("period_start"), rest.pop("period_end"))
    return plain_from(Run, {**rest, "period": period, "targets": targets, "legs": legs})


def decision_from(row: Row, scores: Sequence[Row]) -> Decision:
    parts = {part["name"]: part for part in row["parts"]}
    for score in scores:
        for name, column in SCORES.items():
            if score[column] is not None:
                parts[score["part"]][name][score["symbol"]] = score[column]
    return plain_from(Decision, {**row, "parts": [PartDecision(**part) for part in parts.values()]})
