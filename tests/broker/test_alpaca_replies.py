"""Replies that Alpaca really sent, and all that its specs allow, through HTTP and the adapter."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal as D
from random import Random
from urllib.parse import urlsplit

import pytest

from broker.base import (
    AccessDenied,
    Account,
    Asset,
    BrokerFault,
    CorporateAction,
    OrderRefused,
    OrderRequest,
    Payment,
    Position,
)
from tests.broker.openapi import SYMBOLS, made_up_reply, spec
from tests.conftest import REFERENCE
from tests.fakes.alpaca.server import ROUTES

RECORDINGS = REFERENCE / "alpaca" / "recordings"
LONG_AGO, NOW = date(2000, 1, 1), date(2027, 1, 1)
BUY = OrderRequest("kb-1", "AAPL", "buy", D(5))
LISTED = ["HON", "NVDA", "SNTI", "XOM", "MMC", "TWTR", "APE", "AGN", "521RGT019"]

# By the first word of a recording's name: the request that gets it, and the call that makes that request.
# The bot never closes or replaces by those routes, and reads no single position. Their replies have the
# shape of ones that it does read, and are served as those.
CALLS = {
    ("account", "generic_errors"): ("GET", "/v2/account", lambda broker: broker.account()),
    ("account_activities", "activities"): ("GET", "/v2/account/activities", lambda b: b.activities(LONG_AGO)),
    ("asset",): ("GET", "/v2/assets/CRM", lambda broker: broker.assets(["CRM"])),
    ("assets",): ("GET", "/v2/assets", lambda broker: broker.all_assets()),
    ("calendar",): ("GET", "/v2/calendar", lambda b: b.sessions(date(2019, 6, 1), date(2019, 7, 1))),
    ("cancel_order", "cancel_orders"): ("DELETE", "/v2/orders/x", lambda broker: broker.cancel("x")),
    ("clock",): ("GET", "/v2/clock", lambda broker: broker.clock()),
    ("corporate-actions",): (
        "GET",
        "/v1/corporate-actions",
        lambda b: b.corporate_actions(LISTED, LONG_AGO, NOW),
    ),
    ("new_order", "replace_order"): ("POST", "/v2/orders", lambda broker: broker.submit(BUY)),
    ("order", "close_position"): ("GET", "/v2/orders:by_client_order_id", lambda broker: broker.find("x")),
    ("orders", "close_positions"): (
        "GET",
        "/v2/orders",
        lambda b: b.orders(datetime(2000, 1, 1, tzinfo=UTC)),
    ),
    ("position", "positions"): ("GET", "/v2/positions", lambda broker: broker.positions()),
}


def replay(alpaca, name):
    """What the adapter makes of the one recording whose path has `name` in it."""
    if not RECORDINGS.is_dir():
        pytest.skip("needs Alpaca's recorded replies")
    (file,) = (file for file in RECORDINGS.glob("*/*.json") if name in str(file))
    subject, status, body = file.stem.partition("--")[0], 200, file.read_text()
    if "--" in file.name:
        (recorded,) = json.loads(body)
        assert urlsplit(recorded["uri"]).hostname == "paper-api.alpaca.markets"
        status, body = recorded["status"], recorded["body"]
    if subject == "position" and status == 200:
        body = f"[{body}]"
    elif subject == "close_positions":
        body = json.dumps([row["body"] for row in json.loads(body)])
    method, path, call = next(found for subjects, found in CALLS.items() if subject in subjects)
    alpaca.answer(method, path, body, status)
    return call(alpaca.broker())


@pytest.mark.parametrize("file", sorted(RECORDINGS.glob("*/*.json")), ids=lambda file: file.stem)
def test_every_recorded_reply_is_read_or_refused_for_its_own_reason(alpaca, file):
    (recorded,) = json.loads(file.read_text()) if "--" in file.name else [{"status": 200}]
    status, is_lookup = recorded["status"], file.name.startswith(("order--", "close_position--", "cancel"))
    if status < 300 or is_lookup:
        found = replay(alpaca, str(file))
        is_nothing = status > 300 or file.name.startswith("cancel") or recorded.get("body") == "[]"
        assert bool(found) != is_nothing
    else:
        with pytest.raises((AccessDenied, BrokerFault, OrderRefused)) as raised:
            replay(alpaca, str(file))
        assert ("keys" if status == 401 else json.loads(recorded["body"])["message"]) in str(raised.value)


def test_the_recorded_asset_list_gives_the_tradable_row_of_a_repeated_symbol(alpaca):
    assets = replay(alpaca, "assets--")
    assert len(assets) == 8213 - 3
    assert [assets[symbol] for symbol in ("VXX", "VXZ", "SPVM", "BRK-A")] == [Asset(True, False)] * 4
    assert not assets["SEP_DELISTED"].tradable


def test_recorded_accounts_positions_and_orders_have_their_values(alpaca):
    assert replay(alpaca, "2026/account") == Account("00000000-0000-4000-8000-000000000000", D("96886.08"))
    assert replay(alpaca, "positions--returns_an_Array_of_P") == {"FB": Position(-100, -100, D("199.22"))}
    order = replay(alpaca, "/order--returns")
    assert (order.symbol, order.status, order.filled_quantity, order.filled_value) == (
        "GDX",
        "filled",
        500,
        12_535,
    )
    assert replay(alpaca, "clock--").now == datetime(2019, 7, 7, 16, 55, 8, 427247, UTC)


def test_recorded_activities_have_their_values(alpaca):
    journal, fee = replay(alpaca, "2026/activities").payments
    assert (journal.kind, journal.amount) == ("transfer", 100_000)
    assert (fee.kind, fee.day, fee.amount) == ("fee", date(2026, 9, 10), D("-0.01"))
    (dividend,) = replay(alpaca, "NonTradeActivity").payments
    assert dividend == Payment(dividend.id, date(2019, 8, 1), "dividend", D("1.02"), "T", D(2))
    assert replay(alpaca, "of_TradeActivity") == ([], [])


def test_recorded_corporate_actions_have_their_terms(alpaca):
    assert set(replay(alpaca, "corporate-actions")) == {
        CorporateAction("AGN", date(2020, 5, 8), "merger", 0, "ABBV", D("0.866"), D("120.3")),
        CorporateAction("TWTR", date(2022, 10, 28), "merger", cash=D("54.2")),
        CorporateAction("APE", date(2023, 8, 25), "merger", 0, "AMC", D("0.1")),
        CorporateAction("521RGT019", date(2023, 11, 16), "removal"),
        CorporateAction("NVDA", date(2024, 6, 10), "split", 10),
        CorporateAction("MMC", date(2026, 1, 14), "rename", 0, "MRSH", 1),
        CorporateAction("HON", date(2026, 6, 29), "split", D("0.5")),
        CorporateAction("HON", date(2026, 6, 29), "spin_off", 1, "HONA", D("0.5")),
        CorporateAction("SNTI", date(2026, 10, 30), "spin_off", 1, "816CVR021", 1),
    }


ORDER = ("id", "symbol", "side", "created_at")
# The spec, the path, the call, and the fields that are optional in the spec but are the reply's whole point.
READS = [
    ("trading", "/v2/clock", lambda broker: broker.clock(), ()),
    ("trading", "/v2/calendar", lambda broker: broker.sessions(date(2026, 9, 1), date(2026, 9, 30)), ()),
    ("trading", "/v2/account", lambda broker: broker.account(), ("cash",)),
    ("trading", "/v2/account/activities", lambda broker: broker.activities(LONG_AGO), ("activity_type",)),
    ("trading", "/v2/positions", lambda broker: broker.positions(), ()),
    ("trading", "/v2/assets", lambda broker: broker.all_assets(), ()),
    ("trading", "/v2/assets/{symbol_or_asset_id}", lambda broker: broker.assets(["XOM"]), ()),
    ("trading", "/v2/orders", lambda broker: broker.orders(datetime(2000, 1, 1, tzinfo=UTC)), ()),
    ("trading", "/v2/orders:by_client_order_id", lambda broker: broker.find("x"), ORDER),
    ("market-data", "/v2/stocks/trades/latest", lambda broker: broker.data.latest_trades(["XOM"]), ()),
    ("market-data", "/v2/stocks/bars", lambda broker: broker.data.bars(["XOM"], LONG_AGO, "raw"), ()),
    ("market-data", "/v1/corporate-actions", lambda b: b.data.corporate_actions(SYMBOLS, LONG_AGO, NOW), ()),
]


@pytest.mark.parametrize(("name", "path", "call", "needed"), READS, ids=[read[1] for read in READS])
def test_whatever_the_spec_allows_is_read(alpaca, name, path, call, needed):
    results = []
    for seed in range(60):
        pick = Random(seed)
        reply = made_up_reply(spec(name), path, pick, needed)
        if isinstance(reply, dict) and "next_page_token" in reply:
            reply["next_page_token"] = None
        alpaca.answer("GET", path.format(symbol_or_asset_id="XOM"), json.dumps(reply))
        # A replaced order leads to another, which is asked for by its id.
        successor = made_up_reply(spec("trading"), "/v2/orders/{order_id}", pick, ORDER) | {"status": "new"}
        alpaca.answer("GET", "/v2/orders/", json.dumps(successor))
        results.append(repr(call(alpaca.broker())))
    assert len(set(results)) > 2


@pytest.mark.parametrize("reply", ['{"id": "1", "status": "ACTIVE"}', '{"id": "1", "cash": null}', "[]"])
def test_a_reply_that_our_code_fails_on_is_a_fault_that_names_the_request_and_the_error(
    alpaca, broker, reply
):
    alpaca.answer("GET", "/v2/account", reply)
    with pytest.raises(BrokerFault, match=r"reply to GET /v2/account, with (\w+Error|InvalidOperation): "):
        broker.account()
    assert len(alpaca.requests) == 1


def test_an_order_whose_reply_cannot_be_read_is_looked_up_and_never_sent_again(alpaca, broker, monkeypatch):
    submit = ROUTES["POST", "/v2/orders"]
    monkeypatch.setitem(ROUTES, ("POST", "/v2/orders"), lambda *request: {"order": submit(*request)})
    assert (broker.submit(BUY).client_id, len(alpaca.writes)) == ("kb-1", 1)
