"""The simulator's account, and how it is saved."""

from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any, Protocol

from msgspec import Struct, convert, json, structs

from broker.base import BrokerError, CorporateAction, Order, OrderRequest, Payment

VERSION = 3


class Close(Struct, frozen=True):
    day: date
    price: float


class Oversale(Struct, frozen=True):
    """Shares that were sold, though a reverse split that showed late had taken them. They were made up."""

    symbol: str
    day: date  # on which that was found
    shares: Decimal


class SimulatedAccount(Struct):
    cash: Decimal
    positions: dict[str, Decimal]
    resting: dict[str, OrderRequest]
    settled: date  # the last close that the account has been brought up to
    final: date  # dividends up to this day are never corrected
    deposited: date  # a day in the last month that had its deposit
    closes: dict[str, Close]  # each holding's last
    anchors: dict[str, dict[date, float]]  # a few old closes of each: if they all change, it has split
    actions: list[CorporateAction]
    oversold: list[Oversale]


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
                f"simulator/{name}/{k}": json.encode(structs.asdict(v) | {"version": VERSION}).decode()
                for k, v in items.items()
            }
        )


def load_account(
    store: Store | None, name: str
) -> tuple[SimulatedAccount, list[Order], list[Payment]] | None:
    prefix = f"simulator/{name}/"
    if not store or not (documents := store.documents(prefix)):
        return None

    def all_of[T: Struct](kind: type[T], folder: str) -> list[T]:
        return [_read(kind, key, body) for key, body in documents.items() if key.startswith(prefix + folder)]

    return (
        all_of(SimulatedAccount, "state")[0],
        sorted(all_of(Order, "Order/"), key=lambda order: order.submitted_at),
        sorted(all_of(Payment, "Payment/"), key=lambda payment: payment.day),
    )


def _read[T: Struct](kind: type[T], key: str, body: str) -> T:
    document = json.decode(body)
    if document.pop("version", None) != VERSION or document.keys() != set(kind.__struct_fields__):
        raise BrokerError(
            f"The ledger's document {key} is damaged. Put a backup back with `kellybot restore`."
        )
    return convert(document, kind, str_keys=True)
