"""Alpaca's JSON, to and from the broker's types.

Only the fields that matter are read, and unknown values are tolerated. Where a guess could cost money
(no cash, no quantity) these functions raise, and the caller reports a BrokerFault.
"""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from broker.base import (
    CENT,
    ZERO,
    Account,
    Asset,
    Clock,
    CorporateAction,
    Order,
    OrderRefused,
    OrderRequest,
    OrderStatus,
    Position,
    Session,
    floor_cents,
    floor_shares,
)

Row = dict[str, Any]

NEW_YORK = ZoneInfo("America/New_York")
FINAL: dict[str, OrderStatus] = {
    "filled": "filled",
    "canceled": "canceled",
    "expired": "expired",
    "rejected": "rejected",
}
# Named one by one, so that a holding of a class not yet invented is still seen.
NOT_STOCK = {"crypto", "crypto_perp", "us_option", "treasury", "corporate"}
BLOCKING_FLAGS = ("account_blocked", "trading_blocked", "trade_suspended_by_user")
CLOSED_ACCOUNT = {"INACTIVE", "REJECTED", "ACCOUNT_CLOSED", "ACCOUNT_CLOSED_PENDING"}
ACTION_TYPES = (
    *("forward_split", "reverse_split", "stock_dividend", "name_change", "spin_off"),
    *("cash_merger", "stock_merger", "stock_and_cash_merger", "worthless_removal"),
)
# Error codes are shared between unrelated refusals, so only the message tells them apart.
TEMPORARY_REFUSALS = ("insufficient", "wash trade", "position intent", "halt", "market hours")
PERMANENT_REFUSALS = ("not found", "not active", "not tradable", "not fractionable", "must be >=")


def to_alpaca(symbol: str) -> str:
    return symbol.replace("-", ".")


def to_yahoo(symbol: str) -> str:
    return symbol.replace(".", "-")


def order_body(request: OrderRequest) -> dict[str, str]:
    body = {
        "client_order_id": request.client_id,
        "symbol": to_alpaca(request.symbol),
        "side": request.side,
        "type": "market" if request.limit_price is None else "limit",
        "time_in_force": "day",
    }
    if request.quantity is not None:
        body["qty"] = _plain(floor_shares(request.quantity))
    if request.notional is not None:
        body["notional"] = _plain(floor_cents(request.notional))
    if request.limit_price is not None:
        body["limit_price"] = _plain(request.limit_price)
    if request.side == "sell":
        body["position_intent"] = "sell_to_close"  # else a sale of shares that are gone opens a short
    return body


def refusal(status: int, reason: str) -> OrderRefused:
    text = reason.lower()
    temporary = any(words in text for words in TEMPORARY_REFUSALS)
    # Otherwise, a 403 is about the account's state, and a 422 about the order itself.
    permanent = any(words in text for words in PERMANENT_REFUSALS) or status != 403
    return OrderRefused(reason, permanent=permanent and not temporary)


def rows(reply: Any) -> list[Row]:
    """Anything but a list must not pass for an empty one."""
    if not isinstance(reply, list):
        raise TypeError("expected a list")
    return reply


def clock(row: Row) -> Clock:
    return Clock(_moment(row["timestamp"]), row["is_open"] is True)


def sessions(reply: Any) -> list[Session]:
    def at(row: Row, bell: str) -> datetime:
        return datetime.combine(day_of(row["date"]), time.fromisoformat(row[bell]), NEW_YORK).astimezone(UTC)

    return sorted(Session(day_of(row["date"]), at(row, "open"), at(row, "close")) for row in rows(reply))


def account(row: Row) -> Account:
    blocked = any(row.get(flag) for flag in BLOCKING_FLAGS) or row.get("status") in CLOSED_ACCOUNT
    return Account(row["id"], _number(row["cash"]), blocked)


def positions(reply: Any) -> dict[str, Position]:
    return {to_yahoo(row["symbol"]): _position(row) for row in rows(reply) if _is_stock(row)}


def _position(row: Row) -> Position:
    quantity = _number(row["qty"])
    available = _number(row.get("qty_available", quantity) or quantity)
    if row.get("side") == "short":
        quantity, available = -abs(quantity), -abs(available)
    return Position(quantity, available, positive(row.get("current_price")))


def asset(row: Row) -> Asset:
    ended = row.get("status") == "inactive"
    tradable = row.get("tradable") is not False and not ended and _is_stock(row)
    return Asset(tradable, bool(row.get("fractionable")), ended)


def assets(reply: Any) -> dict[str, Asset]:
    """The list names a symbol twice after a change of CUSIP or of company. The row in use wins."""
    found: dict[str, Asset] = {}
    for row in rows(reply):
        if (symbol := symbol_in(row, "symbol")) and (
            symbol not in found or found[symbol].ended or asset(row).tradable
        ):
            found[symbol] = asset(row)
    return found


def trades(reply: Row) -> dict[str, tuple[datetime, Decimal]]:
    return {
        to_yahoo(symbol): (_moment(row["t"]), price)
        for symbol, row in (reply["trades"] or {}).items()
        if row and row.get("t") and (price := positive(row.get("p")))
    }


def bars(reply: Row) -> tuple[list[tuple[str, Row]], str | None]:
    """A page of bars, each with its symbol, and the next page's token."""
    found = [
        (to_yahoo(symbol), {"t": bar["t"]} | {key: float(bar[key]) for key in "ohlcv"})
        for symbol, listed in (reply["bars"] or {}).items()
        for bar in listed or ()
    ]
    return found, reply.get("next_page_token")


def is_stock_order(row: Row) -> bool:
    """Whether a row of the list can be booked. An order of several legs has neither symbol nor side."""
    is_whole = row.get("id") and row.get("symbol") and submitted_at(row)
    return _is_stock(row) and bool(is_whole) and row.get("side") in ("buy", "sell")


def submitted_at(row: Row) -> datetime | None:
    when = row.get("submitted_at") or row.get("created_at") or row.get("updated_at")
    return _moment(when) if when else None


def order(row: Row) -> Order:
    if not (submitted := submitted_at(row)):
        raise KeyError("submitted_at")
    status = FINAL.get(row.get("status", ""), "open")
    quantity = positive(row.get("filled_qty"))
    price = positive(row.get("filled_avg_price"))
    if status == "filled":
        quantity = quantity or positive(row.get("qty"))
    if not (quantity and price):
        if quantity or status == "filled":  # a fill cannot be booked until it has both
            status = "open"
        quantity = price = ZERO
    return Order(
        id=row["id"],
        client_id=row.get("client_order_id") or "",
        symbol=to_yahoo(row["symbol"]),
        side=row["side"],
        status=status,
        filled_quantity=quantity,
        filled_value=(quantity * price).quantize(CENT),  # cash moves in cents
        fee=ZERO,
        submitted_at=submitted,
        filled_at=_moment(row["filled_at"]) if row.get("filled_at") else None,
    )


def corporate_actions(reply: Row) -> Iterator[CorporateAction]:
    """An announcement that is still incomplete is left for a later day."""
    groups = reply["corporate_actions"] or {}
    for kind in ACTION_TYPES:
        for row in groups.get(f"{kind}s") or ():
            symbol = symbol_in(row, "symbol", "old_symbol", "source_symbol", "acquiree_symbol")
            if symbol and (day := row.get("ex_date") or row.get("effective_date") or row.get("process_date")):
                yield from _actions(kind, symbol, day_of(day), row)


def _actions(kind: str, symbol: str, day: date, row: Row) -> Iterator[CorporateAction]:
    def per_share(new: str, old: str) -> Decimal:
        return (positive(row.get(new)) or ZERO) / (positive(row.get(old)) or 1)

    other, rate = symbol_in(row, "new_symbol", "acquirer_symbol"), positive(row.get("rate"))
    if kind == "worthless_removal":
        yield CorporateAction(symbol, day, "removal")
    elif kind == "cash_merger":
        if rate:
            yield CorporateAction(symbol, day, "merger", cash=rate)
    elif kind.endswith("merger"):
        if other and (ratio := per_share("acquirer_rate", "acquiree_rate")):
            cash = per_share("cash_rate", "acquiree_rate")
            if other == symbol:  # the merged company goes on under this ticker
                yield CorporateAction(symbol, day, "merger", ratio, cash=cash)
            else:
                yield CorporateAction(symbol, day, "merger", ZERO, other, ratio, cash)
    elif kind == "spin_off":
        if other and (ratio := per_share("new_rate", "source_rate")):
            yield CorporateAction(symbol, day, "spin_off", Decimal(1), other, ratio)
    else:
        # A stock dividend's rate is sometimes the new shares and sometimes the total: prices decide.
        ratios = [1 + rate, rate] if rate and rate > 1 else [1 + rate] if rate else []
        for ratio in ratios or [per_share("new_rate", "old_rate")]:
            if ratio not in (0, 1):
                yield CorporateAction(symbol, day, "split", ratio)
        if other and other != symbol:
            yield CorporateAction(symbol, day, "rename", ZERO, other, Decimal(1))


def symbol_in(row: Row, *names: str) -> str | None:
    return next((to_yahoo(row[name]) for name in names if row.get(name)), None)


def _is_stock(row: Row) -> bool:
    return (row.get("asset_class") or row.get("class")) not in NOT_STOCK


def _plain(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def _number(value: Any) -> Decimal:
    number = Decimal(str(value))
    if not number.is_finite():
        raise ValueError("expected a finite number")
    return number


def number_or_zero(value: Any) -> Decimal:
    return _number(value) if value else ZERO


def positive(value: Any) -> Decimal | None:
    try:
        return number if (number := _number(value)) > 0 else None
    except ArithmeticError, ValueError:
        return None


def day_of(text: str) -> date:
    return date.fromisoformat(text[:10])


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
