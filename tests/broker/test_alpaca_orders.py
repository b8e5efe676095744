from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from broker.base import BrokerError, BrokerUnavailable, OrderRefused, OrderRequest
from tests.fakes.alpaca import FAULTS, NEVER, Fill

UNCLEAR = [kind for kind in FAULTS if kind != "429"]
BUY = OrderRequest("kb-1", "AAPL", "buy", Decimal(10))


def impatient(alpaca, kind):
    return alpaca.broker(timeout=0.3 if kind == "silence" else 5)


@pytest.mark.parametrize("kind", UNCLEAR)
def test_an_order_booked_behind_an_unclear_reply_is_found_not_resent(alpaca, kind):
    alpaca.fail(kind, "POST", after=True)
    order = impatient(alpaca, kind).submit(BUY)
    assert (order.client_id, order.status, order.filled_quantity) == ("kb-1", "filled", 10)
    assert len(alpaca.writes) == len(alpaca.orders) == 1


@pytest.mark.parametrize("kind", UNCLEAR)
def test_an_order_lost_on_the_way_is_unknown_and_can_go_again(alpaca, kind):
    alpaca.fail(kind, "POST")
    broker = impatient(alpaca, kind)
    with pytest.raises(BrokerUnavailable):
        broker.submit(BUY)
    assert (len(alpaca.writes), alpaca.orders) == (1, [])
    broker.submit(BUY)
    assert alpaca.positions == {"AAPL": 10}


def test_an_order_that_shows_up_within_a_second_is_found(alpaca, broker):
    alpaca.fail("504", "POST", lands_after=0.5)
    assert broker.submit(BUY).id == alpaca.orders[0].id


def test_an_order_that_lands_late_is_not_doubled_by_a_resend(alpaca, broker):
    alpaca.fail("504", "POST", lands_after=30)
    with pytest.raises(BrokerUnavailable):
        broker.submit(BUY)
    broker.submit(BUY)
    alpaca.advance(60)
    assert alpaca.positions == {"AAPL": 10}


def test_a_spent_id_is_never_reported_as_refused_while_lookups_fail(alpaca, broker):
    broker.submit(BUY)
    alpaca.fail("500", "GET", times=None)
    with pytest.raises(BrokerUnavailable):
        broker.submit(BUY)


def test_a_rate_limited_order_goes_again(alpaca, broker):
    alpaca.fail("429", "POST", times=2)
    broker.submit(BUY)
    assert alpaca.positions == {"AAPL": 10}


@pytest.mark.parametrize(
    ("amounts", "sent"),
    [
        ({"quantity": Decimal("1E+2")}, {"qty": "100"}),
        ({"quantity": Decimal("1E-9")}, {"qty": "0.000000001"}),
        ({"quantity": Decimal("0.7292700019")}, {"qty": "0.729270001"}),
        ({"notional": Decimal("1234.569")}, {"notional": "1234.56"}),
        ({"quantity": Decimal(1), "limit_price": Decimal("2E+2")}, {"limit_price": "200", "type": "limit"}),
    ],
)
def test_amounts_go_as_plain_decimals(alpaca, broker, amounts, sent):
    alpaca.set_position("AAPL", 100)
    broker.submit(OrderRequest("kb-1", "AAPL", "sell", **amounts))
    assert sent.items() <= alpaca.writes[0].body.items()


def test_a_sale_says_that_it_must_not_open_a_short(alpaca, broker):
    alpaca.honour_position_intent = True
    with pytest.raises(OrderRefused) as refusal:
        broker.submit(replace(BUY, side="sell"))
    assert not refusal.value.permanent
    assert (alpaca.positions, len(alpaca.oversells)) == ({}, 1)


@pytest.mark.parametrize(
    ("prepare", "change", "words", "permanent"),
    [
        (None, {"quantity": Decimal(10**6)}, "buying power", False),
        (lambda a: a.set_position("AAPL", 4), {"side": "sell"}, "insufficient qty", False),
        (lambda a: a.place("AAPL", "sell", NEVER, qty=1), {}, "wash trade", False),
        (lambda a: setattr(a, "blocked", True), {}, "not authorized", False),
        (None, {"symbol": "NOPE"}, "not found", True),
        (lambda a: a.delist("AAPL"), {}, "not active", True),
        (lambda a: a.set_asset("AAPL", tradable=False), {}, "not tradable", True),
        (lambda a: a.set_asset("AAPL", fractionable=False), {"quantity": Decimal("1.5")}, "fraction", True),
        (None, {"quantity": None, "notional": Decimal("0.99")}, ">= 1.00", True),
        (None, {"quantity": Decimal("0.001")}, "minimal amount", True),
    ],
)
def test_refusals_are_classified(alpaca, broker, prepare, change, words, permanent):
    if prepare:
        prepare(alpaca)
    with pytest.raises(OrderRefused, match=words) as refusal:
        broker.submit(replace(BUY, **change))
    assert refusal.value.permanent is permanent
    assert broker.find("kb-1") is None


def test_a_cancelled_order_keeps_its_partial_fill(alpaca, broker):
    alpaca.set_fill(Fill(fraction="0.4"))
    broker.submit(BUY)
    order = broker.find("kb-1")
    assert (order.status, order.filled_quantity, order.filled_value) == ("canceled", 4, 800)


def test_an_order_is_open_until_its_cancellation_is_confirmed(alpaca, broker):
    alpaca.set_fill(Fill(after=None, cancel_after=30))
    alpaca.fail("reset", "DELETE", after=True)
    broker.cancel(broker.submit(BUY).id)
    assert broker.find("kb-1").status == "open"
    alpaca.advance(30)
    assert broker.find("kb-1").status == "canceled"


def test_a_replaced_order_is_followed_and_counted_once(alpaca, broker):
    alpaca.set_fill(Fill(fraction="0.4", rest="open"))
    start = broker.submit(BUY).submitted_at
    latest = alpaca.replace(alpaca.replace(alpaca.orders[0]))
    order = broker.find("kb-1")
    assert (order.id, order.client_id, order.status, order.filled_quantity) == (latest.id, "kb-1", "open", 4)
    alpaca.fill(latest)
    assert broker.orders(start) == [replace(order, status="filled", filled_quantity=10, filled_value=2000)]


@pytest.mark.parametrize("count", [120, 500, 1001])
def test_every_order_is_listed_once_though_all_share_one_time(alpaca, broker, count):
    alpaca.trade("MSFT", 1)
    alpaca.advance(0.5)
    placed = [alpaca.trade("AAPL", "0.01").id for _ in range(count)]
    assert [order.id for order in broker.orders(alpaca.now)] == placed


def test_open_orders_are_listed_however_old_and_many(alpaca, broker):
    placed = [alpaca.place("AAPL", "buy", NEVER, qty=1).id for _ in range(120)]
    assert [order.id for order in broker.orders(alpaca.now + timedelta(hours=1))] == placed


def test_read_only_sends_nothing(alpaca):
    broker = alpaca.broker(read_only=True)
    with pytest.raises(BrokerError, match="read-only"):
        broker.submit(BUY)
    with pytest.raises(BrokerError, match="read-only"):
        broker.cancel("any")
    assert alpaca.requests == []
    assert broker.account().cash == 100_000


def test_each_order_exists_once_through_random_faults(alpaca, broker):
    alpaca.fail_randomly(0.4, seed=1)
    pending = [replace(BUY, client_id=f"kb-{n}", quantity=Decimal(1)) for n in range(100)]
    while pending:
        try:
            broker.submit(pending[-1])
        except BrokerUnavailable:
            continue
        pending.pop()
    assert alpaca.faults_injected > 50
    assert (alpaca.positions, len(alpaca.orders)) == ({"AAPL": 100}, 100)
