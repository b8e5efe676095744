"""The loopback Alpaca is only worth trusting if it answers as the real one is documented to."""

from decimal import Decimal

import pandas as pd
import pytest
import requests
from msgspec.structs import replace

from broker.base import OrderRequest
from tests.broker.openapi import spec, validate
from tests.fakes.alpaca import INSTANT, NEVER, Fill

BUY = OrderRequest("kb-1", "AAPL", "buy", Decimal(10))
BARS = {"symbols": "AAPL", "timeframe": "1Day", "start": "2024-02-27"}


def get(alpaca, path, **query):
    keys = {"APCA-API-KEY-ID": alpaca.key, "APCA-API-SECRET-KEY": alpaca.secret}
    return requests.get(alpaca.url + path, query, headers=keys, timeout=5)


@pytest.fixture
def busy(alpaca):
    alpaca.place("AAPL", "buy", notional=1000, client_order_id="mine")
    alpaca.place("MSFT", "buy", Fill(fraction="0.5"), qty=4)
    alpaca.replace(alpaca.place("MSFT", "sell", qty=1, limit_price=500))
    alpaca.trade("BRK-B", -1)
    alpaca.pay_dividend("AAPL", 1)
    alpaca.deposit(5)
    alpaca.announce_split("AAPL", "2024-03-01", 4)
    alpaca.announce_split("MSFT", "2024-03-01", "0.1")
    alpaca.announce_stock_dividend("MSFT", "2024-03-01", "0.1")
    alpaca.announce_rename("MSFT", "2024-03-01", "MS")
    row = {"open": 50.0, "high": 50.0, "low": 50.0, "close": 50.0, "adj_close": 49.0, "volume": 4000}
    alpaca.set_bars("AAPL", pd.DataFrame(row, pd.bdate_range("2024-02-26", "2024-03-05")))
    return alpaca


@pytest.mark.parametrize(
    ("name", "path", "query"),
    [
        ("trading", "/v2/clock", {}),
        ("trading", "/v2/calendar", {"start": "2024-11-25", "end": "2024-12-02"}),
        ("trading", "/v2/account", {}),
        ("trading", "/v2/account/activities", {}),
        ("trading", "/v2/positions", {}),
        ("trading", "/v2/assets", {"status": "active"}),  # the others are in an older shape
        ("trading", "/v2/assets/{symbol_or_asset_id}", {}),
        ("trading", "/v2/orders", {"status": "all"}),
        ("trading", "/v2/orders/{order_id}", {}),
        ("trading", "/v2/orders:by_client_order_id", {"client_order_id": "mine"}),
        ("market-data", "/v2/stocks/trades/latest", {"symbols": "AAPL,BRK.B"}),
        ("market-data", "/v2/stocks/bars", BARS),
        ("market-data", "/v1/corporate-actions", {"symbols": "AAPL,MSFT"}),
    ],
)
def test_replies_match_the_spec(busy, name, path, query):
    reply = get(busy, path.format(symbol_or_asset_id="BRK.B", order_id=busy.orders[0].id), **query)
    assert reply.status_code == 200
    assert reply.json()
    validate(spec(name), spec(name)["paths"][path]["get"]["responses"]["200"], reply.json())


def test_the_adapters_requests_match_the_spec(busy, broker):
    trading, data = spec("trading"), spec("market-data")
    broker.submit(OrderRequest("kb-1", "AAPL", "sell", Decimal("0.5"), limit_price=Decimal(199)))
    broker.submit(OrderRequest("kb-2", "AAPL", "buy", notional=Decimal(50)))
    for request in busy.writes:
        validate(trading, trading["paths"]["/v2/orders"]["post"]["requestBody"], request.body)
    busy.requests.clear()
    broker.find("kb-1")
    broker.orders(busy.now)
    broker.prices(["AAPL"])
    broker.activities(busy.today)
    broker.assets([f"X{n}" for n in range(50)])
    broker.corporate_actions(["AAPL"], busy.today, busy.today)
    for request in (request for request in busy.requests if request.query):
        document = trading if request.path in trading["paths"] else data
        shared = document["components"]["parameters"]
        parameters = document["paths"][request.path]["get"].get("parameters", [])
        names = {(shared[p["$ref"].rpartition("/")[2]] if "$ref" in p else p)["name"] for p in parameters}
        assert set(request.query) <= names


def test_alpaca_pys_own_models_accept_the_replies(busy):
    from alpaca.trading.client import TradingClient

    client = TradingClient(busy.key, busy.secret, url_override=busy.url)
    assert client.get_clock().is_open
    assert client.get_account().shorting_enabled
    assert [position.symbol for position in client.get_all_positions()] == ["AAPL", "BRK.B", "MSFT"]
    assert client.get_order_by_client_id("mine").filled_qty == "5"


def test_margin_and_shorts_are_allowed_and_recorded(alpaca, broker):
    broker.submit(replace(BUY, quantity=Decimal(600)))
    broker.submit(OrderRequest("kb-2", "MSFT", "sell", Decimal(100)))
    assert (alpaca.cash, alpaca.lowest_cash, alpaca.lowest_quantity) == (20_000, -20_000, -100)
    assert [body["symbol"] for body in alpaca.oversells] == ["MSFT"]


def test_lists_default_to_the_newest_fifty_open_orders(alpaca):
    placed = [alpaca.place("AAPL", "buy", NEVER, qty=1).id for _ in range(60)]
    alpaca.trade("MSFT", 1)
    assert [row["id"] for row in get(alpaca, "/v2/orders").json()] == placed[:9:-1]


def test_an_order_after_the_close_waits_for_the_open(alpaca, broker):
    alpaca.set_time("2024-03-01 16:00")
    broker.submit(BUY)
    alpaca.set_time("2024-03-04 09:29")
    assert broker.find("kb-1").status == "open"
    alpaca.advance(60)
    assert broker.find("kb-1").status == "filled"


def test_a_day_order_expires_at_an_early_close_and_cannot_fill_later(alpaca, broker):
    alpaca.close_early("2024-03-01")
    alpaca.set_fill(Fill(after=4 * 3600))
    broker.submit(BUY)
    alpaca.next_session()
    assert (broker.find("kb-1").status, alpaca.positions) == ("expired", {})


def test_fills_can_be_chosen_by_symbol_and_for_a_few_orders(alpaca, broker):
    alpaca.set_fill(INSTANT)
    alpaca.set_fill(Fill(after=60), "AAPL", times=1)
    assert [broker.submit(replace(BUY, client_id=name)).status for name in "ab"] == ["open", "filled"]
    alpaca.advance(60)
    assert alpaca.positions == {"AAPL": 20}


def test_splits_and_renames_move_holdings_only_when_told_to(alpaca):
    alpaca.set_position("AAPL", 3)
    alpaca.apply_split("AAPL", 10, adjust_quantity=False)
    alpaca.apply_split("AAPL", 2)
    alpaca.apply_rename("AAPL", "PEAR")
    assert (alpaca.positions, alpaca.equity) == ({"PEAR": 6}, 100_060)


@pytest.mark.parametrize(
    ("options", "close", "volume"),
    [({}, 200, 1000), ({"adjustment": "split"}, 50, 4000), ({"adjustment": "all", "feed": "iex"}, 49, 120)],
)
def test_bars_follow_feed_and_adjustment_and_stop_today(busy, broker, options, close, volume):
    bars = get(busy, "/v2/stocks/bars", **BARS | options).json()["bars"]["AAPL"]
    assert [bar["t"][5:13] for bar in bars] == ["02-27T05", "02-28T05", "02-29T05", "03-01T05"]
    assert (bars[0]["c"], bars[0]["v"]) == (close, volume)


def test_bars_are_paged_and_recent_sip_data_is_refused(busy):
    first = get(busy, "/v2/stocks/bars", **BARS, limit=3).json()
    second = get(busy, "/v2/stocks/bars", **BARS, limit=3, page_token=first["next_page_token"]).json()
    assert (len(first["bars"]["AAPL"]), len(second["bars"]["AAPL"]), second["next_page_token"]) == (
        3,
        1,
        None,
    )
    assert get(busy, "/v2/stocks/bars", **BARS, end=busy.now.isoformat()).status_code == 403
