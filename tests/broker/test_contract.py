"""What the trading path may assume of any broker. `alpaca` is the clock and the market of both."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import astuple, replace

from broker.base import Asset, Clock, OrderRefused, OrderRequest, Session
from broker.simulated.account import Close
from broker.simulated.broker import SimulatedBroker

CASH = Decimal(100_000)
OPENED = datetime(2024, 3, 1, 15, tzinfo=UTC)
BUY = OrderRequest("buy-1", "AAPL", "buy", Decimal(10))
SELL = OrderRequest("sell-1", "AAPL", "sell", Decimal(10))
LOW_BID = OrderRequest("bid-1", "MSFT", "buy", Decimal(1), limit_price=Decimal(390))


class FakesMarket:
    """Shows the simulator the fake's market. Every past close is the price at the start."""

    def __init__(self, fake):
        self.fake = fake
        self.first_prices = {symbol: float(price) for symbol, price in fake.prices.items()}

    def sessions(self, start, end):
        return [Session(*row) for row in self.fake.sessions(start, end)]

    def prices(self, symbols, now):
        return {symbol: float(self.fake.prices[symbol]) for symbol in symbols if symbol in self.fake.prices}

    def is_fund(self, symbol, day):
        return False

    def confirm_day(self, day):
        pass

    def was_revised(self, symbols, since, through):
        return False

    def closes(self, symbols, day):
        return {symbol: Close(day, 200.0) for symbol in symbols}

    def dividends(self, symbols, after, through):
        paid = [a for a in self.fake.activities if a["activity_type"] == "DIV"]
        days = [(a["symbol"], date.fromisoformat(a["date"]), float(a["per_share_amount"])) for a in paid]
        return {symbol: {day: amount} for symbol, day, amount in days if after < day <= through}

    def interest(self, day):
        return 0.0

    def anchors(self, symbols, day):
        return {}

    def delistings(self, closes, after, through):
        return []


@pytest.fixture(params=["adapter", "simulator"])
def broker(request, alpaca):
    if request.param == "adapter":
        return alpaca.broker()
    return SimulatedBroker(FakesMarket(alpaca), lambda: alpaca.now, cash=CASH)


def outcome(broker, request):
    broker.submit(request)
    return broker.find(request.client_id)


def holdings(broker):
    return {symbol: position.quantity for symbol, position in broker.positions().items()}


def test_a_new_account_holds_only_cash(broker):
    account = broker.account()
    assert account.id
    assert (account.cash, account.blocked) == (CASH, False)
    assert (broker.positions(), broker.orders(OPENED)) == ({}, [])
    assert broker.activities(OPENED.date() + timedelta(days=1)) == ([], [])
    assert broker.corporate_actions(["AAPL"], date(2024, 1, 1), date(2024, 12, 31)) == []
    assert broker.find("never-sent") is None


@pytest.mark.parametrize(
    ("when", "is_open"),
    [
        ("2024-03-04 09:29:59", False),
        ("2024-03-04 09:30", True),
        ("2024-03-04 16:00", False),
        ("2024-03-09 12:00", False),
        ("2024-11-29 13:00", False),
    ],
)
def test_the_clock(alpaca, broker, when, is_open):
    alpaca.set_time(when)
    assert broker.clock() == Clock(alpaca.now, is_open)


def test_sessions_include_both_ends_and_follow_the_clock_change(broker):
    assert broker.sessions(date(2024, 3, 8), date(2024, 3, 11)) == [
        (date(2024, 3, 8), datetime(2024, 3, 8, 14, 30, tzinfo=UTC), datetime(2024, 3, 8, 21, tzinfo=UTC)),
        (date(2024, 3, 11), datetime(2024, 3, 11, 13, 30, tzinfo=UTC), datetime(2024, 3, 11, 20, tzinfo=UTC)),
    ]
    assert broker.sessions(date(2024, 3, 9), date(2024, 3, 10)) == []


def test_unknown_symbols_are_absent(broker):
    assert broker.assets(["BRK-B"]) == {"BRK-B": Asset(True, True)}
    assert broker.prices(["BRK-B", "NOPE"]) == {"BRK-B": 410}
    assert broker.assets([]) == broker.prices([]) == {}


def test_a_buy_moves_cash_into_shares(broker):
    order = outcome(broker, replace(BUY, symbol="BRK-B"))
    assert astuple(order)[1:9] == ("buy-1", "BRK-B", "buy", "filled", 10, 4100, 0, OPENED)
    assert (broker.account().cash, holdings(broker)) == (CASH - 4100, {"BRK-B": 10})


def test_a_dollar_amount_buys_a_fraction_that_sells_to_nothing(alpaca, broker):
    alpaca.set_prices({"AAPL": 137})
    order = outcome(broker, replace(BUY, quantity=None, notional=Decimal("99.91")))
    assert (order.filled_quantity, order.filled_value) == (Decimal("0.729270072"), Decimal("99.91"))
    outcome(broker, replace(SELL, quantity=broker.positions()["AAPL"].available))
    assert (broker.account().cash, broker.positions()) == (CASH, {})


def test_dust_worth_under_a_dollar_can_be_sold(broker):
    broker.submit(BUY)
    assert outcome(broker, replace(SELL, quantity=Decimal("1E-9"))).status == "filled"
    assert holdings(broker) == {"AAPL": Decimal("9.999999999")}


@pytest.mark.parametrize("request_", [BUY, LOW_BID], ids=["filled", "open"])
def test_a_spent_id_returns_its_order(broker, request_):
    first = outcome(broker, request_)
    assert broker.submit(replace(request_, quantity=Decimal(3))) == first
    assert broker.orders(OPENED) == [first]


def test_resending_a_full_exit_is_no_refusal_and_no_short(broker):
    broker.submit(BUY)
    first = outcome(broker, SELL)
    assert broker.submit(SELL) == first
    assert broker.positions() == {}


@pytest.mark.parametrize(
    ("refused", "permanent"),
    [
        (replace(SELL, symbol="NOPE"), True),
        (replace(SELL, quantity=Decimal(0)), True),
        (replace(SELL, side="buy", quantity=None, notional=Decimal("0.99")), True),
        (replace(SELL, side="buy", quantity=Decimal(10**6)), False),
        (replace(SELL, quantity=Decimal(11)), False),
    ],
)
def test_a_refusal_leaves_no_order_and_frees_the_id(broker, refused, permanent):
    broker.submit(BUY)
    with pytest.raises(OrderRefused) as refusal:
        broker.submit(refused)
    assert refusal.value.permanent is permanent
    assert broker.find(SELL.client_id) is None
    assert outcome(broker, SELL).status == "filled"


def test_a_limit_order_waits_for_its_price(alpaca, broker):
    assert outcome(broker, LOW_BID).status == "open"
    alpaca.set_prices({"MSFT": 389})
    alpaca.advance(120)
    order = broker.find("bid-1")
    assert (order.status, order.filled_value) == ("filled", 389)


def test_an_open_sale_holds_its_shares_until_cancelled(broker):
    broker.submit(BUY)
    order = broker.submit(replace(SELL, quantity=Decimal(4), limit_price=Decimal(250)))
    assert astuple(broker.positions()["AAPL"])[:2] == (10, 6)
    broker.cancel(order.id)
    assert broker.find("sell-1").status == "canceled"
    assert astuple(broker.positions()["AAPL"])[:2] == (10, 10)


def test_cancelling_a_final_order_is_harmless(broker):
    order = outcome(broker, BUY)
    broker.cancel(order.id)
    assert broker.find("buy-1") == order


def test_a_day_order_expires_at_the_close(alpaca, broker):
    broker.submit(LOW_BID)
    alpaca.set_time("2024-03-01 16:00")
    assert broker.find("bid-1").status == "expired"


def test_an_order_into_a_closed_market_is_queued(alpaca, broker):
    alpaca.set_time("2024-03-02 12:00")
    assert outcome(broker, BUY).status == "open"
    alpaca.next_session()
    assert holdings(broker) == {"AAPL": 10}


def test_orders_are_the_recent_and_the_open_oldest_first(alpaca, broker):
    for request in (LOW_BID, BUY, SELL, replace(BUY, client_id="buy-2")):
        broker.submit(request)
        alpaca.advance(60)
    listed = broker.orders(OPENED + timedelta(minutes=2))
    assert [order.client_id for order in listed] == ["bid-1", "sell-1", "buy-2"]


def test_a_dividend_is_a_payment_into_cash(alpaca, broker):
    broker.submit(BUY)
    alpaca.next_session()
    alpaca.set_position("AAPL", 10)
    alpaca.pay_dividend("AAPL", "0.24")
    paid = alpaca.today
    alpaca.next_session()
    assert [astuple(payment)[1:5] for payment in broker.activities(paid).payments] == [
        (paid, "dividend", Decimal("2.4"), "AAPL")
    ]
    assert broker.activities(alpaca.today).payments == []
    assert broker.account().cash == CASH - 2000 + Decimal("2.4")
