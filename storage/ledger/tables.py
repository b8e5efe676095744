"""The ledger's tables. A change here needs a migration in migrations/versions."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, Dialect, Index, Text, TypeDecorator, UniqueConstraint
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
    account: str
    portfolio: str = Field(index=True)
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
    surplus: Decimal = exact()
    trades: list[Any] = document()
    skipped: str | None
    strategy: str
    code_hash: str
    version: int
    notes: dict[str, str] = document()
    finished_at: datetime | None
    waiting: list[str] = document()
    postponed: list[str] = document()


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
    portfolio: str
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
    permanent: bool
    sends: int


class FillRow(SQLModel, table=True):
    __tablename__ = "fills"
    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    client_id: str = Field(foreign_key="orders.client_id")
    portfolio: str
    at: datetime
    symbol: str
    side: str
    quantity: Decimal = exact()
    value: Decimal = exact()
    fee: Decimal = exact()


class AccountRow(SQLModel, table=True):
    __tablename__ = "accounts"

    id: str = Field(primary_key=True)
    used_at: datetime  # by the host's clock, since a replay's is in the past
    opened: date
    checked_at: datetime
    watch_from: datetime
    actions: list[Any] = document()


class PortfolioRow(SQLModel, table=True):
    __tablename__ = "portfolios"

    number: int | None = Field(default=None, primary_key=True)
    id: str = Field(unique=True)
    name: str
    account: str
    started: date | None
    benchmark_quotes: dict[str, Any] = document()
    prices: dict[str, float] = document()
    closes: dict[str, float] = document()
    weights: dict[str, float] = document()
    buy_back: dict[str, Any] = document()
    attributions: list[Any] = document()
    halted_on: date | None
    guard_from: date | None
    versions: list[Any] = document()
    retired: date | None
    strategy: str
    cadence: str
    benchmark: str
    next_rebalance: datetime | None
    owed: dict[str, Any] = document()
    restate: bool


class EntryRow(SQLModel, table=True):
    """Rows are only ever added."""

    __tablename__ = "entries"
    __table_args__ = (
        UniqueConstraint("account", "source", "portfolio", "symbol", "kind", "revision"),
        Index("ix_entries_account_day", "account", "day"),
        Index("ix_entries_account_kind_day", "account", "kind", "day"),
    )

    number: int | None = Field(default=None, primary_key=True)
    account: str
    portfolio: str
    day: date
    kind: str
    symbol: str
    shares: Decimal = exact()
    cash: Decimal = exact()
    source: str
    price: Decimal | None = exact()
    revision: int


class BalanceRow(SQLModel, table=True):
    """The sum of an owner's entries in one symbol, kept by the transaction that adds to them."""

    __tablename__ = "balances"

    account: str = Field(primary_key=True)
    portfolio: str = Field(primary_key=True)
    symbol: str = Field(primary_key=True)  # empty for cash
    amount: Decimal = exact()


class PauseRow(SQLModel, table=True):
    __tablename__ = "pauses"

    number: int | None = Field(default=None, primary_key=True)
    portfolio: str = Field(unique=True)
    reason: str
    by_guard: bool


class EquityRow(SQLModel, table=True):
    __tablename__ = "equity"
    portfolio: str = Field(primary_key=True)
    day: date = Field(primary_key=True)
    equity: Decimal = exact()
    cash: Decimal = exact()
    flow: Decimal = exact()
    growth: float
    total_growth: float
    benchmark: float | None
    peak: float
    parts: dict[str, float] = document()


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
    portfolio: str | None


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
    """State that is read and written whole: the simulator's account, orders and payments."""

    __tablename__ = "documents"
    key: str = Field(primary_key=True)
    body: str


# Queries name the tables, not the models, which spares each the work of an ORM that no read uses.
runs = SQLModel.metadata.tables["runs"]
targets = SQLModel.metadata.tables["targets"]
decisions = SQLModel.metadata.tables["decisions"]
scores = SQLModel.metadata.tables["scores"]
orders = SQLModel.metadata.tables["orders"]
fills = SQLModel.metadata.tables["fills"]
accounts = SQLModel.metadata.tables["accounts"]
portfolios = SQLModel.metadata.tables["portfolios"]
entries = SQLModel.metadata.tables["entries"]
balances = SQLModel.metadata.tables["balances"]
pauses = SQLModel.metadata.tables["pauses"]
equity = SQLModel.metadata.tables["equity"]
notices = SQLModel.metadata.tables["notices"]
channels = SQLModel.metadata.tables["channels"]
deliveries = SQLModel.metadata.tables["deliveries"]
documents = SQLModel.metadata.tables["documents"]
