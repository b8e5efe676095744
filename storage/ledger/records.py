"""What the journal keeps. Money and shares are exact; weights and returns are floats."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from storage.ledger.decisions import Decision

ZERO = Decimal(0)
Side = Literal["buy", "sell"]
RunState = Literal["planned", "selling", "buying", "done", "partial", "paused", "halted", "superseded"]
# "intent": committed, and perhaps sent. "refused" and "unsent": the broker has no such order.
# "queued": it will fill at its session's closing price, once that is published, as a mutual fund's does.
# "abandoned": still open at the broker, or forgotten by it, after its session ended.
OrderState = Literal[
    "intent", "open", "queued", "filled", "canceled", "expired", "rejected", "refused", "unsent", "abandoned"
]
FINISHED_RUNS = ("done", "superseded")
LIVE_ORDERS = ("intent", "open")  # these may fill at any moment, so the bot waits for them
UNFILLED_ORDERS = (*LIVE_ORDERS, "queued")
UNSETTLED_ORDERS = (*UNFILLED_ORDERS, "abandoned")
RunKind = Literal["rebalance", "flatten", "split"]  # a "split" run steps around any corporate action
MAIN = "main"  # the portfolio of a home that declares none
USER = ""  # in place of a portfolio's id: the remainder of an account, which is the user's
EVERY = "*"  # in place of a portfolio's id, in a pause


class Period(NamedTuple):
    """Calendar days, both included."""

    start: date
    end: date


class PlannedTrade(Struct, frozen=True):
    """One planned trade. Sales and whole-share buys go by `quantity`, other buys by `amount`."""

    symbol: str
    side: Side
    amount: Decimal
    price: Decimal
    quantity: Decimal | None = None


class Run(Struct, frozen=True):
    """One attempt to move a portfolio to some targets, which are frozen when it is created."""

    id: str
    account: str
    portfolio: str
    kind: RunKind
    period: Period  # the stretch of the schedule that it uses up
    started_at: datetime
    targets: dict[str, float]
    state: RunState = "planned"
    dry_run: bool = False
    strategy: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # all that are not secret
    code_hash: str = ""  # of the user's files that define the strategy
    version: int = 1  # of its portfolio
    scope: list[str] | None = None  # the only symbols it may trade; None for all
    frozen: dict[str, str] = field(default_factory=dict)  # neither bought nor sold, with why
    # The current plan. A run that goes on after a break is planned again, toward the same targets.
    plan_number: int = 0
    session: date | None = None
    capital: Decimal | None = None
    surplus: Decimal = ZERO  # equity above max_capital, which goes to the user once the sales have freed it
    trades: list[PlannedTrade] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)  # by symbol: why a trade was cut or skipped
    waiting: list[str] = field(default_factory=list)  # left out of the plan for want of a quote
    skipped: str | None = None  # why it traded nothing, or bought less than it meant to
    finished_at: datetime | None = None
    postponed: list[str] = field(default_factory=list)  # left for the next session's plan


class OrderRecord(Struct):
    client_id: str
    run_id: str
    account: str
    portfolio: str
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
    permanent: bool = False  # refused for good
    sends: int = 0


class Fill(Struct, frozen=True):
    """What an order gained between two looks at it."""

    id: str
    client_id: str
    portfolio: str
    at: datetime
    symbol: str
    side: Side
    quantity: Decimal
    value: Decimal
    fee: Decimal


class Notice(Struct):
    """A message for the user. One with a `key` is an alert, which stays active until it is resolved."""

    id: str
    at: datetime
    kind: Literal["run", "alert", "recovery", "info"]
    title: str
    text: str = ""
    key: str | None = None
    run_id: str | None = None
    resolved: bool = False
    portfolio: str | None = None  # None if it concerns the whole home


class Entry(Struct, frozen=True):
    """One movement of cash or shares. It is never changed: a mistake is undone by a further entry."""

    account: str
    portfolio: str  # or USER
    day: date
    kind: str
    symbol: str  # empty for cash alone
    shares: Decimal
    cash: Decimal
    source: str  # the fill, payment or action behind it
    price: Decimal | None = None  # what a share was worth, where it moved without cash
    revision: int = 0  # how many entries of this source, portfolio, symbol and kind came before

    @property
    def key(self) -> tuple[str, str, str, str, str, int]:
        """A journal keeps one entry for each key, so hearing of a fact twice changes nothing."""
        return self.account, self.source, self.portfolio, self.symbol, self.kind, self.revision


class Balance(Struct):
    """The sum of one owner's entries."""

    cash: Decimal = ZERO
    shares: dict[str, Decimal] = field(default_factory=dict)

    def add(self, entry: Entry) -> None:
        self.cash += entry.cash
        if entry.shares:
            self.shares[entry.symbol] = held = self.shares.get(entry.symbol, ZERO) + entry.shares
            if not held:
                del self.shares[entry.symbol]

    def copy(self) -> Balance:
        return Balance(self.cash, dict(self.shares))


class Equity(Struct, frozen=True):
    """A portfolio at one close. The growth figures start from 1, and deposits do not move them."""

    portfolio: str
    day: date
    equity: Decimal
    cash: Decimal
    flow: Decimal  # paid in since the close before; negative if taken out
    growth: float
    total_growth: float  # with the dividends that the broker did not pay
    benchmark: float | None  # its total return since the first trade; None if the data lacks it
    peak: float  # of total_growth, so far
    parts: dict[str, float]  # a blend's profit so far, by part


class AccountState(Struct, frozen=True):
    """What reconciliation remembers of a broker's account."""

    id: str
    opened: date  # its entries start here, and earlier closes stand
    checked_at: datetime
    watch_from: datetime  # older orders are accounted for
    actions: list[dict[str, Any]]  # the corporate actions that are booked; recent ones are judged again


class BuyBack(Struct, frozen=True):
    """A holding that was sold ahead of a corporate action."""

    day: date
    weight: float


class BenchmarkQuote(Struct, frozen=True):
    price: float  # at the first trade
    close: float | None  # the one before, as the data had it then


class Attribution(Struct, frozen=True):
    """From `day` on, each symbol's profit goes to a blend's parts in these shares."""

    day: date
    shares: dict[str, dict[str, float]]


class Version(Struct, frozen=True):
    """A stretch of a portfolio's life under one strategy, one set of settings and one code."""

    number: int
    since: date
    strategy: str
    changes: list[str]  # from the version before, such as "top_n: 15 to 20"


class Portfolio(Struct, frozen=True):
    """One strategy's money in an account. Its cash and holdings are the sums of its entries."""

    id: str
    name: str
    account: str
    started: date | None = None  # the session of its first rebalance
    benchmark_quotes: dict[str, BenchmarkQuote] = field(default_factory=dict)
    prices: dict[str, float] = field(default_factory=dict)  # each holding's last known
    closes: dict[str, float] = field(default_factory=dict)  # and at the last close that was valued
    weights: dict[str, float] = field(default_factory=dict)  # at that close
    buy_back: dict[str, BuyBack] = field(default_factory=dict)
    attributions: list[Attribution] = field(default_factory=list)
    halted_on: date | None = None  # the close that set off the drawdown halt in force
    guard_from: date | None = None  # that of the last one that the user ended
    versions: list[Version] = field(default_factory=list)
    retired: date | None = None  # when it was taken out of the portfolios file
    # What it will do next, for reports, which load no strategy.
    strategy: str = ""
    cadence: str = ""
    benchmark: str = ""
    next_rebalance: datetime | None = None
    # What the broker has failed to deliver since its last trade: shares by symbol, and cash under "".
    owed: dict[str, Decimal] = field(default_factory=dict)
    restate: bool = False  # an earlier release valued its closes, by rules that may have got them wrong


class Pause(Struct, frozen=True):
    portfolio: str  # or EVERY; where two apply, the later holds
    reason: str
    by_guard: bool = False


class Resume(Struct, frozen=True):
    """Ends a portfolio's own pause or, with EVERY, all pauses."""

    portfolio: str


FLATTENED = "Paused by `kellybot flatten`"  # the reason of the one pause under which a flatten trades
Record = (
    Run | Decision | OrderRecord | Fill | Entry | Equity | AccountState | Portfolio | Notice | Pause | Resume
)
