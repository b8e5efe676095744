"""The ledger's tables. A change here needs a migration in migrations/versions."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, Dialect, Text, TypeDecorator
from sqlmodel import Field, SQLModel


class Exact(TypeDecorator[Decimal]):
    """A Decimal as text, because SQLite would store it as a float."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> str | None:
        return None if value is None else f"{value:f}"

    def process_result_value(self, value: str | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value)


def exact() -> Any:
    return Field(sa_type=Exact)


def document() -> Any:
    return Field(sa_type=JSON)


def run_key() -> Any:
    return Field(foreign_key="runs.id", primary_key=True)


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"
    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    account: str = Field(index=True)
    kind: str
    period_start: date
    period_end: date
    started_at: datetime
    state: str
    dry_run: bool
    settings: dict[str, Any] = document()
    scope: list[str] | None = document()
    frozen: dict[str, str] = document()
    plan_number: int
    session: date | None
    capital: Decimal | None = exact()
    legs: list[Any] = document()
    notes: dict[str, str] = document()
    finished_at: datetime | None
    waiting: list[str] = document()


class TargetRow(SQLModel, table=True):
    __tablename__ = "targets"
    run_id: str = run_key()
    symbol: str = Field(primary_key=True)
    weight: float


class DecisionRow(SQLModel, table=True):
    __tablename__ = "decisions"
    run_id: str = run_key()
    as_of: date
    regime: str | None
    regime_probabilities: dict[str, float] = document()
    parts: list[Any] = document()  # less what the scores hold
    targets: dict[str, float] = document()  # in the data's spelling
    excluded: dict[str, str] = document()
    warnings: dict[str, str] = document()
    members: int
    priced: int
    data_hash: str
    hold: bool
    tranche: int
    stages: dict[str, dict[str, float]] = document()


class ScoreRow(SQLModel, table=True):
    __tablename__ = "scores"
    run_id: str = run_key()
    part: str = Field(primary_key=True)
    symbol: str = Field(primary_key=True)
    probability: float | None
    weight: float | None
    stake: dict[str, float] | None = document()
    reasons: dict[str, Any] | None = document()


class OrderRow(SQLModel, table=True):
    __tablename__ = "orders"
    number: int | None = Field(default=None, primary_key=True)
    client_id: str = Field(unique=True)
    run_id: str = Field(foreign_key="runs.id", index=True)
    account: str
    plan_number: int
    symbol: str
    side: str
    sent_at: datetime
    price: Decimal = exact()
    quantity: Decimal | None = exact()
    notional: Decimal | None = exact()
    limit_price: Decimal | None = exact()
    status: str = Field(index=True)
    broker_id: str | None
    filled_quantity: Decimal = exact()
    filled_value: Decimal = exact()
    fee: Decimal = exact()
    refusal: str | None
    lasting: bool
    sends: int


class FillRow(SQLModel, table=True):
    __tablename__ = "fills"
    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    client_id: str = Field(foreign_key="orders.client_id")
    account: str
    at: datetime
    symbol: str
    side: str
    quantity: Decimal = exact()
    value: Decimal = exact()
    fee: Decimal = exact()


class EquityRow(SQLModel, table=True):
    __tablename__ = "equity"
    account: str = Field(primary_key=True)
    day: date = Field(primary_key=True)
    equity: Decimal = exact()
    cash: Decimal = exact()
    flow: Decimal = exact()
    growth: float
    total_growth: float
    benchmark: float


class NoticeRow(SQLModel, table=True):
    __tablename__ = "notices"
    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    at: datetime
    kind: str
    title: str
    text: str
    key: str | None
    run_id: str | None
    resolved: bool


class ChannelRow(SQLModel, table=True):
    """Somewhere that notices go, under a name that holds nothing of its URL but the scheme."""

    __tablename__ = "channels"
    name: str = Field(primary_key=True)
    after: int  # the number of the last notice from before the channel was configured
    failures: int
    retry_at: datetime | None
    error: str | None


class DeliveryRow(SQLModel, table=True):
    """A notice that a channel is done with."""

    __tablename__ = "deliveries"
    channel: str = Field(foreign_key="channels.name", primary_key=True)
    notice_id: str = Field(foreign_key="notices.id", primary_key=True)
    sent: bool  # False if it was passed over


class DocumentRow(SQLModel, table=True):
    """State that is read and written whole: each account's book, the pause, and the simulator."""

    __tablename__ = "documents"
    key: str = Field(primary_key=True)
    body: str
