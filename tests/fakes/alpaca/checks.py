"""Why Alpaca refuses an order, in its own words."""

import re
from decimal import Decimal

from tests.fakes.alpaca.messages import Refusal, dashed, text

INVALID, MALFORMED, FORBIDDEN = 42210000, 40010001, 40310000
PLAIN_NUMBER = re.compile(r"\d+(\.\d+)?")


def read_amounts(body):
    """Quantity, notional and limit price. Stricter than Alpaca, which also takes floats."""
    if body.get("side") not in ("buy", "sell") or body.get("type") not in ("market", "limit"):
        raise Refusal(422, MALFORMED, "invalid side or order type")
    if len(body.get("client_order_id", "")) > 128:
        raise Refusal(422, MALFORMED, "client_order_id must be no more than 128 characters")
    if ("qty" in body) == ("notional" in body):
        raise Refusal(422, MALFORMED, "qty or notional is required, and only one")
    if ("limit_price" in body) != (body["type"] == "limit"):
        raise Refusal(422, MALFORMED, "limit orders, and no others, require a limit price")
    quantity, notional, limit = (_amount(body, name) for name in ("qty", "notional", "limit_price"))
    if quantity and _decimals(quantity) > 9:
        raise Refusal(422, INVALID, "qty must be limited to 9 decimal places")
    if notional and _decimals(notional) > 2:
        raise Refusal(422, INVALID, "notional value must be limited to 2 decimal places")
    if notional and notional < 1:
        raise Refusal(422, INVALID, "notional amount must be >= 1.00")
    if limit and _decimals(limit) > (2 if limit >= 1 else 4):
        message = (
            f"invalid limit_price {limit}. sub-penny increment does not fulfill minimum pricing criteria"
        )
        raise Refusal(422, INVALID, message)
    return quantity, notional, limit


def _amount(body, name):
    if name not in body:
        return None
    if not (isinstance(body[name], str) and PLAIN_NUMBER.fullmatch(body[name]) and Decimal(body[name])):
        raise Refusal(422, MALFORMED, f"{name} must be > 0")
    return Decimal(body[name])


def _decimals(number):
    return -number.normalize().as_tuple().exponent


def check(exchange, order):
    if spent := exchange.by_client_id.get(order.client_id):
        raise Refusal(422, INVALID if spent.is_open else MALFORMED, "client_order_id must be unique")
    oversold = order.side == "sell" and exchange.remaining(order) > exchange.available(order.symbol)
    if oversold and not order.manual:
        exchange.oversells.append(order.body)
    if exchange.blocked:
        raise Refusal(403, FORBIDDEN, "account is not authorized to trade")
    _check_asset(exchange, order)
    for other in exchange.open_orders:
        if other.symbol == order.symbol and other.side != order.side:
            raise Refusal(
                403,
                FORBIDDEN,
                "potential wash trade detected. use complex orders",
                existing_order_id=other.id,
                reject_reason="opposite side market/stop order exists",
            )
    if order.side == "buy":
        _check_cost(exchange, order)
    elif oversold:
        _check_short(exchange, order)


def _check_asset(exchange, order):
    name = order.body["symbol"]
    listing = exchange.assets.get(dashed(name))
    if not listing:
        raise Refusal(422, INVALID, f'asset "{name}" not found')
    if not listing.active:
        raise Refusal(422, MALFORMED, f"asset {name} is not active")
    if not listing.tradable:
        raise Refusal(422, INVALID, f'asset "{name}" is not tradable')
    if order.is_fractional and not listing.fractionable:
        raise Refusal(403, FORBIDDEN, f'asset "{name}" is not fractionable')
    if order.is_fractional and order.body.get("time_in_force") != "day":
        raise Refusal(422, INVALID, "fractional orders must be DAY orders")


def _check_cost(exchange, order):
    cost, power = exchange.cost(order), exchange.buying_power
    if order.is_fractional and 0 < cost < 1:
        raise Refusal(403, FORBIDDEN, "cost basis must be >= minimal amount of order 1")
    if cost > power:
        raise Refusal(
            403, FORBIDDEN, "insufficient buying power", buying_power=text(power), cost_basis=text(cost)
        )


def _check_short(exchange, order):
    held, free = exchange.positions.get(order.symbol, 0), exchange.available(order.symbol)
    if held > 0:
        wanted = text(exchange.remaining(order))
        raise Refusal(
            403,
            FORBIDDEN,
            f"insufficient qty available for order (requested: {wanted}, available: {text(free)})",
            available=text(free),
            existing_qty=text(held),
            held_for_orders=text(held - free),
        )
    if exchange.honour_position_intent and order.body.get("position_intent") == "sell_to_close":
        raise Refusal(
            422, INVALID, "position intent mismatch, inferred: sell_to_open, specified: sell_to_close"
        )
    if order.is_fractional:
        raise Refusal(422, INVALID, "fractional orders cannot be sold short")
