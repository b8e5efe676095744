from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import astuple

from broker.alpaca import wire
from broker.base import Account, Asset, CorporateAction, OrderRequest, Position
from tests.fakes.alpaca import NEVER

TODAY = date(2024, 3, 1)
ORDER = {"id": "1", "symbol": "AAPL", "side": "buy", "created_at": "2024-03-01T15:00:00.123456789Z"}


def test_the_account_shows_cash_not_buying_power(alpaca, broker):
    alpaca.trade("AAPL", 600)
    alpaca.blocked = True
    assert broker.account() == Account(alpaca.account_id, Decimal(-20_000), blocked=True)


def test_positions_show_shorts_held_shares_and_missing_prices(alpaca, broker):
    alpaca.trade("BRK-B", "10.000000001")
    alpaca.place("BRK-B", "sell", NEVER, qty=4)
    alpaca.trade("MSFT", -2)
    alpaca.trade("AAPL", 1)
    alpaca.delist("AAPL")
    assert broker.positions() == {
        "AAPL": Position(1, 1, None),
        "BRK-B": Position(Decimal("10.000000001"), Decimal("6.000000001"), 410),
        "MSFT": Position(-2, -2, 400),
    }


def test_unknown_values_and_other_asset_classes_break_nothing(alpaca, broker):
    alpaca.odd_values = True
    alpaca.set_position("MSFT", 2)
    alpaca.set_fill(NEVER)
    order = broker.submit(OrderRequest("kb-1", "AAPL", "buy", Decimal(1)))
    assert order.status == "open"
    assert broker.orders(alpaca.now) == [order]
    assert list(broker.positions()) == ["MSFT"]
    assert broker.assets(["AAPL"]) == {"AAPL": Asset(True, True)}
    assert not broker.account().blocked


@pytest.mark.parametrize(
    ("fields", "status", "quantity"),
    [
        ({}, "open", 0),
        ({"status": "done_for_day", "filled_qty": "2", "filled_avg_price": "5"}, "open", 2),
        ({"status": "filled", "qty": "3", "filled_avg_price": "5"}, "filled", 3),
        ({"status": "filled", "filled_qty": "3", "filled_avg_price": None}, "open", 0),
        ({"status": "canceled", "filled_qty": None}, "canceled", 0),
    ],
)
def test_an_order_with_missing_fields_is_read_cautiously(fields, status, quantity):
    order = wire.order(ORDER | fields)
    assert (order.status, order.filled_quantity, order.filled_value) == (status, quantity, 5 * quantity)


@pytest.mark.parametrize("reply", [{}, None, [{"symbol": "AAPL"}], [{"symbol": "AAPL", "qty": "NaN"}]])
def test_a_garbled_list_never_reads_as_no_positions(reply):
    with pytest.raises((TypeError, KeyError, ValueError)):
        wire.positions(reply)


@pytest.mark.parametrize(("others", "requests"), [(0, 4), (100, 1)])
def test_assets_take_few_requests_and_are_cached(alpaca, broker, others, requests):
    alpaca.set_asset("BRK-B", fractionable=False)
    alpaca.delist("MSFT")
    symbols = ["AAPL", "BRK-B", "MSFT", "NO/PE", *(f"X{n}" for n in range(others))]
    expected = {"AAPL": Asset(True, True), "BRK-B": Asset(True, False), "MSFT": Asset(False, True, True)}
    assert broker.assets(symbols) == broker.assets(symbols) == expected
    assert len(alpaca.requests) == requests


def test_a_long_lived_broker_learns_of_delistings_and_closures(alpaca, broker):
    monday = date(2024, 3, 4)
    assert broker.assets(["AAPL"])["AAPL"].tradable
    assert broker.sessions(monday, monday) == broker.sessions(monday, monday) != []
    assert len(alpaca.requests) == 2
    alpaca.delist("AAPL")
    alpaca.close_day(monday)
    alpaca.advance(3600)
    assert not broker.assets(["AAPL"])["AAPL"].tradable
    assert broker.sessions(monday, monday) == []


def test_sessions_span_years_with_early_closes(broker):
    sessions = broker.sessions(date(2024, 12, 24), date(2025, 1, 2))
    assert [session.day.day for session in sessions] == [24, 26, 27, 30, 31, 2]
    assert sessions[0].close == datetime(2024, 12, 24, 18, tzinfo=UTC)


def test_prices_leave_out_stale_and_invalid_symbols(alpaca, broker):
    alpaca.set_prices({"AAPL": "200.07"})
    alpaca.set_prices({"MSFT": 400}, traded_at="2024-02-29 15:59")
    symbols = ["AAPL", "MSFT", "BRK-B", "^GSPC", "EURUSD=X", *(f"X{n}" for n in range(300))]
    assert broker.prices(symbols) == {"AAPL": Decimal("200.07"), "BRK-B": 410}


def test_before_the_open_the_last_sessions_trades_count(alpaca, broker):
    alpaca.set_time("2024-03-04 09:00")
    assert broker.prices(["AAPL"]) == {"AAPL": 200}


def test_payments_are_paged_and_told_apart(alpaca, broker):
    alpaca.set_position("BRK-B", 10)
    alpaca.pay_dividend("BRK-B", 9)
    alpaca.next_session()
    for _ in range(230):
        alpaca.pay_dividend("BRK-B", "0.25")
    alpaca.pay_dividend("BRK-B", "-0.05", kind="DIVNRA")
    alpaca.deposit(5000)
    alpaca.charge_fee("0.02")
    payments = broker.activities(alpaca.today).payments
    assert len({payment.id for payment in payments}) == len(payments) == 233
    assert [astuple(payment)[1:5] for payment in payments[-4:]] == [
        (alpaca.today, "dividend", Decimal("2.5"), "BRK-B"),
        (alpaca.today, "dividend", Decimal("-0.5"), "BRK-B"),
        (alpaca.today, "transfer", Decimal(5000), None),
        (alpaca.today, "fee", Decimal("-0.02"), None),
    ]


def test_corporate_actions_of_each_kind(alpaca, broker):
    days = [TODAY + timedelta(days=n) for n in range(5)]
    alpaca.announce_rename("MSFT", days[3], "MS-B")
    alpaca.announce_split("BRK-B", days[0], 10)
    alpaca.announce_split("AAPL", days[1], "0.125")
    alpaca.announce_stock_dividend("AAPL", days[2], "0.05")
    alpaca.announce_split("AAPL", days[4], 2)
    alpaca.announce_split("TSLA", days[1], 3)
    alpaca.announce_stock_dividend("KO", days[0], "1.0625")
    alpaca.announce_spin_off("KO", days[1], "CHILD", "0.25")
    alpaca.announce_merger("A", days[0], cash="12.5")
    alpaca.announce_merger("B", days[0], "BRK-B", shares="0.5")
    alpaca.announce_merger("C", days[0], "KO", shares=2, cash=3)
    alpaca.announce_removal("D", days[0])
    symbols, D = ["AAPL", "BRK-B", "MSFT", "^GSPC", "KO", "A", "B", "C", "D"], Decimal
    assert broker.corporate_actions(symbols, days[0], days[3]) == [
        CorporateAction("A", days[0], "merger", cash=D("12.5")),
        CorporateAction("B", days[0], "merger", 0, "BRK-B", D("0.5")),
        CorporateAction("BRK-B", days[0], "split", 10),
        CorporateAction("C", days[0], "merger", 0, "KO", 2, 3),
        CorporateAction("D", days[0], "removal"),
        CorporateAction("KO", days[0], "split", D("1.0625")),
        CorporateAction("KO", days[0], "split", D("2.0625")),
        CorporateAction("AAPL", days[1], "split", D("0.125")),
        CorporateAction("KO", days[1], "spin_off", 1, "CHILD", D("0.25")),
        CorporateAction("AAPL", days[2], "split", D("1.05")),
        CorporateAction("MSFT", days[3], "rename", 0, "MS-B", 1),
    ]


def test_corporate_actions_are_paged(alpaca, broker):
    for n in range(1100):
        alpaca.announce_split("AAPL", TODAY - timedelta(days=n), 2)
    assert len(broker.corporate_actions(["AAPL"], date(2020, 1, 1), TODAY)) == 1100
