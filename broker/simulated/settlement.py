"""What each close does to the simulator's account: splits, dividends, delistings, interest and fees."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple, Protocol

from msgspec import Struct

from broker.base import (
    CENT,
    ZERO,
    Capabilities,
    CorporateAction,
    Order,
    Payment,
    PaymentKind,
    Session,
    floor_shares,
)
from broker.simulated.account import Close, Oversale, SimulatedAccount

DAY = timedelta(days=1)
CORRECTABLE = timedelta(days=42)  # at most 30 sessions
WATCHED = timedelta(
    days=50
)  # at least 31 sessions: a stock sold since then is still valued, so its splits count
LONGEST_BREAK = timedelta(days=5)  # from one close to the next, over a weekend with two holidays
ANCHOR_LIFE = timedelta(days=365)  # then it is renewed, so that old bars need not be loaded for it
ROUNDING = Decimal("0.002")  # a dividend that changes by less is the same one
DEPENDABLE = Capabilities(pay_dividends=True, apply_actions=True, serve_others=False)

Anchors = Mapping[str, Mapping[date, float]]


class Terms(NamedTuple):
    cost_bps: Decimal = ZERO
    drag: Decimal = ZERO  # a yearly fee on equity, taken monthly
    drag_limit: Decimal | None = None  # equity above this is idle, and pays none
    monthly_deposit: Decimal = ZERO
    can: Capabilities = DEPENDABLE


class Trade(Struct, frozen=True):
    """In the shares of today."""

    day: date
    shares: Decimal  # negative if sold
    price: float


class MarketData(Protocol):
    """The simulator's market. Prices are adjusted for the splits that the source knows of now."""

    def sessions(self, start: date, end: date) -> list[Session]: ...

    def prices(self, symbols: Collection[str], now: datetime) -> dict[str, float]: ...

    def is_fund(self, symbol: str, day: date) -> bool:
        """Whether it has one price a day, which is published in the evening."""

    def confirm_day(self, day: date) -> None:
        """Raises unless the data reaches nearly to that day."""

    def suspected_splits(self, symbols: Collection[str], now: datetime) -> dict[str, float]:
        """Those that `prices` left out, as they seem to have split; each with its price before that."""

    def as_traded(
        self, symbols: Collection[str], days: Sequence[date], applied: Sequence[CorporateAction]
    ) -> Mapping[str, Sequence[float]]:
        """Closes in the shares of their own day, where the source's are not, given the `applied` actions."""

    def was_revised(self, symbols: Collection[str], since: date, through: date) -> bool:
        """Loads those days' bars, and says whether they may differ from what the last call loaded."""

    def closes(self, symbols: Collection[str], day: date) -> dict[str, Close]:
        """Each symbol's last close on or before `day`."""

    def dividends(self, symbols: Collection[str], after: date, through: date) -> dict[str, dict[date, float]]:
        """Per share, by ex-date. A symbol that the source cannot speak for is absent."""

    def interest(self, day: date) -> float:
        """What a dollar of cash earns in that session."""

    def anchors(self, symbols: Collection[str], day: date) -> dict[str, dict[date, float]]: ...

    def splits(
        self,
        anchors: Anchors,
        trades: Mapping[str, Sequence[Trade]],
        earlier: Sequence[CorporateAction],
        since: date,
        now: datetime,
    ) -> list[CorporateAction]:
        """Those that the source has rescaled its history for since the anchors were taken."""

    def misscaled(self) -> Collection[str]:
        """The symbols whose history, at the last call of `splits`, was divided once too often."""

    def delistings(self, closes: Mapping[str, Close], after: date, through: date) -> list[CorporateAction]:
        """Holdings that have been without a bar for too long, from their last known closes."""

    def announcements(self, symbols: Collection[str], start: date, end: date) -> list[CorporateAction]: ...


class Settlement:
    """Brings an account up to a close, given its recent `orders`."""

    def __init__(
        self, account: SimulatedAccount, market: MarketData, terms: Terms, orders: Iterable[Order]
    ) -> None:
        self._account, self._market, self._terms = account, market, terms
        self._orders = [order for order in orders if order.filled_quantity]
        self._trades: dict[str, list[Trade]] = defaultdict(list)
        self._made: list[Payment] = []

    def _note_trades(self, symbols: Collection[str]) -> None:
        """Only a split or a dividend asks when shares were traded."""
        wanted = set(symbols) - self._trades.keys()
        for order in self._orders:
            if order.symbol in wanted:
                day = (order.filled_at or order.submitted_at).date()  # a session lies within one UTC day
                quantity = self._in_todays_shares(order.symbol, day, order.filled_quantity)
                shares = quantity if order.side == "buy" else -quantity
                self._trades[order.symbol].append(Trade(day, shares, float(order.filled_value / quantity)))

    def _in_todays_shares(self, symbol: str, day: date, shares: Decimal) -> Decimal:
        for action in self._account.actions:
            if action.symbol == symbol and action.ratio and action.day > day:
                shares *= action.ratio
        return shares

    def run(self, now: datetime, through: date, since: date, payments: Sequence[Payment]) -> list[Payment]:
        """Returns what was paid. Splits and dividends after `since` are looked at again."""
        account, market, can = self._account, self._market, self._terms.can
        symbols = {*account.positions, *(order.symbol for order in self._orders)}
        gone, reviewing = [], since < account.settled
        first = max(since, account.final)
        if can.apply_actions and symbols:
            if reviewing:
                self._note_trades(symbols)
                for split in market.splits(account.anchors, self._trades, account.actions, first, now):
                    self._split(split, through)
            held = {s: account.closes[s] for s in account.positions.keys() & account.closes.keys()}
            gone = market.delistings(held, account.settled, through)
        owed = self._dividends_owed(symbols, first, through, payments)
        for day in sorted(day for day in owed if day <= account.settled):
            unsure = market.misscaled()  # while a history is on a wrong scale, so are its dividends
            self._pay_dividends(day, {s: due for s, due in owed[day].items() if s not in unsure}, payments)
        for session, following in pairwise(market.sessions(account.settled + DAY, through + 10 * DAY)):
            if (day := session.day) > through:
                break
            self._made += deposit(account, self._terms, day)
            if rate := market.interest(day):
                self._pay(f"{day}-interest", day, "interest", account.cash * Decimal(rate))
            if day in owed:
                self._pay_dividends(day, owed[day], payments)
            for action in gone:
                if action.day == day:
                    turn_into_cash(account, action)
            if self._terms.drag and day.month != following.day.month:
                self._charge_drag(day)
        account.settled = max(through, account.settled)
        if symbols:
            known = account.closes | market.closes(account.positions, account.settled)
            account.closes = {symbol: known[symbol] for symbol in account.positions if symbol in known}
        if symbols and reviewing:
            self._renew_anchors(symbols)
        return self._made

    def _renew_anchors(self, symbols: set[str]) -> None:
        account, day = self._account, self._account.settled
        account.anchors = {symbol: old for symbol, old in account.anchors.items() if symbol in symbols}
        oldest = day - ANCHOR_LIFE
        aged = sorted(symbol for symbol, old in account.anchors.items() if min(old) < oldest)
        account.anchors |= self._market.anchors(aged, day)

    def _split(self, split: CorporateAction, through: date) -> None:
        account, symbol, ratio = self._account, split.symbol, split.ratio
        before = self._held_into(symbol, split.day)
        held = account.positions.pop(symbol, ZERO) + floor_shares(before * ratio) - before
        if held > 0:
            account.positions[symbol] = held
        elif held:  # the sale's proceeds are spent, so it stands, but there is never a short position
            account.oversold.append(Oversale(symbol, through + DAY, -held))
        account.anchors[symbol] = {
            day: close / float(ratio) for day, close in account.anchors[symbol].items()
        }
        account.closes.pop(symbol, None)
        self._trades[symbol] = [
            Trade(old.day, old.shares * ratio, old.price / float(ratio)) if old.day < split.day else old
            for old in self._trades[symbol]
        ]
        account.actions.append(split)

    def _held_into(self, symbol: str, day: date) -> Decimal:
        """The position before that day's trades, in today's shares."""
        held = self._account.positions.get(symbol, ZERO)
        for trade in self._trades.get(symbol, ()):
            if trade.day >= day:
                held -= trade.shares
        for made_up in self._account.oversold:
            if made_up.symbol == symbol and made_up.day >= day:
                held -= self._in_todays_shares(symbol, made_up.day, made_up.shares)
        return max(held, ZERO)

    def _dividends_owed(
        self, symbols: set[str], after: date, through: date, payments: Sequence[Payment]
    ) -> dict[date, dict[str, Decimal]]:
        """By day and symbol, what is due less what was paid. A withdrawn dividend is owed back."""
        if not (self._terms.can.pay_dividends and symbols):
            return {}
        listed, owed = self._market.dividends(symbols, after, through), defaultdict[date, dict](dict)
        paid: dict[tuple[str, date], Decimal] = defaultdict(Decimal)
        for payment in payments:
            if payment.kind == "dividend" and payment.day > after and payment.symbol in listed:
                paid[payment.symbol, payment.day] += payment.amount
        payouts = sorted({*paid, *((s, day) for s, days in listed.items() for day in days)})
        if not payouts:
            return {}
        ended = {a.symbol: a.day for a in self._account.actions if a.kind == "delisting"}
        self._note_trades([symbol for symbol, _ in payouts])
        for symbol, day in payouts:
            due = (self._held_into(symbol, day) * Decimal(f"{listed[symbol].get(day, 0):.8g}")).quantize(CENT)
            change = due - paid.get((symbol, day), ZERO)
            is_same = (symbol, day) in paid and abs(change) <= CENT + ROUNDING * due
            if change and not is_same and day > ended.get(symbol, date.min):
                owed[day][symbol] = change
        return owed

    def _pay_dividends(self, day: date, owed: Mapping[str, Decimal], payments: Sequence[Payment]) -> None:
        for symbol, amount in owed.items():
            name = f"{day}-dividend-{symbol}"
            if day <= self._account.settled:
                name += f"-{1 + sum(p.day == day and p.symbol == symbol for p in payments)}"
            self._pay(name, day, "dividend", amount, symbol)

    def _charge_drag(self, day: date) -> None:
        account, terms = self._account, self._terms
        closes = self._market.closes(account.positions, day)
        equity = account.cash + Decimal(sum(float(account.positions[s]) * c.price for s, c in closes.items()))
        self._pay(f"{day}-fee", day, "fee", -min(equity, terms.drag_limit or equity) * terms.drag / 12)

    def _pay(
        self, name: str, day: date, kind: PaymentKind, amount: Decimal, symbol: str | None = None
    ) -> None:
        """A charge takes no more than the cash."""
        if amount := max(amount.quantize(CENT), -self._account.cash):
            self._account.cash += amount
            self._made.append(Payment(name, day, kind, amount, symbol))


def deposit(account: SimulatedAccount, terms: Terms, day: date) -> list[Payment]:
    """The monthly deposit, if `day` is the first session of a month that has had none."""
    if day.replace(day=1) <= account.deposited:
        return []
    account.deposited = day
    account.cash += terms.monthly_deposit
    return (
        [Payment(f"{day}-deposit", day, "transfer", terms.monthly_deposit)] if terms.monthly_deposit else []
    )


def turn_into_cash(account: SimulatedAccount, action: CorporateAction) -> None:
    account.cash += (account.positions.pop(action.symbol) * action.cash).quantize(CENT)
    account.actions.append(action)
