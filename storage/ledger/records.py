"""What the journal keeps. Money and shares are exact; weights and returns are floats."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from storage.ledger.decisions import Decision

ZERO = Decimal(0)
Side = Literal["buy", "sell"]
RunState = Literal["planned", "selling", "buying", "done", "partial", "paused", "halted", "superseded"]
# "intent": committed, and perhaps sent. "refused" and "unsent": the broker has no such order.
OrderState = Literal["intent", "open", "filled", "canceled", "expired", "rejected", "refused", "unsent"]
FINISHED_RUNS = ("done", "superseded")
LIVE_ORDERS = ("intent", "open")


class Period(NamedTuple):
    """Calendar days, both included."""

    start: date
    end: date


class PlannedTrade(NamedTuple):
    """One planned trade. Sales and whole-share buys go by `quantity`, other buys by `amount`."""

    symbol: str
    side: Side
    amount: Decimal
    price: Decimal
    quantity: Decimal | None = None


@dataclass(slots=True)
class Run:
    """One attempt to move the account to some targets, which are frozen when it is created."""

    id: str
    account: str
    kind: Literal["rebalance", "flatten", "split"]
    period: Period  # the stretch of the schedule that it uses up
    started_at: datetime
    targets: dict[str, float]
    state: RunState = "planned"
    dry_run: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    scope: list[str] | None = None  # the only symbols it may trade; None for all
    frozen: dict[str, str] = field(default_factory=dict)  # neither bought nor sold, with why
    # The current plan. A run that goes on after a break is planned again, toward the same targets.
    plan_number: int = 0
    session: date | None = None
    capital: Decimal | None = None
    legs: list[PlannedTrade] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)  # by symbol: why a trade was cut or skipped
    finished_at: datetime | None = None
    waiting: list[str] = field(default_factory=list)  # left out of the plan for want of a quote


@dataclass(slots=True)
class OrderRecord:
    client_id: str
    run_id: str
    account: str
    plan_number: int
    symbol: str
    side: Side
    sent_at: datetime
    price: Decimal  # the quote that it was sized on
    quantity: Decimal | None = None
    notional: Decimal | None = None
    limit_price: Decimal | None = None
    status: OrderState = "intent"
    broker_id: str | None = None
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO
    fee: Decimal = ZERO
    refusal: str | None = None  # the broker's words
    lasting: bool = False  # refused for good
    sends: int = 0


class Fill(NamedTuple):
    """What an order gained between two looks at it."""

    id: str
    client_id: str
    account: str
    at: datetime
    symbol: str
    side: Side
    quantity: Decimal
    value: Decimal
    fee: Decimal


class Equity(NamedTuple):
    """The bot's capital at one close. The growth figures start from 1, and deposits do not move them."""

    account: str
    day: date
    equity: Decimal
    cash: Decimal
    flow: Decimal  # paid in since the close before; negative if taken out
    growth: float
    total_growth: float  # with the dividends that the broker did not pay
    benchmark: float  # SPY's total return since the first trade


class Entry(NamedTuple):
    """A change to the bot's shares or cash that no equity row holds yet."""

    day: date
    symbol: str  # empty for cash alone
    shares: float = 0.0
    cash: float = 0.0
    flow: float = 0.0  # how much of its worth was paid in rather than earned
    kind: str = ""  # a payment's, or "error" for shares that a missed split left out


class Guess(NamedTuple):
    """How a change in the broker's quantity that nothing explained was shared out."""

    day: date
    ours: Decimal
    theirs: Decimal
    price: float
    bought: date


@dataclass(slots=True)
class Book:
    """The bot's side of one account."""

    account: str
    cash: Decimal  # the whole account's
    checked_at: datetime  # the last reconciliation
    reserve: Decimal = ZERO  # cash that is not the bot's: above max_capital, or owed on the user's shorts
    holdings: dict[str, Decimal] = field(default_factory=dict)
    others: dict[str, Decimal] = field(default_factory=dict)  # the user's own shares
    prices: dict[str, float] = field(default_factory=dict)  # each holding's last known price
    bought: dict[str, date] = field(default_factory=dict)  # when each holding was opened

    # Reconciliation's memory.
    watch_from: datetime | None = None  # older orders are accounted for
    foreign_fills: dict[str, Decimal] = field(default_factory=dict)  # by id, for orders not in the ledger
    payments_seen: set[str] = field(default_factory=set)
    guesses: dict[str, Guess] = field(default_factory=dict)  # the latest by symbol, while news may come
    splits: set[str] = field(default_factory=set)  # "SYMBOL day" of those dealt with
    owed: dict[str, tuple[Decimal, Decimal]] = field(default_factory=dict)  # by missed split: ours, theirs
    written_off: dict[str, Decimal] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)
    aside: dict[str, tuple[date, float]] = field(default_factory=dict)  # sold for a split: ex-date, weight

    # Valuation's memory: the last close, and what has happened since.
    last: Equity | None = None
    entry_price: float | None = None  # SPY at the first trade, until the first close
    closes: dict[str, float] = field(default_factory=dict)  # of what was held then
    entries: list[Entry] = field(default_factory=list)
    peak: float = 1.0
    peak_since_halt: float = 1.0

    # A blend's profit by part.
    owners: dict[str, dict[str, float]] = field(default_factory=dict)  # by symbol, each part's share
    profits: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class Notice:
    """A message for the user. One with a `key` is an alert, which stays active until it is resolved."""

    id: str
    at: datetime
    kind: Literal["run", "alert", "recovery", "info"]
    title: str
    text: str = ""
    key: str | None = None
    run_id: str | None = None
    resolved: bool = False


class Pause(NamedTuple):
    reason: str
    by_guard: bool = False


FLATTENED = Pause("Paused by `kellybot flatten`")  # the one pause under which a flatten trades
Record = Run | Decision | OrderRecord | Fill | Equity | Book | Notice | Pause
