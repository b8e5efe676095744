"""Works through a run's plan: the sales, then buys that fit the cash they leave."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import ROUND_UP, Decimal

from msgspec.structs import replace

from bot.accounting.order_ids import client_id
from bot.trading.orders import OrderManager, cost_of
from bot.trading.plan import fit_buys
from bot.trading.runs import moved
from broker.base import CENT, MIN_BUY, ZERO, floor_cents
from storage.ledger.records import FLATTENED, UNFILLED_ORDERS, OrderRecord, PlannedTrade, Run
from storage.market.calendar import local_day

MAX_ATTEMPTS = 5  # for one trade in one session
MAX_SENDS = 3  # of one order whose replies are lost; then the other trades get their turn
LIMIT_SLACK = Decimal("1.01")  # a whole-share buy has a limit, so that its cost has a bound
# The broker values a market buy up to 4% above the price when it checks buying power.
AFTER_REFUSAL = Decimal("0.95")


class _Paused(Exception):
    pass


class Execution:
    """Everything here is derived from the journal, so a restart goes on exactly where a crash left off.

    `sender` names the portfolio in the orders' ids. No order is sent once `is_wanted` returns False.
    """

    def __init__(
        self, run: Run, manager: OrderManager, min_trade: Decimal, sender: str, is_wanted: Callable[[], bool]
    ) -> None:
        self.run, self.manager, self.min_trade = run, manager, min_trade
        self._sender, self._is_wanted = sender, is_wanted
        self._books, self._balance = manager.books, manager.books.balances[run.portfolio]
        self._attempts: dict[tuple[str, str], int] = defaultdict(int)  # in all plans
        self._orders: dict[str, list[OrderRecord]] = defaultdict(list)  # of the current plan
        self._batch: list[OrderRecord] = []  # neither committed nor sent yet
        self._note(manager.live.get(stored.client_id, stored) for stored in manager.journal.orders(run.id))

    def step(self) -> bool:
        """Send what can be sent now. True once there is nothing more to send or to wait for."""
        try:
            if self.run.state == "selling" and self._sell():
                run, today = self.run, local_day(self.manager.now)
                freed = max(min(run.surplus, self._balance.cash), ZERO)
                self._books.add(self._books.transfer(run.portfolio, today, -freed))
                trades = fit_buys(run.trades, self._free_cash(), self.manager.broker.fee_rate, self.min_trade)
                self.run = moved(run, "buying", trades=trades, surplus=run.surplus - freed)
                self.manager.commit(self.run)
            return self.run.state == "buying" and self._buy()
        except _Paused:
            return False
        finally:
            self.manager.commit()

    def unfinished(self) -> list[str]:
        """The symbols that are not yet at their targets: those `postponed`, and those with a queued order."""
        queued = [symbol for symbol, orders in self._orders.items() if _is_queued(orders)]
        return sorted({*self.postponed(), *queued})

    def postponed(self) -> list[str]:
        """Symbols that a later plan should trade. An unfinished sale leaves every buy short of cash."""
        run, held = self.run, self._balance.shares
        left = [trade for trade in run.trades if not self._is_settled(trade)]
        symbols = {*run.waiting, *run.postponed}
        symbols.update(trade.symbol for trade in left if not _is_queued(self._orders[trade.symbol]))
        if any(trade.side == "sell" for trade in left) or any(symbol in held for symbol in run.waiting):
            sold = {trade.symbol for trade in run.trades if trade.side == "sell"}
            symbols.update(symbol for symbol, weight in run.targets.items() if weight and symbol not in sold)
        return sorted(symbols)

    def has_filled(self) -> bool:
        """Whether the present plan has traded anything."""
        return any(order.filled_quantity for orders in self._orders.values() for order in orders)

    def refusals(self) -> list[OrderRecord]:
        return [orders[-1] for orders in self._orders.values() if orders and orders[-1].refusal]

    def _sell(self) -> bool:
        trades, stuck, size = self._to_send("sell"), [], self.manager.broker.batch_size
        positions = self.manager.broker.positions() if trades else {}
        for trade in trades:
            if len(self._batch) >= size:
                self._send_batch()
            position = positions.get(trade.symbol)
            # Never more than the bot bought, nor than the account has: a sale beyond that is a short.
            most = min(self._balance.shares.get(trade.symbol, ZERO), position.available if position else ZERO)
            if intent := self._intent(trade):
                self._resend(intent, still_fits=(intent.quantity or ZERO) <= most)
            elif (quantity := min(self._shares_left(trade), most)) > 0:
                self._queue(trade, quantity)
            else:
                stuck.append(trade)
                self._remark(trade, "not sold: the shares are gone, or held for another order")
        self._send_batch()
        return not self.manager.live and self._to_send("sell") == stuck

    def _buy(self) -> bool:
        trades, with_fee = self._to_send("buy"), 1 + self.manager.broker.fee_rate
        cash, queued, size = self._free_cash() if trades else ZERO, ZERO, self.manager.broker.batch_size
        for trade in trades:
            limit, wanted = self._left_to_buy(trade)
            most = wanted * with_fee + CENT  # a fee may be rounded up
            # A buy that may have to be cut must know what those before it have really cost.
            if queued + most > cash or self._orders[trade.symbol] or len(self._batch) >= size:
                cash, queued = cash - _spent(self._send_batch(), with_fee), ZERO
            if intent := self._intent(trade):  # its cost is already set aside
                self._resend(intent, still_fits=cash >= 0)
            else:
                self._queue_buy(trade, limit, wanted, cash / with_fee)
                queued += most
        self._send_batch()
        return not self.manager.live and not self._to_send("buy")

    def _left_to_buy(self, trade: PlannedTrade) -> tuple[Decimal | None, Decimal]:
        """The limit price, if it is for whole shares, and the dollars."""
        if trade.quantity is None:
            left = trade.amount
            for order in self._orders[trade.symbol]:
                left -= order.filled_value
            return None, left
        limit = (trade.price * LIMIT_SLACK).quantize(CENT, ROUND_UP)
        return limit, self._shares_left(trade) * limit

    def _queue_buy(self, trade: PlannedTrade, limit: Decimal | None, wanted: Decimal, room: Decimal) -> None:
        orders = self._orders[trade.symbol]
        refused = bool(orders and orders[-1].refusal)
        if self.manager.live and (refused or wanted > room):
            return  # the cash is only known for sure once no order is open
        amount = floor_cents(min(wanted, room * AFTER_REFUSAL if refused else room))
        if limit and amount >= limit:
            self._queue(trade, amount // limit, None, limit)
        elif not limit and amount >= MIN_BUY:
            self._queue(trade, None, amount)
        else:
            self.run = replace(self.run, trades=[other for other in self.run.trades if other is not trade])
            self._remark(trade, "not bought in full: too little cash, or under $1, was left")

    def _queue(
        self,
        trade: PlannedTrade,
        quantity: Decimal | None,
        notional: Decimal | None = None,
        limit: Decimal | None = None,
    ) -> None:
        run, symbol, side, now = self.run, trade.symbol, trade.side, self.manager.now
        name = client_id(self._sender, run.id, symbol, side, self._attempts[symbol, side] + 1)
        self._batch.append(
            OrderRecord(
                name,
                run.id,
                run.account,
                run.portfolio,
                run.plan_number,
                symbol,
                side,
                now,
                trade.price,
                quantity,
                notional,
                limit,
            )
        )

    def _send_batch(self) -> list[OrderRecord]:
        batch, self._batch = self._batch, []
        if batch:
            self._heed_pause()
            self._note(batch)
            self.manager.send(batch)
        return batch

    def _resend(self, intent: OrderRecord, still_fits: bool) -> None:
        self._heed_pause()
        if still_fits and intent.sends < MAX_SENDS:
            self.manager.send([intent])
        else:
            self.manager.withdraw([intent])

    def _remark(self, trade: PlannedTrade, note: str) -> None:
        if self.run.notes.get(trade.symbol) != note:
            self.run = replace(self.run, notes=self.run.notes | {trade.symbol: note})
            self.manager.commit(self.run)

    def _heed_pause(self) -> None:
        pause = self.manager.journal.pause(self.run.portfolio)
        if (pause and pause.reason) != (
            FLATTENED if self.run.kind == "flatten" else None
        ) or not self._is_wanted():
            raise _Paused

    def _note(self, records: Iterable[OrderRecord]) -> None:
        for record in records:
            self._attempts[record.symbol, record.side] += 1
            if record.plan_number == self.run.plan_number:
                self._orders[record.symbol].append(record)

    def _intent(self, trade: PlannedTrade) -> OrderRecord | None:
        orders = self._orders[trade.symbol]
        return orders[-1] if orders and orders[-1].status == "intent" else None

    def _shares_left(self, trade: PlannedTrade) -> Decimal:
        left = trade.quantity or ZERO
        for order in self._orders[trade.symbol]:
            left -= order.filled_quantity
        return left

    def _is_settled(self, trade: PlannedTrade) -> bool:
        if trade.side == "sell":
            return trade.symbol not in self._balance.shares or self._shares_left(trade) <= 0
        orders = self._orders[trade.symbol]
        return bool(orders) and orders[-1].status == "filled"

    def _to_send(self, side: str) -> list[PlannedTrade]:
        return [
            trade
            for trade in self.run.trades
            if trade.side == side and self._needs_order(self._orders[trade.symbol])
        ]

    @staticmethod
    def _needs_order(orders: list[OrderRecord]) -> bool:
        if not orders or orders[-1].status == "intent":
            return True
        return (
            orders[-1].status not in ("open", "queued", "filled")
            and not orders[-1].permanent
            and len(orders) < MAX_ATTEMPTS
        )

    def _free_cash(self) -> Decimal:
        """The portfolio's cash, never buying power, less what the broker lacks or open buys may spend."""
        booked = sum((balance.cash for balance in self._books.balances.values()), ZERO)
        lacking = max(booked - self.manager.broker.account().cash, ZERO)
        return self._balance.cash - lacking - self.manager.committed_cash()


def _is_queued(orders: list[OrderRecord]) -> bool:
    return bool(orders) and orders[-1].status == "queued"


def _spent(buys: Iterable[OrderRecord], with_fee: Decimal) -> Decimal:
    """What the buys have cost, or may yet cost."""
    return sum(
        (
            cost_of(buy) * with_fee if buy.status in UNFILLED_ORDERS else buy.filled_value + buy.fee
            for buy in buys
        ),
        ZERO,
    )
