"""From target weights to trades. Pure arithmetic: no broker, no clock."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from operator import attrgetter

from broker.base import MIN_BUY, ZERO, floor_cents, floor_shares
from storage.ledger.records import Leg


def plan_legs(
    targets: Mapping[str, float],
    holdings: Mapping[str, Decimal],
    prices: Mapping[str, Decimal],
    *,
    capital: float,
    frozen: Mapping[str, float],
    whole: Collection[str] = (),
    buffer: float = 0.0,
    min_trade: Decimal = MIN_BUY,
) -> list[Leg]:
    """Sales, then buys, each largest first.

    `frozen` holds the value of what must not be traded; every other symbol needs a price. Targets shrink
    together if they and the frozen holdings would leave less than `buffer` of `capital` in cash.
    """
    wanted = sum(weight for symbol, weight in targets.items() if symbol not in frozen) * capital
    room = max(capital * (1 - buffer) - sum(frozen.values()), 0.0)
    dollars = capital * min(1.0, room / wanted) if wanted > 0 else 0.0
    legs, least_buy = [], max(min_trade, MIN_BUY)
    for symbol in sorted({*targets, *holdings}.difference(frozen)):
        held, price, weight = holdings.get(symbol, ZERO), prices[symbol], targets.get(symbol, 0.0)
        if held and not weight:
            legs.append(Leg(symbol, "sell", floor_cents(held * price), price, held))
            continue
        gap = Decimal(f"{weight * dollars:.2f}") - held * price
        if gap > 0:
            leg = _buy(symbol, floor_cents(gap), price, symbol in whole)
            if leg.amount >= least_buy:
                legs.append(leg)
        elif quantity := min(_shares(-gap, price, symbol in whole), held):
            amount = floor_cents(quantity * price)
            if amount >= min_trade:
                legs.append(Leg(symbol, "sell", amount, price, quantity))
    legs.sort(key=attrgetter("side", "amount"), reverse=True)
    return legs


def fit_buys(legs: Sequence[Leg], cash: Decimal, fee_rate: Decimal, min_trade: Decimal) -> list[Leg]:
    """The same legs, with every buy shrunk alike so that all of them and their fees fit `cash`."""
    cost = sum((leg.amount for leg in legs if leg.side == "buy"), ZERO) * (1 + fee_rate)
    if cost <= cash or not cost:
        return list(legs)
    share, least = max(cash, ZERO) / cost, max(min_trade, MIN_BUY)
    fitted = (leg if leg.side == "sell" else shrink(leg, leg.amount * share) for leg in legs)
    return [leg for leg in fitted if leg.side == "sell" or leg.amount >= least]


def shrink(buy: Leg, amount: Decimal) -> Leg:
    return _buy(buy.symbol, floor_cents(amount), buy.price, whole=buy.quantity is not None)


def _buy(symbol: str, amount: Decimal, price: Decimal, whole: bool) -> Leg:
    if not whole:
        return Leg(symbol, "buy", amount, price)
    quantity = amount // price
    return Leg(symbol, "buy", quantity * price, price, quantity)


def _shares(amount: Decimal, price: Decimal, whole: bool) -> Decimal:
    return amount // price if whole else floor_shares(amount / price)
