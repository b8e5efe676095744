"""The trading host's endpoints."""

from datetime import date
from itertools import dropwhile, islice

from storage.market.calendar import NEW_YORK
from tests.fakes.alpaca.exchange import CENT
from tests.fakes.alpaca.market import as_day
from tests.fakes.alpaca.messages import Refusal, dashed, dotted, read_stamp, stamp, text, uuid_of

NOT_FOUND = 40410000
OPTION = "AAPL300118C00200000"
UNTRACKED_GAINS = ("pl", "plpc", "intraday_pl", "intraday_plpc")
CASH_TYPES = ("ACATC", "CFEE", "CGD", "CSD", "CSW", "FEE", "INT", "JNLC", "PTC", "PTR")
DIVIDEND_TYPES = ("DIV", "DIVCGL", "DIVCGS", "DIVFEE", "DIVFT", "DIVNRA", "DIVROC", "DIVTW", "DIVTXEX")
ACTIVITY_TYPES = {*CASH_TYPES, *DIVIDEND_TYPES, "FILL", "MA", "NC", "REORG", "SPIN", "SPLIT"}
# What is left in the list of stocks long gone: a suffix, a CUSIP or an internal code in place of a ticker.
RELICS = ("ZZQ_DELISTED", "ZZQ.A_DELISTED", "99887z104", "Z004455")


def clock(fake, request):
    local = fake.now.astimezone(NEW_YORK).isoformat(timespec="microseconds")
    return {
        "timestamp": f"{local[:26]}000{local[26:]}",
        "is_open": fake.is_open,
        "next_open": fake.next_open().astimezone(NEW_YORK).isoformat(),
        "next_close": fake.coming_session()[2].astimezone(NEW_YORK).isoformat(),
    }


def calendar(fake, request):
    start, end = as_day(request.query.get("start", date.min)), as_day(request.query.get("end", date.max))
    sessions = fake.sessions(start, end)
    settlements = [day for day, _, _ in fake.sessions(start, date.max)[1 : len(sessions) + 1]]
    return [
        {
            "date": day.isoformat(),
            "open": f"{opens.astimezone(NEW_YORK):%H:%M}",
            "close": f"{closes.astimezone(NEW_YORK):%H:%M}",
            "session_open": "0400",
            "session_close": "2000",
            "settlement_date": settles.isoformat(),
        }
        for (day, opens, closes), settles in zip(sessions, settlements, strict=False)
    ]


def account(fake, request):
    values = [fake.value(symbol) for symbol in fake.positions]
    return {
        "id": fake.account_id,
        "account_number": fake.account_number,
        "status": "UNDER_REVIEW" if fake.odd_values else "ACTIVE",
        "currency": "USD",
        "cash": text(fake.cash),
        "equity": text(fake.equity.quantize(CENT)),
        "buying_power": text(fake.buying_power.quantize(CENT)),
        "multiplier": str(fake.multiplier),
        "long_market_value": text(sum(value for value in values if value > 0)),
        "short_market_value": text(sum(value for value in values if value < 0)),
        "shorting_enabled": True,
        "account_blocked": False,
        "trading_blocked": fake.blocked,
        "trade_suspended_by_user": False,
        "transfers_blocked": False,
        "admin_configurations": {},
        "crypto_tier": 1,
    }


def positions(fake, request):
    rows = [] if fake.hide_positions else [_position(fake, symbol) for symbol in sorted(fake.positions)]
    if fake.odd_values:
        rows.append({"symbol": "BTCUSD", "asset_class": "crypto", "qty": "0.5", "side": "long"})
        rows.append({"symbol": OPTION, "asset_class": "us_option", "qty": "-1", "side": "short"})
    return rows


def _position(fake, symbol):
    price, value = text(fake.prices.get(symbol, 0)), text(fake.value(symbol))
    return {
        "asset_id": uuid_of(symbol),
        "symbol": dotted(symbol),
        "exchange": _exchange(fake),
        "asset_class": _asset_class(fake),
        "asset_marginable": True,
        "qty": text(fake.positions[symbol]),
        "qty_available": text(fake.available(symbol)),
        "side": "long" if fake.positions[symbol] > 0 else "short",
        **dict.fromkeys(("current_price", "lastday_price", "avg_entry_price"), price),
        **dict.fromkeys(("market_value", "cost_basis"), value),
        **{f"unrealized_{name}": "0" for name in UNTRACKED_GAINS},
        "change_today": "0",
    }


def _exchange(fake):
    return "TXSE_NEW" if fake.odd_values else "NASDAQ"


def _asset_class(fake):
    return "us_equity_v2" if fake.odd_values else "us_equity"


def assets(fake, request):
    """Every third symbol also has the inactive row of an earlier security, before its own or after it."""
    rows = [_inactive(name) for name in RELICS]
    for place, symbol in enumerate(fake.assets):
        own, earlier = [asset(fake, request, dotted(symbol))], [_inactive(dotted(symbol))]
        rows += {0: earlier + own, 3: own + earlier}.get(place % 6, own)
    rows += fake.other_assets
    return [row for row in rows if request.query.get("status", row["status"]) == row["status"]]


def _inactive(name):
    """In the shape of years ago, with no `name` and no `fractionable`."""
    flags = dict.fromkeys(("tradable", "marginable", "shortable", "easy_to_borrow"), False)
    identity = {"id": uuid_of("old", name), "class": "us_equity", "exchange": "NYSEARCA", "symbol": name}
    return identity | {"status": "inactive"} | flags


def asset(fake, request, name):
    if not (listing := fake.assets.get(dashed(name))):
        raise Refusal(404, NOT_FOUND, f"asset not found for {name}")
    return {
        "id": uuid_of(dashed(name)),
        "class": _asset_class(fake),
        "exchange": _exchange(fake),
        "symbol": name,
        "name": f"{name} Common Stock",
        "status": "active" if listing.active else "inactive",
        "tradable": listing.tradable and listing.active,
        "fractionable": listing.fractionable,
        "marginable": True,
        "shortable": True,
    } | ({} if fake.odd_values else {"easy_to_borrow": True})


def submit(fake, request):
    order = fake.accept(request.body or {})
    if order.plan.in_reply:
        fake.advance(0)
    reply = _order(fake, order)
    if order.status == "pending_new":
        order.status = "new"
    return reply


def orders(fake, request):
    query = request.query
    cursor = query.get("before_order_id") or query.get("after_order_id")
    if cursor and len({"before_order_id", "after_order_id", "after", "until"} & query.keys()) > 1:
        raise Refusal(422, 40010001, "an order id cursor cannot be combined with another bound")
    found = fake.orders
    if cursor:
        index = found.index(_known(fake.by_id, cursor))
        found = found[:index] if "before_order_id" in query else found[index + 1 :]
    status = query.get("status", "open")
    if status != "all":
        found = [order for order in found if order.is_open == (status == "open")]
    if "after" in query:
        after = read_stamp(query["after"])
        found = [order for order in found if order.submitted_at > after]
    if "until" in query:
        until = read_stamp(query["until"])
        found = [order for order in found if order.submitted_at < until]
    limit = min(int(query.get("limit", 50)), 500)
    rows = [_order(fake, o) for o in islice(found if query.get("direction") == "asc" else found[::-1], limit)]
    if fake.odd_values and len(rows) < limit:
        common = {"status": "new", "submitted_at": stamp(fake.now)}
        rows.append(
            common | {"id": uuid_of("coin"), "asset_class": "crypto", "symbol": "BTC/USD", "side": "buy"}
        )
        rows.append(common | {"id": uuid_of("spread"), "order_class": "mleg", "symbol": "", "side": ""})
    return rows


def order_by_id(fake, request, order_id):
    return _order(fake, _known(fake.by_id, order_id))


def order_by_client_id(fake, request):
    return _order(fake, _known(fake.by_client_id, request.query.get("client_order_id")))


def cancel(fake, request, order_id):
    fake.cancel(_known(fake.by_id, order_id))


def _known(table, key):
    if key not in table:
        raise Refusal(404, NOT_FOUND, f"order not found for {key}")
    return table[key]


def _order(fake, order):
    submitted, ended = stamp(order.submitted_at), stamp(order.ended_at)
    return {
        "id": order.id,
        "client_order_id": order.client_id,
        "created_at": submitted,
        "submitted_at": submitted,
        "updated_at": ended or submitted,
        "expires_at": stamp(order.expires_at),
        **{f"{end}_at": ended if order.status == end else None for end in ("filled", "canceled", "expired")},
        "replaces": order.replaces,
        "replaced_by": order.replaced_by,
        "asset_id": uuid_of(order.symbol),
        "symbol": dotted(order.symbol),
        "asset_class": _asset_class(fake),
        "qty": text(order.quantity),
        "notional": text(order.notional),
        "filled_qty": text(order.filled_quantity),
        "filled_avg_price": text(order.average_price),
        "order_class": "",
        **dict.fromkeys(("failed_at", "replaced_at", "stop_price", "trail_price", "hwm")),
        "type": order.body["type"],
        "side": order.side,
        "time_in_force": order.body.get("time_in_force"),
        "limit_price": text(order.limit_price),
        "status": "pending_review" if fake.odd_values and order.is_open else order.status,
        "extended_hours": False,
        "legs": None,
    }


def activities(fake, request):
    query = request.query
    if {"activity_types", "category"} <= query.keys():
        raise Refusal(422, 40010001, "category cannot be combined with activity_types")
    if unknown := set(query.get("activity_types", "FILL").split(",")) - ACTIVITY_TYPES:
        raise Refusal(422, 40010001, f"invalid activity type: {min(unknown)}")
    rows = fake.activities if query.get("direction") == "asc" else fake.activities[::-1]
    if "page_token" in query:
        rows = list(dropwhile(lambda row: row["id"] != query["page_token"], rows))[1:]
    if "activity_types" in query:
        rows = [row for row in rows if row["activity_type"] in query["activity_types"].split(",")]
    if query.get("category") == "trade_activity":
        rows = []
    if "after" in query:
        rows = [row for row in rows if read_stamp(row["created_at"]) > read_stamp(query["after"])]
    return rows[: min(int(query.get("page_size", 100)), 100)]


# A path that ends in a slash passes the rest on as an argument.
ROUTES = {
    ("GET", "/v2/clock"): clock,
    ("GET", "/v2/calendar"): calendar,
    ("GET", "/v2/account"): account,
    ("GET", "/v2/account/activities"): activities,
    ("GET", "/v2/positions"): positions,
    ("GET", "/v2/assets"): assets,
    ("GET", "/v2/assets/"): asset,
    ("POST", "/v2/orders"): submit,
    ("GET", "/v2/orders"): orders,
    ("GET", "/v2/orders/"): order_by_id,
    ("GET", "/v2/orders:by_client_order_id"): order_by_client_id,
    ("DELETE", "/v2/orders/"): cancel,
}
