"""The account: orders, their fills as time passes, positions and cash."""

from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from decimal import ROUND_DOWN, Decimal
from functools import partial
from itertools import count

from storage.market.calendar import NEW_YORK
from tests.fakes.alpaca import checks
from tests.fakes.alpaca.market import Market, as_moment, locked
from tests.fakes.alpaca.messages import Refusal, dashed, dotted, exact, text, uuid_of

ZERO, CENT, NANO = Decimal(0), Decimal("0.01"), Decimal("1e-9")
FINAL = ("filled", "canceled", "expired", "rejected", "replaced")


@dataclass(frozen=True)
class Fill:
    after: float | None = 0  # seconds from submission, or from the open if queued; None is never
    fraction: float | str = 1  # how much fills then
    rest: str = "canceled"  # the order's status after a partial fill: a final one, or "open"
    cancel_after: float = 0  # seconds that a cancellation takes, during which the order can still fill
    in_reply: bool = False  # the reply to the POST already shows the fill


INSTANT = Fill(in_reply=True)
NEVER = Fill(after=None)


@dataclass(eq=False)
class FakeOrder:
    id: str
    client_id: str
    symbol: str
    side: str
    quantity: Decimal | None
    notional: Decimal | None
    limit_price: Decimal | None
    body: dict
    manual: bool
    submitted_at: datetime
    expires_at: datetime
    status: str = "pending_new"
    filled_quantity: Decimal = ZERO
    filled_value: Decimal = ZERO
    average_price: Decimal | None = None
    plan: Fill = NEVER
    fills_at: datetime | None = None
    cancels_at: datetime | None = None
    ended_at: datetime | None = None
    replaces: str | None = None
    replaced_by: str | None = None

    @property
    def is_open(self):
        return self.status not in FINAL

    @property
    def is_fractional(self):
        return self.quantity is None or self.quantity % 1 != 0


class Exchange(Market):
    def __init__(self, now, cash):
        super().__init__(now)
        self.honour_position_intent = False
        self.charges_fees = False
        self._fee_days = set()
        self.oversells = []
        self.refusals = []
        self.lowest_quantity = ZERO
        self._serial = count(1)
        self._plans = {}  # symbol or None: the standing Fill
        self._next_plans = {}  # symbol or None: Fills to use up first
        self._scheduled = []  # (time, action)
        self.new_account(cash)

    @locked
    def new_account(self, cash=100_000):
        self.account_id = uuid_of("account", next(self._serial))
        self.account_number = f"PA3{self.account_id.replace('-', '')[:9].upper()}"
        self.blocked = False
        self._cash, self.lowest_cash = ZERO, exact(cash)
        self.positions = {}
        self.orders = []
        self.open_orders = []
        self.by_id = {}
        self.by_client_id = {}
        self.activities = []
        self.post_activity("JNLC", cash)

    @property
    def cash(self):
        return self._cash

    @cash.setter
    def cash(self, amount):
        self._cash = exact(amount)
        self.lowest_cash = min(self.lowest_cash, self._cash)

    def value(self, symbol):
        return self.positions[symbol] * self.prices.get(symbol, ZERO)

    @property
    def equity(self):
        return self.cash + sum(map(self.value, self.positions))

    @property
    def multiplier(self):
        return 4 if self.equity >= 2000 else 1

    @property
    def buying_power(self):
        used = sum(abs(self.value(symbol)) for symbol in self.positions)
        reserved = sum(self.cost(order) for order in self.open_orders if order.side == "buy")
        return max(self.multiplier * self.equity - used - reserved, ZERO)

    def available(self, symbol):
        selling = (order for order in self.open_orders if order.symbol == symbol and order.side == "sell")
        return self.positions.get(symbol, ZERO) - sum(map(self.remaining, selling))

    def remaining(self, order):
        """Shares still to fill, at today's price if the order is for dollars."""
        if order.quantity is not None:
            return order.quantity - order.filled_quantity
        price = self.prices.get(order.symbol)
        return (self.cost(order) / price).quantize(NANO, ROUND_DOWN) if price else ZERO

    def cost(self, order):
        if order.notional is not None:
            return order.notional - order.filled_value
        return self.remaining(order) * (order.limit_price or self.prices.get(order.symbol, ZERO))

    # Time

    @locked
    def set_time(self, when):
        target = as_moment(when)
        while (event := min(self._events(), key=lambda e: e[0], default=None)) and event[0] <= target:
            self.now = max(self.now, event[0])
            event[1](event[2])
        self.now = target

    @locked
    def advance(self, seconds):
        self.set_time(self.now + timedelta(seconds=seconds))

    @locked
    def next_session(self, at="10:00"):
        day = self.next_open().astimezone(NEW_YORK).date()
        self.set_time(datetime.combine(day, time.fromisoformat(at)))

    @locked
    def schedule(self, seconds, action):
        self._scheduled.append((self.now + timedelta(seconds=seconds), action))

    def _events(self):
        for entry in self._scheduled:
            yield entry[0], self._run_scheduled, entry
        for order in self.open_orders:
            yield order.expires_at, lambda order: self._end(order, "expired"), order
            if order.fills_at and self._is_marketable(order):
                yield order.fills_at, self._follow_plan, order
            if order.cancels_at:
                yield order.cancels_at, lambda order: self._end(order, "canceled"), order

    def _run_scheduled(self, entry):
        self._scheduled.remove(entry)
        entry[1]()

    # Orders

    @locked
    def set_fill(self, fill, symbol=None, times=None):
        if times is None:
            self._plans[symbol] = fill
        else:
            self._next_plans.setdefault(symbol, []).extend([fill] * times)

    def _plan_for(self, symbol):
        for key in (symbol, None):
            if self._next_plans.get(key):
                return self._next_plans[key].pop(0)
            if key in self._plans:
                return self._plans[key]
        return Fill()

    @locked
    def accept(self, body, manual=False, plan=None):
        order_id = uuid_of("order", next(self._serial))
        _, opens, closes = self.coming_session()
        client_id, symbol = body.get("client_order_id") or order_id, dashed(body.get("symbol", ""))
        try:
            amounts = checks.read_amounts(body)
            order = FakeOrder(
                order_id, client_id, symbol, body["side"], *amounts, body, manual, self.now, closes
            )
            checks.check(self, order)
        except Refusal as refusal:
            self.refusals.append((body, str(refusal)))
            raise
        order.plan = plan or self._plan_for(symbol)
        if opens > self.now:
            order.status = "accepted"
        if order.plan.after is not None:
            order.fills_at = max(opens, self.now) + timedelta(seconds=order.plan.after)
        self._book(order)
        return order

    @locked
    def place(self, symbol, side, fill=None, **fields):
        kind = "limit" if "limit_price" in fields else "market"
        body = {"symbol": dotted(symbol), "side": side, "type": kind, "time_in_force": "day"}
        order = self.accept(body | {name: str(value) for name, value in fields.items()}, True, fill)
        self.advance(0)
        return order

    @locked
    def trade(self, symbol, quantity):
        side = "buy" if exact(quantity) > 0 else "sell"
        order = self.place(symbol, side, NEVER, qty=text(abs(exact(quantity))))
        self.fill(order)
        return order

    @locked
    def cancel(self, order):
        if not order.is_open:
            raise Refusal(422, checks.INVALID, f'order is already in "{order.status}" state')
        order.status = "pending_cancel"
        order.cancels_at = order.cancels_at or self.now + timedelta(seconds=order.plan.cancel_after)

    @locked
    def replace(self, order):
        new_id = uuid_of("order", next(self._serial))
        successor = replace(order, id=new_id, client_id=new_id, replaces=order.id, submitted_at=self.now)
        order.replaced_by = new_id
        self._end(order, "replaced")
        self._book(successor)
        return successor

    @locked
    def fill(self, order, fraction=1):
        fraction, price = exact(fraction), self.prices[order.symbol]
        step = NANO if order.is_fractional else Decimal(1)
        if shares := (self.remaining(order) * fraction).quantize(step, ROUND_DOWN):
            spent = order.filled_quantity * (order.average_price or 0) + shares * price
            order.filled_quantity += shares
            order.average_price = (spent / order.filled_quantity).quantize(NANO)
            value = (order.filled_quantity * order.average_price).quantize(CENT)
            sign = 1 if order.side == "buy" else -1
            self.cash -= sign * (value - order.filled_value)
            order.filled_value = value
            self.set_position(order.symbol, self.positions.get(order.symbol, ZERO) + sign * shares)
            self._charge_fees_tonight()
            order.status = "pending_cancel" if order.cancels_at else "partially_filled"
        if fraction == 1:
            self._end(order, "filled")

    def _is_marketable(self, order):
        price, limit = self.prices.get(order.symbol), order.limit_price
        if price and limit:
            return price <= limit if order.side == "buy" else price >= limit
        return bool(price)

    def _follow_plan(self, order):
        order.fills_at = None
        self.fill(order, order.plan.fraction)
        if order.is_open and order.plan.rest != "open":
            self._end(order, order.plan.rest)

    def _book(self, order):
        self.orders.append(order)
        self.open_orders.append(order)
        self.by_id[order.id] = self.by_client_id[order.client_id] = order

    def _end(self, order, status):
        order.status, order.ended_at = status, self.now
        self.open_orders.remove(order)

    # Changes that no order causes

    @locked
    def set_position(self, symbol, quantity):
        self.positions[symbol] = exact(quantity)
        self.lowest_quantity = min(self.lowest_quantity, exact(quantity))
        if not self.positions[symbol]:
            del self.positions[symbol]

    def deposit(self, amount):
        self.post_activity("CSD" if exact(amount) > 0 else "CSW", amount)

    def charge_fee(self, amount, sub_type="CAT"):
        words = f"{sub_type} fee for proceed of trades on {self.today} by {self.account_number}"
        self.post_activity("FEE", -exact(amount), activity_sub_type=sub_type, description=words)

    def _charge_fees_tonight(self):
        if self.charges_fees and self.today not in self._fee_days:
            self._fee_days.add(self.today)
            evening = as_moment(datetime.combine(self.today, time(20, 6)))
            for amount, sub_type in (("0.01", "CAT"), ("0.37", "REG")):
                self._scheduled.append((evening, partial(self.charge_fee, amount, sub_type)))

    def pay_dividend(self, symbol, per_share, kind="DIV", shares=None):
        """At once, with the `qty` that older accounts gave."""
        shares = self.positions[symbol] if shares is None else exact(shares)
        details = {"symbol": dotted(symbol), "qty": text(shares), "per_share_amount": text(per_share)}
        self.post_activity(kind, (shares * exact(per_share)).quantize(CENT), **details)

    @locked
    def declare_dividend(self, symbol, per_share, paid_on):
        """Call it on the ex-date, before any trade. Only the description of its row has the quantity."""
        shares = self.positions.get(symbol, ZERO)
        words = f"Cash DIV @ {text(per_share)}, Pos QTY: {text(shares)}, Rec Date: {self.today}"
        details = {"symbol": dotted(symbol), "activity_sub_type": "CDIV", "description": words}
        if amount := (shares * exact(per_share)).quantize(CENT):
            self._scheduled.append(
                (as_moment(f"{paid_on} 07:30"), partial(self.post_activity, "DIV", amount, **details))
            )

    @locked
    def pay_merger(self, symbol, price):
        """The stock ends, and two rows tell of it: one for the shares, and one for the cash."""
        shares = self.positions.pop(symbol, ZERO)
        details = {"symbol": dotted(symbol), "description": f"Cash Merger ${price} per share"}
        if shares:
            self.post_activity("MA", 0, qty=text(-shares), **details)
            self.post_activity("MA", (shares * exact(price)).quantize(CENT), **details)
        self.delist(symbol)

    @locked
    def post_activity(self, kind, amount, **details):
        self.cash += exact(amount)
        self.activities.append(
            {
                "id": f"{self.today:%Y%m%d}000000000::{uuid_of('activity', next(self._serial))}",
                "activity_type": kind,
                "date": self.today.isoformat(),
                "created_at": self.now.strftime("%Y-%m-%dT%H:%M:%S.%f")[:-2] + "Z",
                "currency": "USD",
                "description": "",
                "net_amount": text(amount),
                "status": "executed",
                **details,
            }
        )

    @locked
    def apply_split(self, symbol, ratio, adjust_quantity=True):
        self.prices[symbol] = (self.prices[symbol] / exact(ratio)).quantize(Decimal("0.0001"))
        self.scale_closes(symbol, 1 / float(ratio), self.today)
        if adjust_quantity and symbol in self.positions:
            self.set_position(symbol, (self.positions[symbol] * exact(ratio)).quantize(NANO, ROUND_DOWN))

    @locked
    def apply_rename(self, symbol, new_symbol, move_position=True):
        """The new ticker gets the whole history, and the old one keeps its own."""
        self.closes[new_symbol] = dict(self.closes.get(symbol, {}))
        self.scale_closes(symbol, 0, self.today)
        for table in (self.assets, self.prices, self.bars, self.positions if move_position else {}):
            if symbol in table:
                table[new_symbol] = table.pop(symbol)

    @locked
    def apply_exchange(self, symbol, kept=0, other=None, shares=0, cash=0):
        """Each share becomes `kept` of itself, `shares` of `other`, and `cash`; no activity tells of it."""
        held = self.positions.get(symbol, ZERO)
        for name, gained in ((symbol, held * exact(kept) - held), (other, held * exact(shares))):
            if gained:
                self.set_position(name, self.positions.get(name, ZERO) + gained.quantize(NANO, ROUND_DOWN))
        self.cash += (held * exact(cash)).quantize(CENT)

    @locked
    def forget(self, order):
        for orders in (self.orders, self.open_orders):
            orders.remove(order)
        del self.by_id[order.id], self.by_client_id[order.client_id]
