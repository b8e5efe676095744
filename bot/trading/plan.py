"""From target weights to trades. Pure arithmetic: no broker, no clock."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from operator import attrgetter

from broker.base import MIN_BUY, ZERO, floor_cents, floor_shares
from storage.ledger.records import PlannedTrade


def plan_trades(
    targets: Mapping[str, float],
    holdings: Mapping[str, Decimal],
    prices: Mapping[str, Decimal],
    *,
    capital: float,
    frozen: Mapping[str, float],
    whole: Collection[str] = (),
    buffer: float = 0.0,
    min_trade: Decimal = MIN_BUY,
) -> list[PlannedTrade]:
    """Sales, then buys, each largest first.

    `frozen` holds the value of what must not be traded; every other symbol needs a price. Targets shrink
    together if they and the frozen holdings would leave less than `buffer` of `capital` in cash.
    """
    wanted = sum(weight for symbol, weight in targets.items() if symbol not in frozen) * capital
    room = max(capital * (1 - buffer) - sum(frozen.values()), 0.0)
    dollars = capital * min(1.0, room / wanted) if wanted > 0 else 0.0
    sales, buys, least_buy = [], [], max(min_trade, MIN_BUY)
    for symbol in sorted({*targets, *holdings}.difference(frozen)):
        held, price, weight = holdings.get(symbol, ZERO), prices[symbol], targets.get(symbol, 0.0)
        if held and not weight:
            sales.append(PlannedTrade(symbol, "sell", floor_cents(held * price), price, held))
            continue
        gap = Decimal(f"{weight * dollars:.2f}") - held * price
        if gap > 0:
            trade = _buy(symbol, floor_cents(gap), price, symbol in whole)
            if trade.amount >= least_buy:
                buys.append(trade)
        elif quantity := min(_shares(-gap, price, symbol in whole), held):
            amount = floor_cents(quantity * price)
            if amount >= min_trade:
                sales.append(PlannedTrade(symbol, "sell", amount, price, quantity))
    return [trade for side in (sales, buys) for trade in sorted(side, key=attrgetter("amount"), reverse=True)]


def fit_buys(
    trades: Sequence[PlannedTrade], cash: Decimal, fee_rate: Decimal, min_trade: Decimal
) -> list[PlannedTrade]:
    """The same trades, with every buy shrunk alike so that all of them and their fees fit `cash`."""
    cost = sum((trade.amount for trade in trades if trade.side == "buy"), ZERO) * (1 + fee_rate)
    if cost <= cash or not cost:
        return list(trades)
    share, least = max(cash, ZERO) / cost, max(min_trade, MIN_BUY)
    fitted = (trade if trade.side == "sell" else shrink(trade, trade.amount * share) for trade in trades)
    return [trade for trade in fitted if trade.side == "sell" or trade.amount >= least]


def shrink(buy: PlannedTrade, amount: Decimal) -> PlannedTrade:
    return _buy(buy.symbol, floor_cents(amount), buy.price, whole=buy.quantity is not None)


def _buy(symbol: str, amount: Decimal, price: Decimal, whole: bool) -> PlannedTrade:
    if not whole:
        return PlannedTrade(symbol, "buy", amount, price)
    quantity = amount // price
    return PlannedTrade(symbol, "buy", quantity * price, price, quantity)


def _shares(amount: Decimal, price: Decimal, whole: bool) -> Decimal:
    return amount // price if whole else floor_shares(amount / price)
