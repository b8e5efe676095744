"""The simulator's account: what it holds, what each close does to it, and how it is saved."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import TypeAdapter
from pydantic_core import to_json

from broker.base import CENT, ZERO, Order, OrderRequest, Payment, Session, Split, floor_shares

DAY = timedelta(days=1)
LATE = timedelta(days=10)  # a dividend that the source shows this late is still paid
# A past close that moves by less than this, with no split to explain it, is the vendor's correction.
REVISION = 0.1


class Payout(NamedTuple):
    day: date
    kind: Literal["delisting", "dividend", "fee"]  # in the order that they apply within a day
    symbol: str
    per_share: float


class Drag(NamedTuple):
    """A yearly fee on equity, taken monthly."""

    rate: Decimal = ZERO
    most: Decimal | None = None  # equity above this is idle, and pays none


class MarketData(Protocol):
    """The simulator's market: split-adjusted prices, on the basis that the source uses now."""

    def sessions(self, start: date, end: date) -> list[Session]: ...

    def known(self, symbols: Collection[str]) -> list[str]: ...

    def prices(self, symbols: Collection[str], now: datetime) -> dict[str, float]: ...

    def closes(self, symbols: Collection[str], day: date) -> dict[str, tuple[date, float]]:
        """Each symbol's last close on or before `day`, with its date."""

    def payouts(self, symbols: Collection[str], after: date, through: date) -> list[Payout]: ...

    def split_since(self, symbol: str, day: date) -> float:
        """The product of the splits that the source lists after `day`."""


class Store(Protocol):
    def documents(self, prefix: str) -> dict[str, str]: ...

    def put_documents(self, documents: Mapping[str, str]) -> None:
        """All or none."""


@dataclass
class SimulatedAccount:
    cash: Decimal
    positions: dict[str, Decimal] = field(default_factory=dict)
    resting: dict[str, OrderRequest] = field(default_factory=dict)
    settled: date | None = None  # the last close that `settle` has seen
    # A close per holding, as the source gave it then: a change to it shows a split.
    anchors: dict[str, tuple[date, float]] = field(default_factory=dict)
    # Positions before the first trade of each recent day; they earn the dividends up to that day.
    overnight: dict[date, dict[str, Decimal]] = field(default_factory=dict)
    paid: set[tuple[date, str]] = field(default_factory=set)  # recent payouts
    splits: list[Split] = field(default_factory=list)

    def note_trade(self, day: date, symbol: str, quoted: Collection[str], market: MarketData) -> None:
        """Anchors all that was `quoted` in one look-up, as most of it is about to be traded too."""
        if day not in self.overnight:
            self.overnight[day] = dict(self.positions)
        if symbol not in self.anchors and self.settled:
            self.anchors.update(market.closes({symbol, *quoted} - self.anchors.keys(), self.settled))

    def held_into(self, day: date) -> dict[str, Decimal]:
        return next((held for traded, held in self.overnight.items() if traded >= day), self.positions)


def settle(state: SimulatedAccount, market: MarketData, through: date, drag: Drag) -> list[Payment]:
    """Bring the account up to the close of `through`, and return what was paid."""
    payments = []
    if state.settled and state.anchors:
        # Asked first, because fetching the newest bars is what makes a source rescale the old ones.
        payouts = market.payouts(state.anchors, state.settled - LATE, through)
        _follow_rescaling(state, market, through)
        due = [payout for payout in payouts if (payout.day, payout.symbol) not in state.paid]
        due += [Payout(day, "fee", "", 0) for day in _month_ends(market, state.settled, through) if drag.rate]
        for payout in sorted(due):
            payment = (
                _charge(state, market, payout.day, drag) if payout.kind == "fee" else _pay(state, payout)
            )
            if payment.amount:
                state.cash += payment.amount
                state.paid.add((payout.day, payout.symbol))
                payments.append(payment)
        state.paid = {(day, symbol) for day, symbol in state.paid if day > through - LATE}
        state.overnight = {day: held for day, held in state.overnight.items() if day > through - LATE}
        kept = set(state.positions).union(*state.overnight.values())
        state.anchors = {s: state.anchors[s] for s in kept & state.anchors.keys()} | market.closes(
            kept, through
        )
    state.settled = through
    return payments


def _follow_rescaling(state: SimulatedAccount, market: MarketData, through: date) -> None:
    """A source that divides its history by a split has multiplied the shares that it is quoting."""
    for day in {day for day, _ in state.anchors.values()}:
        symbols = [symbol for symbol, (anchored, _) in state.anchors.items() if anchored == day]
        for symbol, (found, close) in market.closes(symbols, day).items():
            seen = state.anchors[symbol][1] / close
            if found != day or abs(seen - 1) < 0.005:
                continue
            listed = market.split_since(symbol, day)
            if abs(seen / listed - 1) < 0.005:
                seen = listed
            elif abs(seen - 1) < REVISION:
                continue
            ratio = Decimal(f"{seen:.6g}")
            for held in (state.positions, *state.overnight.values()):
                if symbol in held:
                    held[symbol] = floor_shares(held[symbol] * ratio)
            state.splits.append(Split(symbol, through, ratio))


def _pay(state: SimulatedAccount, payout: Payout) -> Payment:
    day, kind, symbol, per_share = payout
    shares = (
        state.positions.pop(symbol, ZERO) if kind == "delisting" else state.held_into(day).get(symbol, ZERO)
    )
    amount = (shares * Decimal(f"{per_share:.8g}")).quantize(CENT)
    return Payment(f"{day}-{kind}-{symbol}", day, kind, amount, symbol)


def _charge(state: SimulatedAccount, market: MarketData, day: date, drag: Drag) -> Payment:
    closes = market.closes(state.positions, day)
    equity = state.cash + Decimal(sum(float(state.positions[s]) * close for s, (_, close) in closes.items()))
    return Payment(
        f"{day}-fee",
        day,
        "fee",
        -min(state.cash, (min(equity, drag.most or equity) * drag.rate / 12).quantize(CENT)),
    )


def _month_ends(market: MarketData, after: date, through: date) -> list[date]:
    last_by_month = {(s.day.year, s.day.month): s.day for s in market.sessions(after + DAY, through + LATE)}
    return [day for day in last_by_month.values() if day <= through]


@cache
def _json(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def save_account(
    store: Store | None, account: str, state: SimulatedAccount, news: Iterable[Order | Payment]
) -> None:
    """Orders and payments are documents of their own, so that a save does not grow with the history."""
    if store:
        items: dict[str, Any] = {"state": state} | {f"{type(item).__name__}/{item.id}": item for item in news}
        store.put_documents({f"twin/{account}/{k}": to_json(v).decode() for k, v in items.items()})


def load_account(
    store: Store | None, account: str
) -> tuple[SimulatedAccount, dict[str, Order], list[Payment]] | None:
    prefix = f"twin/{account}/"
    if not store or not (documents := store.documents(prefix)):
        return None

    def all_of(kind: type) -> list[Any]:
        return [
            _json(kind).validate_json(v) for k, v in documents.items() if k.startswith(prefix + kind.__name__)
        ]

    return (
        _json(SimulatedAccount).validate_json(documents[prefix + "state"]),
        {order.id: order for order in sorted(all_of(Order), key=lambda order: order.submitted_at)},
        sorted(all_of(Payment), key=lambda payment: payment.day),
    )
