"""The simulator's account, and how it is saved."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_json

from broker.base import BrokerError, CorporateAction, Order, OrderRequest, Payment

VERSION = 2
T = TypeVar("T")


class Close(NamedTuple):
    day: date
    price: float


@dataclass
class SimulatedAccount:
    cash: Decimal
    positions: dict[str, Decimal]
    resting: dict[str, OrderRequest]
    settled: date  # the last close that the account has been brought up to
    final: date  # dividends up to this day are never corrected
    deposited: date  # a day in the last month that had its deposit
    closes: dict[str, Close]  # each holding's last
    anchors: dict[str, dict[date, float]]  # a few old closes of each: if they all change, it has split
    actions: list[CorporateAction]


class Store(Protocol):
    def documents(self, prefix: str) -> dict[str, str]: ...

    def put_documents(self, documents: Mapping[str, str]) -> None:
        """All or none."""


def save_account(
    store: Store | None, name: str, account: SimulatedAccount, news: Iterable[Order | Payment]
) -> None:
    """Orders and payments are documents of their own, so that a save does not grow with the history."""
    if store:
        items: dict[str, Any] = {"state": account} | {
            f"{type(item).__name__}/{item.id}": item for item in news
        }
        store.put_documents(
            {
                f"simulator/{name}/{k}": to_json(_named(v) | {"version": VERSION}).decode()
                for k, v in items.items()
            }
        )


def load_account(
    store: Store | None, name: str
) -> tuple[SimulatedAccount, list[Order], list[Payment]] | None:
    prefix = f"simulator/{name}/"
    if not store or not (documents := store.documents(prefix)):
        return None

    def all_of(kind: type[T], folder: str) -> list[T]:
        return [_read(kind, key, body) for key, body in documents.items() if key.startswith(prefix + folder)]

    return (
        all_of(SimulatedAccount, "state")[0],
        sorted(all_of(Order, "Order/"), key=lambda order: order.submitted_at),
        sorted(all_of(Payment, "Payment/"), key=lambda payment: payment.day),
    )


def _named(value: SimulatedAccount | Order | Payment) -> dict[str, Any]:
    """With each record as a mapping, since JSON would keep a tuple's fields by position."""
    if isinstance(value, SimulatedAccount):
        return vars(value) | {
            "resting": {key: request._asdict() for key, request in value.resting.items()},
            "closes": {symbol: close._asdict() for symbol, close in value.closes.items()},
            "actions": [action._asdict() for action in value.actions],
        }
    return value._asdict()


def _read(kind: type[T], key: str, body: str) -> T:
    document, (adapter, names) = json.loads(body), _reader(kind)  # type: ignore[arg-type]
    if document.pop("version", None) != VERSION or document.keys() != names:
        raise BrokerError(
            f"The ledger's document {key} is damaged. Put a backup back with `kellybot restore`."
        )
    return adapter.validate_python(document)


@cache
def _reader(kind: type) -> tuple[TypeAdapter[Any], set[str]]:
    return TypeAdapter(kind), set(get_type_hints(kind))
