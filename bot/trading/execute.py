"""Works through a run's plan: the sales, then buys that fit the cash they leave."""

from collections import defaultdict
from decimal import ROUND_UP, Decimal

from bot.trading.orders import Desk, client_id, cost_of
from bot.trading.plan import fit_buys
from broker.base import CENT, MIN_BUY, ZERO, floor_cents
from storage.ledger.records import FLATTENED, LIVE_ORDERS, Leg, OrderRecord, Run

MAX_ATTEMPTS = 5  # for one leg in one session
MAX_SENDS = 3  # of one order whose replies are lost; then the other legs get their turn
LIMIT_SLACK = Decimal("1.01")  # a whole-share buy has a limit, so that its cost has a bound
# The broker values a market buy up to 4% above the price when it checks buying power.
AFTER_REFUSAL = Decimal("0.95")


class _Paused(Exception):
    pass


class Execution:
    """Everything here is derived from the journal, so a restart goes on exactly where a crash left off."""

    def __init__(self, run: Run, desk: Desk, min_trade: Decimal) -> None:
        self.run, self.desk, self.min_trade = run, desk, min_trade
        self._attempts: dict[tuple[str, str], int] = defaultdict(int)
        self._orders: dict[str, list[OrderRecord]] = defaultdict(list)  # of the current plan
        for stored in desk.journal.orders(run.id):
            self._note(desk.live.get(stored.client_id, stored))

    def step(self) -> bool:
        """Send what can be sent now. True once there is nothing more to send or to wait for."""
        run = self.run
        try:
            if run.state == "selling" and self._sell():
                run.legs = fit_buys(run.legs, self._free_cash(), self.desk.broker.fee_rate, self.min_trade)
                run.state = "buying"
                self.desk.journal.commit(run)
            return run.state == "buying" and self._buy()
        except _Paused:
            return False

    def unfinished(self) -> list[str]:
        """Symbols that a later plan should trade. An unfinished sale leaves every buy short of cash."""
        run, held = self.run, self.desk.book.holdings
        left = [leg for leg in run.legs if not self._is_settled(leg)]
        symbols = {*run.waiting, *(leg.symbol for leg in left)}
        if any(leg.side == "sell" for leg in left) or any(symbol in held for symbol in run.waiting):
            symbols |= run.targets.keys() - {leg.symbol for leg in run.legs if leg.side == "sell"}
        return sorted(symbols)

    def refusals(self) -> list[OrderRecord]:
        return [orders[-1] for orders in self._orders.values() if orders and orders[-1].refusal]

    def _sell(self) -> bool:
        legs, stuck = self._to_send("sell"), []
        positions = self.desk.broker.positions() if legs else {}
        for leg in legs:
            position = positions.get(leg.symbol)
            # Never more than the bot bought, nor than the account has: a sale beyond that is a short.
            most = min(
                self.desk.book.holdings.get(leg.symbol, ZERO), position.available if position else ZERO
            )
            if intent := self._intent(leg):
                self._resend(intent, still_fits=(intent.quantity or ZERO) <= most)
            elif (quantity := min(self._shares_left(leg), most)) > 0:
                self._send(leg, quantity=quantity)
            else:
                stuck.append(leg)
                self.run.notes[leg.symbol] = "not sold: the shares are gone, or held for another order"
        return not self.desk.live and self._to_send("sell") == stuck

    def _buy(self) -> bool:
        legs, with_fee = self._to_send("buy"), 1 + self.desk.broker.fee_rate
        cash = self._free_cash() if legs else ZERO
        for leg in legs:
            if intent := self._intent(leg):  # its cost is already set aside
                self._resend(intent, still_fits=cash >= 0)
            elif order := self._place_buy(leg, cash / with_fee):
                cash -= (
                    cost_of(order) * with_fee
                    if order.status in LIVE_ORDERS
                    else order.filled_value + order.fee
                )
        return not self.desk.live and not self._to_send("buy")

    def _place_buy(self, leg: Leg, room: Decimal) -> OrderRecord | None:
        orders = self._orders[leg.symbol]
        refused = bool(orders and orders[-1].refusal)
        limit = None if leg.quantity is None else (leg.price * LIMIT_SLACK).quantize(CENT, ROUND_UP)
        wanted = (
            self._shares_left(leg) * limit if limit else leg.amount - sum([o.filled_value for o in orders])
        )
        if self.desk.live and (refused or wanted > room):
            return None  # the cash is only known for sure once no order is open
        amount = floor_cents(min(wanted, room * AFTER_REFUSAL if refused else room))
        if limit and amount >= limit:
            return self._send(leg, quantity=amount // limit, limit_price=limit)
        if not limit and amount >= MIN_BUY:
            return self._send(leg, notional=amount)
        self.run.legs = [other for other in self.run.legs if other is not leg]
        self.run.notes[leg.symbol] = "not bought in full: too little cash, or under $1, was left"
        self.desk.journal.commit(self.run)
        return None

    def _send(
        self,
        leg: Leg,
        quantity: Decimal | None = None,
        notional: Decimal | None = None,
        limit_price: Decimal | None = None,
    ) -> OrderRecord:
        self._heed_pause()
        run, symbol, side = self.run, leg.symbol, leg.side
        name = client_id(run.id, symbol, side, self._attempts[symbol, side] + 1)
        record = OrderRecord(
            name, run.id, run.account, run.plan_number, symbol, side, self.desk.now, leg.price
        )
        record.quantity, record.notional, record.limit_price = quantity, notional, limit_price
        self._note(record)
        self.desk.send(record)
        return record

    def _resend(self, intent: OrderRecord, still_fits: bool) -> None:
        self._heed_pause()
        if still_fits and intent.sends < MAX_SENDS:
            self.desk.send(intent)
        else:
            self.desk.withdraw([intent])

    def _heed_pause(self) -> None:
        if self.desk.journal.pause() != (FLATTENED if self.run.kind == "flatten" else None):
            raise _Paused

    def _note(self, record: OrderRecord) -> None:
        self._attempts[record.symbol, record.side] += 1
        if record.plan_number == self.run.plan_number:
            self._orders[record.symbol].append(record)

    def _intent(self, leg: Leg) -> OrderRecord | None:
        orders = self._orders[leg.symbol]
        return orders[-1] if orders and orders[-1].status == "intent" else None

    def _shares_left(self, leg: Leg) -> Decimal:
        return (leg.quantity or ZERO) - sum(
            [order.filled_quantity for order in self._orders[leg.symbol]], ZERO
        )

    def _is_settled(self, leg: Leg) -> bool:
        orders = self._orders[leg.symbol]
        if leg.side == "sell" and not (orders and orders[-1].lasting):
            return leg.symbol not in self.desk.book.holdings or self._shares_left(leg) <= 0
        return bool(orders) and (orders[-1].status == "filled" or orders[-1].lasting)

    def _to_send(self, side: str) -> list[Leg]:
        return [
            leg for leg in self.run.legs if leg.side == side and self._needs_order(self._orders[leg.symbol])
        ]

    @staticmethod
    def _needs_order(orders: list[OrderRecord]) -> bool:
        if not orders or orders[-1].status == "intent":
            return True
        return (
            orders[-1].status not in ("open", "filled")
            and not orders[-1].lasting
            and len(orders) < MAX_ATTEMPTS
        )

    def _free_cash(self) -> Decimal:
        """The broker's cash, never its buying power, less what is not the bot's or is already committed."""
        return self.desk.broker.account().cash - self.desk.book.reserve - self.desk.committed_cash()
