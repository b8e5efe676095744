"""The market data host's endpoints, as the free plan sees them."""

import re
from datetime import datetime, time, timedelta
from fractions import Fraction
from functools import cache
from hashlib import blake2b
from math import prod

from storage.market.calendar import NEW_YORK
from tests.fakes.alpaca.market import Announcement, as_day
from tests.fakes.alpaca.messages import Refusal, dashed, dotted, read_stamp, stamp, uuid_of

VALID_SYMBOL = re.compile(r"[A-Z]+(\.[A-Z]+)?|[A-Z][A-Z0-9]+")
IEX_SHARE = 0.03
IEX_NOISE, IEX_GAPS = 0.004, 0.08  # how far its last trade is from the close, and the share of days with none
SIP_DELAY = timedelta(minutes=15)
CUSIP = "000000000"


def latest_trades(fake, request):
    symbols = _symbols(request)
    if request.query.get("feed", "iex") != "iex":
        raise _not_subscribed()
    common = {"s": 100, "x": "V", "i": 1, "c": ["@"], "z": "C"}
    return {
        "trades": {
            dotted(symbol): {"t": stamp(fake.last_trade_time(symbol)), "p": float(fake.prices[symbol])}
            | common
            for symbol in symbols
            if symbol in fake.prices
        }
    }


def bars(fake, request):
    query = request.query
    if query.get("timeframe") not in ("1Day", "1D"):
        raise Refusal(400, None, "invalid timeframe")
    feed, adjustments = query.get("feed", "sip"), set(query.get("adjustment", "raw").split(","))
    start = read_stamp(query.get("start", fake.today.isoformat()))
    end = _end(query["end"]) if "end" in query else fake.now - SIP_DELAY
    if feed == "sip" and (end > fake.now - SIP_DELAY or not fake.sip_history):
        raise _not_subscribed()
    if not fake.serves_bars:
        raise Refusal(403, None, "forbidden")
    first = (start - timedelta(microseconds=1)).astimezone(NEW_YORK).date() + timedelta(days=1)
    last = min(end, fake.now - timedelta(hours=9.5)).astimezone(NEW_YORK).date()
    found = [
        (symbol, day)
        for symbol in sorted(_symbols(request))
        for day in fake.bars.get(symbol) or fake.closes.get(symbol, ())
        if first <= day <= last and (feed == "sip" or symbol in fake.bars or _luck(symbol, day) > IEX_GAPS)
    ]
    page, token = _page(found, query, 1000, 10_000)
    grouped = {}
    for symbol, day in page:
        grouped.setdefault(dotted(symbol), []).append(_bar(fake, symbol, day, feed, adjustments))
    return {"bars": grouped, "next_page_token": token}


def _bar(fake, symbol, day, feed, adjustments):
    if symbol not in fake.bars:
        noise = IEX_NOISE * (2 * _luck(day, symbol) - 1) if feed == "iex" else 0
        prices = dict.fromkeys(("o", "h", "l", "c", "vw"), round(fake.closes[symbol][day] * (1 + noise), 6))
        return {"t": _stamp_of(day), **prices, "v": 1000, "n": 10}
    row = fake.bars[symbol][day]
    splits = [a for a in fake.announcements if a.symbol == symbol and "split" in a.kind and a.day > day]
    undone = 1 if adjustments & {"split", "all"} else float(prod(split.value for split in splits))
    dividends = row.get("adj_close", row["close"]) / row["close"] if adjustments & {"dividend", "all"} else 1
    prices = {name[0]: row[name] * undone * dividends for name in ("open", "high", "low", "close")}
    volume = int(row["volume"] / undone * (IEX_SHARE if feed == "iex" else 1))
    return {"t": _stamp_of(day), **prices, "v": volume, "n": volume // 100, "vw": prices["c"]}


def corporate_actions(fake, request):
    query = request.query
    symbols = _symbols(request)
    start, end = (as_day(query.get(bound, fake.today)) for bound in ("start", "end"))
    found = [
        action
        for action in sorted(fake.announcements, key=lambda action: action.day)
        if (action.symbol in symbols or action.value in symbols)
        and start <= action.day <= end
        and action.kind in query.get("types", action.kind).split(",")
    ]
    page, token = _page(found, query, 100, 1000)
    grouped = {}
    for action in page:
        grouped.setdefault(f"{action.kind}s", []).append(_action(action))
    if not token:
        for action in _clutter(next(iter(symbols)), start):
            grouped.setdefault(f"{action.kind}s", []).append(_action(action))
    return {"corporate_actions": grouped, "next_page_token": token}


def _clutter(symbol, day):
    """Rows that change no holding: a new CUSIP under the same ticker, and the end of a right."""
    middle = day + timedelta(days=31)
    return [
        Announcement("name_change", symbol, middle, symbol),
        Announcement("worthless_removal", "990RGT017", middle, ""),
    ]


def _action(action):
    row = {"id": uuid_of(*action), "process_date": action.day.isoformat()}
    if action.kind == "spin_off":
        parent = {"source_symbol": dotted(action.symbol), "source_cusip": CUSIP, "source_rate": 4}
        child = {"new_symbol": dotted(action.value), "new_cusip": CUSIP, "new_rate": float(4 * action.shares)}
        return row | parent | child | {"ex_date": action.day.isoformat()}
    if action.kind.endswith("merger"):
        row |= {
            "acquiree_symbol": dotted(action.symbol),
            "acquiree_cusip": CUSIP,
            "effective_date": row["process_date"],
        }
        if not action.shares:
            return row | {"rate": float(action.cash)}
        row |= {"acquirer_symbol": dotted(action.value), "acquirer_cusip": CUSIP}
        cash = {"cash_rate": float(action.cash)} if action.cash else {}
        old = 1 if cash else 2
        return row | cash | {"acquiree_rate": old, "acquirer_rate": float(old * action.shares)}
    if action.kind == "worthless_removal":
        return row | {"symbol": dotted(action.symbol), "cusip": CUSIP}
    if action.kind in ("name_change", "reverse_split"):
        row |= {"old_cusip": CUSIP, "new_cusip": CUSIP}
    else:
        row |= {"cusip": CUSIP}
    if action.kind == "name_change":
        return row | {"old_symbol": dotted(action.symbol), "new_symbol": dotted(action.value)}
    row |= {"symbol": dotted(action.symbol), "ex_date": action.day.isoformat()}
    if action.kind == "stock_dividend":
        return row | {"rate": float(action.value)}
    ratio = Fraction(action.value).limit_denominator(10_000)
    return row | {"new_rate": ratio.numerator, "old_rate": ratio.denominator}


def _symbols(request):
    names = request.query.get("symbols", "").split(",")
    for name in names:
        if not VALID_SYMBOL.fullmatch(name):
            raise Refusal(400, None, f"invalid symbol: {name}")
    return {dashed(name): None for name in names}


def _page(rows, query, default, most):
    first, limit = int(query.get("page_token", 0)), int(query.get("limit", default))
    if not 1 <= limit <= most:
        raise Refusal(400, None, f"invalid limit: larger than the allowed maximum of {most}")
    return rows[first : first + limit], str(first + limit) if first + limit < len(rows) else None


def _luck(*key):
    """From 0 to 1, and always the same for one key."""
    return int.from_bytes(blake2b(repr(key).encode(), digest_size=2).digest()) / 2**16


@cache
def _stamp_of(day):
    return stamp(_midnight(day))


def _midnight(day):
    return datetime.combine(day, time(), NEW_YORK)


def _end(value):
    """A bare date includes that day."""
    return _midnight(as_day(value)) if len(value) == 10 else read_stamp(value)


def _not_subscribed():
    return Refusal(403, None, "subscription does not permit querying recent SIP data")


ROUTES = {
    ("GET", "/v2/stocks/trades/latest"): latest_trades,
    ("GET", "/v2/stocks/bars"): bars,
    ("GET", "/v1/corporate-actions"): corporate_actions,
}
