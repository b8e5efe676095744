"""What the bot needs from a broker. Amounts are exact, times aware, symbols in Yahoo's spelling."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from decimal import ROUND_DOWN, Decimal
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

ZERO = Decimal(0)
CENT = Decimal("0.01")
SHARE_STEP = Decimal("0.000000001")
MIN_BUY = Decimal(1)

Side = Literal["buy", "sell"]
# Every status that a broker does not document as final is "open". A "queued" order fills at the closing
# price of its session, once that is published.
OrderStatus = Literal["open", "queued", "filled", "canceled", "expired", "rejected"]
# "proceeds" is any other cash that a stock brought, such as a merger's.
PaymentKind = Literal["dividend", "fee", "interest", "proceeds", "transfer"]

# A stock dividend is a split. "booked" is one that a ledger of format 0001 had dealt with, on unknown terms.
ActionKind = Literal["split", "rename", "merger", "spin_off", "removal", "delisting", "booked"]


def floor_cents(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, ROUND_DOWN)


def floor_shares(quantity: Decimal) -> Decimal:
    return quantity.quantize(SHARE_STEP, ROUND_DOWN)


class BrokerError(Exception):
    """The message is safe to show: it never holds a key."""


class BrokerUnavailable(BrokerError):
    """No usable answer. After a submit, the order may or may not exist."""


class BrokerFault(BrokerError):
    """The broker answered, but refused our request, or our code failed on its reply. It is no outage.

    The message names the request and the error. After a submit, the order may exist.
    """


class AccessDenied(BrokerError):
    """The broker does not accept the keys."""


class OrderRefused(BrokerError):
    """The broker said no, and no order exists. `permanent` means that trying again will not help."""

    def __init__(self, message: str, *, permanent: bool) -> None:
        super().__init__(message)
        self.permanent = permanent


class Clock(Struct, frozen=True):
    now: datetime
    is_open: bool


class Session(NamedTuple):
    day: date
    open: datetime
    close: datetime


class Account(Struct, frozen=True):
    id: str
    cash: Decimal
    blocked: bool = False


class Position(Struct, frozen=True):
    quantity: Decimal  # negative when short
    available: Decimal  # not held for open orders
    price: Decimal | None  # the broker's own valuation


class Asset(Struct, frozen=True):
    tradable: bool
    fractionable: bool
    ended: bool = False  # for good, unlike a stock that is only halted


class OrderRequest(Struct, frozen=True):
    """A day order for either `quantity` shares or `notional` dollars; at market unless limited."""

    client_id: str
    symbol: str
    side: Side
    quantity: Decimal | None = None
    notional: Decimal | None = None
    limit_price: Decimal | None = None


class Order(Struct, frozen=True):
    id: str
    client_id: str
    symbol: str
    side: Side
    status: OrderStatus
    filled_quantity: Decimal  # so far; a cancelled or expired order may have some
    filled_value: Decimal  # dollars, before the fee
    fee: Decimal
    submitted_at: datetime
    filled_at: datetime | None = None


class Payment(Struct, frozen=True):
    """Cash that moved without an order. All but a transfer count toward the return."""

    id: str
    day: date
    kind: PaymentKind
    amount: Decimal  # negative when charged
    symbol: str | None = None
    quantity: Decimal | None = None  # the shares that a dividend was paid on
    record_date: date | None = None  # a dividend goes to those who held the stock the night before this


class CorporateAction(Struct, frozen=True):
    """From `day` on, a share of `symbol` is `ratio` of itself, `new_ratio` of `new_symbol`, and `cash`."""

    symbol: str
    day: date  # the ex-date: the first session on the new terms
    kind: ActionKind  # only a name for it; the other fields say what happens
    ratio: Decimal = ZERO
    new_symbol: str | None = None
    new_ratio: Decimal = ZERO
    cash: Decimal = ZERO

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.symbol}/{self.day}"


class Activities(NamedTuple):
    """What the broker says that it did to the account without an order. Both lists are oldest first."""

    payments: list[Payment]
    actions: list[CorporateAction]


class Capabilities(Struct, frozen=True):
    """What a broker can be relied on for."""

    pay_dividends: bool  # each one, on its ex-date
    apply_actions: bool  # it trades at the market data's own prices, and its activities hold every action
    serve_others: bool  # the user can trade in the account too


class Broker(Protocol):
    """Any call may raise BrokerUnavailable, BrokerFault or AccessDenied; none waits without a time-out."""

    fee_rate: Decimal  # charged on top of traded value
    can: Capabilities
    batch_size: int  # how many orders it takes as one act

    def clock(self) -> Clock: ...

    def sessions(self, start: date, end: date) -> list[Session]:
        """Trading days from `start` to `end` inclusive, in order."""

    def account(self) -> Account: ...

    def positions(self) -> dict[str, Position]: ...

    def assets(self, symbols: Collection[str]) -> dict[str, Asset]:
        """Symbols that the broker does not know are absent."""

    def prices(self, symbols: Collection[str]) -> dict[str, Decimal]:
        """The latest trades. Symbols with no price, or none since the last session began, are absent."""

    def closes(self, symbols: Collection[str], days: Sequence[date]) -> Mapping[str, Sequence[float]]:
        """The price of a share as it was traded at each day's close, or NaN. A symbol with none is absent.

        A broker that trades at the market data's own prices gives only those that differ from the data's.
        """

    def suspected_splits(self, symbols: Collection[str]) -> dict[str, Decimal]:
        """Those that it does not quote, because they seem to have split; each with its price before that."""

    def submit(self, request: OrderRequest) -> Order:
        """Send once, never retrying blindly. A spent client id returns its order, never a refusal."""

    def batch(self) -> AbstractContextManager[None]:
        """Around the submission of up to `batch_size` orders. Their replies hold only once it has ended."""

    def find(self, client_id: str) -> Order | None: ...

    def orders(self, since: datetime) -> list[Order]:
        """Anyone's orders submitted at or after `since`, and all that are open. Oldest first."""

    def cancel(self, order_id: str) -> None:
        """Ask for a cancellation, which only the order's status confirms. Harmless on a final order."""

    def activities(self, since: date) -> Activities:
        """Those dated `since` or later."""

    def corporate_actions(self, symbols: Collection[str], start: date, end: date) -> list[CorporateAction]:
        """Those that it lists from `start` to `end` inclusive, past or announced, oldest first."""


@runtime_checkable
class Simulator(Protocol):
    """What a broker that trades at the market data's own prices has besides."""

    def settle_holding(self, symbol: str, price: Decimal) -> None:
        """Turn it into cash, without a market."""

    def transfer(self, amount: Decimal, day: date) -> None:
        """Pay cash in, or take it out."""
