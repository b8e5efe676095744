"""The simulator: a paper account with fractional shares, costs and dividends; no margin, no shorts."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import takewhile
from operator import attrgetter

from msgspec.structs import replace

from broker.base import (
    CENT,
    MIN_BUY,
    ZERO,
    Account,
    Activities,
    Asset,
    Clock,
    CorporateAction,
    Order,
    OrderRefused,
    OrderRequest,
    Payment,
    Position,
    Session,
    floor_shares,
)
from broker.simulated.account import Close, SimulatedAccount, Store, load_account, save_account
from broker.simulated.settlement import (
    CORRECTABLE,
    DAY,
    LONGEST_BREAK,
    WATCHED,
    MarketData,
    Settlement,
    Terms,
    deposit,
    turn_into_cash,
)

ANY_STOCK = Asset(tradable=True, fractionable=True)
FREE = Terms()
QUOTE_LIFE = timedelta(seconds=60)
WEEK = timedelta(days=7)
PAID_ON = attrgetter("day")


class SimulatedBroker:
    """Fills at the market's price at once. With a `store`, every change is saved before it is reported."""

    batch_size = 10_000

    def __init__(
        self,
        market: MarketData,
        now: Callable[[], datetime],
        *,
        cash: Decimal,
        terms: Terms = FREE,
        account_id: str = "simulated",
        store: Store | None = None,
    ) -> None:
        self.fee_rate, self.can = terms.cost_bps / 10_000, terms.can
        self._market, self._now, self._terms, self._id, self._store = market, now, terms, account_id, store
        closed, _ = self._around(now())
        new = SimulatedAccount(cash, {}, {}, closed, closed, self._next_session(closed), {}, {}, [], [])
        self._state, orders, self._payments = load_account(store, account_id) or (new, [], [])
        self._orders = {order.id: order for order in orders}
        # Anchors that are taken from now on lie within the bars that are loaded for this day.
        self._anchored = min(map(min, self._state.anchors.values()), default=date.max)
        self._seen: datetime | None = None  # the instant that the state is up to date for
        self._session: Session | None = None  # the one that is open at that instant
        self._quotes: dict[str, Decimal] = {}
        self._quoted_at = now()
        self._unsaved: list[Order] | None = None  # those of the batch that is being submitted

    def clock(self) -> Clock:
        now = self._now()
        return Clock(now, self._around(now)[1] is not None)

    def sessions(self, start: date, end: date) -> list[Session]:
        return self._market.sessions(start, end)

    def account(self) -> Account:
        self._catch_up()
        return Account(self._id, self._state.cash)

    def positions(self) -> dict[str, Position]:
        self._catch_up()
        positions = {symbol: Position(held, held, None) for symbol, held in self._state.positions.items()}
        for request in self._state.resting.values():
            if request.side == "sell" and request.quantity and (position := positions.get(request.symbol)):
                unfilled = request.quantity - self._orders[request.client_id].filled_quantity
                positions[request.symbol] = replace(position, available=position.available - unfilled)
        return positions

    def assets(self, symbols: Collection[str]) -> dict[str, Asset]:
        """Anything may be asked for: an order finds out whether it has a price."""
        return dict.fromkeys(symbols, ANY_STOCK)

    def prices(self, symbols: Collection[str]) -> dict[str, Decimal]:
        self._expire_quotes(now := self._now())
        prices = {s: _exact(price) for s, price in self._market.prices(symbols, now).items()}
        self._quotes |= prices
        return prices

    def closes(self, symbols: Collection[str], days: Sequence[date]) -> Mapping[str, Sequence[float]]:
        self._catch_up()
        return self._market.as_traded(symbols, days, self._state.actions)

    def suspected_splits(self, symbols: Collection[str]) -> dict[str, Decimal]:
        return {s: _exact(price) for s, price in self._market.suspected_splits(symbols, self._now()).items()}

    def submit(self, request: OrderRequest) -> Order:
        now = self._catch_up()
        if existing := self._orders.get(request.client_id):
            return existing
        price = self._price(request.symbol)
        if price is None:
            raise OrderRefused(f"{request.symbol} has no price to trade at", permanent=True)
        self._refuse_if_uncovered(request, price)
        order = Order(
            request.client_id, request.client_id, request.symbol, request.side, "open", ZERO, ZERO, ZERO, now
        )
        return self._record(self._work(order, request, price), request)

    @contextmanager
    def batch(self) -> Iterator[None]:
        self._unsaved = orders = list[Order]()
        try:
            yield
        finally:
            self._unsaved = None
            save_account(self._store, self._id, self._state, orders)

    def find(self, client_id: str) -> Order | None:
        self._catch_up()
        return self._orders.get(client_id)

    def orders(self, since: datetime) -> list[Order]:
        self._catch_up()
        recent = []
        for order in reversed(self._orders.values()):
            if order.submitted_at < since:
                break
            recent.append(order)
        resting = (self._orders[client_id] for client_id in self._state.resting)
        return [order for order in resting if order.submitted_at < since] + recent[::-1]

    def cancel(self, order_id: str) -> None:
        self._catch_up()
        if request := self._state.resting.get(order_id):
            self._record(replace(self._orders[order_id], status="canceled"), request)

    def activities(self, since: date) -> Activities:
        self._catch_up()
        actions = sorted((action for action in self._state.actions if action.day >= since), key=PAID_ON)
        return Activities(self._payments[bisect_left(self._payments, since, key=PAID_ON) :], actions)

    def corporate_actions(self, symbols: Collection[str], start: date, end: date) -> list[CorporateAction]:
        """One that applies every action has none to announce."""
        return [] if self.can.apply_actions else self._market.announcements(symbols, start, end)

    def settle_holding(self, symbol: str, price: Decimal) -> None:
        self._catch_up()
        traded = (order.submitted_at.date() for order in self._orders.values() if order.symbol == symbol)
        day = max([self._state.settled, *traded]) + DAY  # an action applies to what was held the night before
        turn_into_cash(self._state, CorporateAction(symbol, day, "delisting", cash=price))
        save_account(self._store, self._id, self._state, [])

    def transfer(self, amount: Decimal, day: date) -> None:
        self._catch_up()
        payment = Payment(f"{day}-transfer-{len(self._payments)}", day, "transfer", amount)
        self._state.cash += amount
        insort(self._payments, payment, key=PAID_ON)
        save_account(self._store, self._id, self._state, [payment])

    def _around(self, now: datetime) -> tuple[date, Session | None]:
        """The last close, and the session that is open."""
        *_, before, last = self.sessions((today := now.date()) - 2 * WEEK, today)
        if last.close <= now:
            return last.day, None
        return before.day, last if last.open <= now else None

    def _next_session(self, day: date) -> date:
        return self.sessions(day + DAY, day + 2 * WEEK)[0].day

    def _settle(self, now: datetime, through: date) -> list[Payment]:
        """Orders and payments of the last 30 sessions are looked at again only if data may have changed."""
        state, earliest = self._state, self._state.settled - CORRECTABLE
        symbols = {*state.positions, *state.anchors}
        oldest = min(earliest, self._anchored)
        since = earliest if symbols and self._market.was_revised(symbols, oldest, through) else state.settled
        first = state.settled - WATCHED if since < state.settled else since
        orders = takewhile(
            lambda o: (o.filled_at or o.submitted_at).date() > first, reversed(self._orders.values())
        )
        paid = self._payments[bisect_left(self._payments, since, key=PAID_ON) :]
        return Settlement(state, self._market, self._terms, orders).run(now, through, since, paid)

    def _price(self, symbol: str) -> Decimal | None:
        return self._quotes.get(symbol) or self.prices([symbol]).get(symbol)

    def _expire_quotes(self, now: datetime) -> None:
        if abs(now - self._quoted_at) > QUOTE_LIFE:
            self._quotes, self._quoted_at = {}, now

    def _catch_up(self) -> datetime:
        """Do whatever time has brought since the last call."""
        now = self._now()
        if now == self._seen:
            return now
        closed, self._session = self._around(now)
        self._check_clock(closed)
        settling = self._seen is None or closed > self._state.settled
        payments = self._settle(now, closed) if settling else []
        payments += deposit(self._state, self._terms, self._session.day) if self._session else []
        for payment in payments:
            insort(self._payments, payment, key=PAID_ON)
        if settling or payments:
            save_account(self._store, self._id, self._state, [*payments, *(self._unsaved or ())])
        self._seen = now
        self._expire_quotes(now)
        for request in list(self._state.resting.values()):
            order = self._orders[request.client_id]
            sessions = self.sessions(order.submitted_at.date() - WEEK, now.date())
            ended = next((s for s in sessions if order.submitted_at < s.close <= now), None)
            if order.status == "queued":
                if ended and (close := self._closing_price(order.symbol, ended.day)):
                    filled = self._fill(order, _quantity(request, close), close)
                    self._record(replace(filled, filled_at=ended.close), request)
            elif ended:
                self._record(replace(order, status="expired"), request)
            elif price := self._price(request.symbol):
                self._record(self._work(order, request, price), request)
        return now

    def _check_clock(self, closed: date) -> None:
        """Settling cannot be undone, so the data must bear out a leap of the clock before it is believed."""
        state = self._state
        if closed < state.settled and not self._orders:  # it was opened by a clock that was ahead
            state.settled, state.final, state.deposited = closed, closed, self._next_session(closed)
        elif closed - state.settled > LONGEST_BREAK:
            self._market.confirm_day(closed)

    def _closing_price(self, symbol: str, day: date) -> Decimal | None:
        close = self._market.closes([symbol], day).get(symbol)
        return _exact(close.price) if close and close.day == day else None

    def _refuse_if_uncovered(self, request: OrderRequest, price: Decimal) -> None:
        if (request.quantity or request.notional or ZERO) <= 0:
            raise OrderRefused("qty or notional must be > 0", permanent=True)
        if request.side == "sell":
            held = self._state.positions.get(request.symbol, ZERO)
            if self._state.resting and held:
                held = self.positions()[request.symbol].available
            if _quantity(request, price) > held:
                raise OrderRefused(
                    f"insufficient qty available for order (available: {held})", permanent=False
                )
            return
        cost = request.notional or (request.quantity or ZERO) * (request.limit_price or price)
        if cost < MIN_BUY:
            raise OrderRefused("notional amount must be >= 1.00", permanent=True)
        if cost + cost * self.fee_rate > self._state.cash:
            raise OrderRefused("insufficient buying power", permanent=False)

    def _work(self, order: Order, request: OrderRequest, price: Decimal) -> Order:
        """Fill the order if the market is open and the price is within its limit."""
        limit = request.limit_price
        if not self._session or (limit and (price > limit if order.side == "buy" else price < limit)):
            return order
        if self._market.is_fund(order.symbol, self._session.day):
            return replace(order, status="queued")
        return self._fill(order, _quantity(request, price), price)

    def _fill(self, order: Order, quantity: Decimal, price: Decimal) -> Order:
        state, symbol = self._state, order.symbol
        value = (quantity * price).quantize(CENT)
        fee = (value * self.fee_rate).quantize(CENT)
        cash = state.cash - fee + (value if order.side == "sell" else -value)
        if cash < 0:  # another order took the cash while this one rested
            return replace(order, status="rejected")
        if symbol not in state.anchors:  # all that was quoted at once, as most of it is about to be traded
            state.anchors |= self._market.anchors(
                {symbol, *self._quotes} - state.anchors.keys(), state.settled
            )
        if symbol not in state.closes:
            state.closes[symbol] = Close(state.settled, float(price))
        held = state.positions.get(symbol, ZERO) + (quantity if order.side == "buy" else -quantity)
        if held:
            state.positions[symbol] = held
        else:
            state.positions.pop(symbol, None)
        state.cash = cash
        return Order(
            order.id,
            order.id,
            symbol,
            order.side,
            "filled",
            quantity,
            value,
            fee,
            order.submitted_at,
            self._seen,
        )

    def _record(self, order: Order, request: OrderRequest) -> Order:
        self._orders[order.id] = order
        if order.status in ("open", "queued"):
            self._state.resting[order.id] = request
        elif self._state.resting:
            self._state.resting.pop(order.id, None)
        if self._unsaved is None:
            save_account(self._store, self._id, self._state, [order])
        else:
            self._unsaved.append(order)
        return order


def _quantity(request: OrderRequest, price: Decimal) -> Decimal:
    return request.quantity or floor_shares((request.notional or ZERO) / price)


def _exact(price: float) -> Decimal:
    return Decimal(f"{price:.8g}")
