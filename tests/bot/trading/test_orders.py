"""Orders go exactly once, and never spend what is not there."""

import os
from decimal import Decimal
from random import Random

import pytest

from bot.accounting.order_ids import PREFIX
from bot.trading.manual import adopt
from bot.wiring.bots import trading_ledger
from broker.base import BrokerUnavailable, OrderRefused
from storage.errors import LedgerBusy, LedgerError
from tests.fakes.alpaca import NEVER, Fill, Refusal
from tests.fakes.alpaca.server import ROUTES
from tests.rig import Crash, SimulatorRig, stocks


def posts(alpaca):
    return [request.body for request in alpaca.writes if request.method == "POST"]


@pytest.mark.parametrize("fault", ["504", "html502", "reset", "silence", "empty200", "500"])
@pytest.mark.parametrize("booked", [True, False])
def test_a_lost_reply_leaves_exactly_one_order(on_alpaca, fault, booked):
    rig = on_alpaca()
    rig.options["timeout"] = 0.3 if fault == "silence" else 10
    rig.alpaca.fail(fault, "POST", "/v2/orders", after=booked)
    assert rig.rebalance({"AAPL": 0.02}).status == "done"
    assert len(rig.alpaca.orders) == 1
    assert rig.positions == rig.book.holdings == {"AAPL": 10}


def test_a_request_that_lands_after_its_resend_makes_no_second_order(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.fail("504", "POST", "/v2/orders", lands_after=45)
    assert rig.rebalance({"AAPL": 0.02}).status == "done"
    rig.sleep(60)
    assert rig.positions == {"AAPL": 10}


def test_the_rest_of_a_partial_fill_goes_under_a_new_id(on_either):
    rig = on_either()
    rig.set_fill(Fill(fraction="0.4"), "AAPL", times=1)
    bought = rig.orders(rig.rebalance({"AAPL": 0.02}))
    rig.set_fill(Fill(fraction="0.4"), "AAPL", times=1)
    sold = rig.orders(rig.rebalance({"KO": 0.0}, on="2024-04-01"))
    for first, second in (bought, sold):
        assert (first.status, first.filled_quantity, second.filled_quantity) == ("canceled", 4, 6)
        assert (first.client_id[-2:], second.client_id[-2:]) == ("-1", "-2")
    assert rig.positions == {}


@pytest.mark.parametrize("restart", ["2024-03-01 10:05", "2024-03-04 10:00"])
def test_a_restart_after_7_of_15_orders_keeps_the_targets_and_sends_8(on_either, restart):
    prices = stocks(15)
    rig = on_either(prices)
    rig.want(dict.fromkeys(prices, 0.06))
    trader, sent = rig.trader(), []
    submit = trader.broker.submit

    def die_after_seven(request):
        order = submit(request)
        sent.append(request.client_id)
        if len(sent) == 7:
            raise Crash
        return order

    trader.broker.submit = die_after_seven
    with pytest.raises(Crash):
        trader.finish(rig.sleep)
    outcome = rig.rebalance({"S000": 1.0}, on=restart)  # the new weights wait for the next month
    orders = [order for order in rig.orders(outcome) if order.status != "unsent"]
    assert outcome.status == "done"
    assert [order.client_id for order in orders[:7]] == sent
    assert sorted(order.symbol for order in orders) == sorted(prices)
    assert {s: round(held * prices[s]) for s, held in rig.positions.items()} == dict.fromkeys(prices, 6000)


def test_a_batch_that_the_simulator_cannot_save_is_not_booked(on_simulator, monkeypatch):
    rig = on_simulator()
    rig.want({"AAPL": 0.5, "KO": 0.5})
    save = rig.ledger.put_documents

    def full_disk(documents):
        if any("/Order/" in key for key in documents):
            raise LedgerError("disk full")
        save(documents)

    with monkeypatch.context() as patch, pytest.raises(LedgerError):
        patch.setattr(rig.ledger, "put_documents", full_disk)
        rig.rebalance()
    assert rig.positions == rig.book.holdings == {}
    assert len(rig.orders(rig.rebalance())) == 2
    assert rig.positions == rig.book.holdings == {"AAPL": 250, "KO": 1000}


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_buys_what_single_orders_would_to_the_last_cent(tmp_path, seed):
    prices, pick, ends = stocks(60), Random(seed), []
    months = {
        day: dict.fromkeys(pick.sample(list(prices), 40), 0.025) for day in ("2024-03-01", "2024-04-01")
    }
    for size in (1, 7, 10_000):
        with SimulatorRig(tmp_path / f"home{size}", prices, cash=1234, cost_bps=17, min_trade=0) as rig:
            for day, weights in months.items():
                rig.want(weights)
                rig.go_to(day)
                trader = rig.trader()
                trader.broker.batch_size = size
                assert trader.finish(rig.sleep).status == "done"
            ends.append((rig.positions, rig.cash, len(rig.brokers_orders())))
    assert ends[0] == ends[1] == ends[2]


def test_buys_wait_for_slow_sales_and_fit_the_cash_that_they_bring(on_either):
    rig = on_either()
    rig.rebalance({"AAPL": 1.0})
    assert rig.cash == 0
    rig.go_to("2024-04-01")
    rig.set_fill(Fill(after=60), "AAPL")
    rig.want({"MSFT": 1.0})
    assert rig.trader().advance().status == "working"
    rig.set_price("AAPL", 190)
    sale, purchase = rig.orders(rig.rebalance())
    assert (purchase.sent_at - sale.sent_at).total_seconds() >= 60
    assert purchase.notional == 95_000
    assert rig.lowest_cash == 0


def test_buys_shrink_when_prices_open_higher(on_either):
    rig = on_either(cost_bps=10)
    rig.set_price("AAPL", 206)
    rig.set_price("MSFT", 412)
    assert rig.rebalance({"AAPL": 0.5, "MSFT": 0.5}).status == "done"
    assert float(rig.positions["AAPL"]) == pytest.approx(50_000 / 206, rel=0.0011)
    assert 0 <= rig.lowest_cash < 1


def test_an_exit_sells_the_exact_quantity_whatever_the_minimum(on_either):
    rig = on_either({"AAPL": 137.12342, "KO": 50}, cash=100)
    rig.rebalance({"AAPL": 1.0})
    held = rig.positions["AAPL"]
    assert held.as_tuple().exponent == -9
    rig.change(min_trade=500)
    (sale,) = rig.orders(rig.rebalance({"KO": 0.0}, on="2024-04-01"))
    assert sale.quantity == held
    assert rig.positions == {}


def test_the_quantity_goes_over_the_wire_unrounded(on_alpaca):
    rig = on_alpaca()
    rig.want({"KO": 0.0})
    rig.alpaca.set_position("AAPL", "0.729270001")
    adopt(rig.trader(), [])
    rig.rebalance()
    assert [body["qty"] for body in posts(rig.alpaca)] == ["0.729270001"]
    assert rig.positions == {}


def test_120_open_orders_are_all_seen_and_none_is_repeated(on_alpaca):
    prices = stocks(120)
    rig = on_alpaca(prices)
    rig.set_fill(Fill(after=30))
    rig.want(dict.fromkeys(prices, 0.008))
    assert rig.trader().advance().status == "working"
    assert len(rig.alpaca.open_orders) == 120
    assert rig.rebalance().status == "done"
    assert len(posts(rig.alpaca)) == 120
    assert rig.book.holdings == rig.positions


def test_an_old_buy_is_cancelled_and_confirmed_before_the_sale(on_alpaca):
    rig = on_alpaca()
    rig.set_fill(Fill(fraction="0.5", rest="open", cancel_after=20), "AAPL", times=1)
    rig.want({"AAPL": 0.02})
    rig.trader().advance()
    assert rig.rebalance({"KO": 0.0}, force=True).status == "done"
    purchase, sale = rig.alpaca.orders
    assert (purchase.status, sale.quantity) == ("canceled", 5)
    assert sale.submitted_at >= purchase.ended_at
    assert not rig.alpaca.refusals


def test_whole_shares_are_rounded_down_and_a_tiny_order_is_skipped(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_asset("MSFT", fractionable=False)
    assert rig.rebalance({"MSFT": 0.019, "KO": 0.000009, "AAPL": 0.5}).status == "done"
    assert rig.positions == {"MSFT": 4, "AAPL": 250}
    assert not rig.alpaca.refusals


def test_150_names_finish_under_the_rate_limit(on_alpaca):
    prices = stocks(225)
    rig, names = on_alpaca(prices), list(prices)
    rig.rebalance(dict.fromkeys(names[:150], 0.006))
    rig.go_to("2024-04-01")
    rig.alpaca.rate_limit = 200
    rig.alpaca.fail("429", "POST", "/v2/orders", skip=20, times=2)
    assert rig.rebalance(dict.fromkeys(names[75:], 0.0065)).status == "done"
    assert sorted(rig.positions) == names[75:]
    assert len(rig.alpaca.orders) == 150 + 225
    assert rig.alpaca.rate_limited == 0


def test_odd_values_in_replies_stop_nothing(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.odd_values = True
    rig.set_fill(Fill(after=5))
    assert rig.rebalance({"AAPL": 0.5, "KO": 0.25}).status == "done"
    assert rig.positions == {"AAPL": 250, "KO": 500}
    assert len(rig.alpaca.orders) == 2


@pytest.mark.parametrize(
    ("start", "close", "following"),
    [("2024-03-01 15:40", 16, "2024-03-04"), ("2024-07-03 12:40", 13, "2024-07-05")],
)
def test_open_orders_are_cancelled_before_the_close_and_finished_next_session(
    on_alpaca, start, close, following
):
    rig = on_alpaca(now=start)
    rig.set_fill(Fill(fraction="0.4", rest="open", cancel_after=5), "AAPL", times=1)
    assert rig.rebalance({"AAPL": 0.02, "KO": 0.1}).status == "partial"
    assert rig.alpaca.is_open
    assert {order.status for order in rig.alpaca.orders} == {"filled", "canceled"}
    assert rig.rebalance({"MSFT": 1.0}).status == "partial"
    assert rig.rebalance(on=following).status == "done"
    assert rig.positions == {"AAPL": 10, "KO": 200}
    assert len(rig.alpaca.orders) == 3


def test_a_stuck_sale_does_not_hold_up_the_buys_for_ever(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.set_fill(NEVER, "AAPL")
    rig.want({"KO": 1.0})
    rig.go_to("2024-04-01")
    outcome = rig.trader().finish(lambda seconds: rig.sleep(600))
    assert outcome.status == "partial"
    assert rig.positions == {"AAPL": 250, "KO": 1000}
    rig.set_fill(Fill(), "AAPL")
    assert rig.rebalance(on="2024-04-02").status == "done"
    assert rig.positions == {"KO": 2000}


def test_a_job_with_a_limit_hands_resting_orders_to_the_next(on_alpaca):
    rig = on_alpaca()
    rig.set_fill(Fill(after=900))
    rig.want({"AAPL": 0.02})
    assert [rig.trader().finish(rig.sleep, limit=600).status for _ in range(2)] == ["working", "done"]
    assert len(rig.alpaca.orders) == 1


def test_a_buy_refused_for_buying_power_is_tried_again_smaller(on_alpaca):
    rig = on_alpaca(cash=1000)  # too small for margin, so market buys need a cushion
    outcome = rig.rebalance({"AAPL": 1.0})
    assert outcome.status == "done"
    assert Decimal("4.7") <= rig.positions["AAPL"] <= 5
    assert rig.lowest_cash >= 0


def test_a_second_copy_says_who_holds_the_lock(on_either):
    rig = on_either()
    with trading_ledger(rig.settings), pytest.raises(LedgerBusy, match=str(os.getpid())):
        trading_ledger(rig.settings).__enter__()
    with trading_ledger(rig.settings) as ledger:
        assert ledger.accounts() == []


def test_a_silent_server_times_out_and_is_tried_again(on_alpaca):
    rig = on_alpaca()
    rig.options["timeout"] = 0.3
    rig.alpaca.fail("silence", "GET", "/v2/positions")
    assert rig.rebalance({"AAPL": 0.02}).status == "done"
    assert rig.alpaca.faults_injected == 1


def test_a_plan_without_corporate_actions_still_trades(on_alpaca, monkeypatch):
    def forbid(fake, request):
        raise Refusal(403, 40310000, "forbidden")

    monkeypatch.setitem(ROUTES, ("GET", "/v1/corporate-actions"), forbid)
    assert on_alpaca().rebalance({"AAPL": 0.02}).status == "done"


def test_an_outage_gives_one_alert_and_one_recovery(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.fail("reset", times=None)
    assert [rig.rebalance({"AAPL": 0.02}).status for _ in range(3)] == ["deferred"] * 3
    rig.alpaca.heal()
    assert rig.rebalance().status == "done"
    assert (len(rig.titles("alert")), len(rig.titles("recovery")), rig.alerts) == (1, 1, set())


def test_a_15_name_rebalance_is_quick_and_frugal(on_alpaca):
    prices = stocks(30)
    rig, names = on_alpaca(prices), list(prices)
    rig.set_fill(Fill(after=1))
    rig.rebalance(dict.fromkeys(names[:15], 0.06))
    rig.go_to("2024-04-01")
    started, before = rig.alpaca.now, len(rig.alpaca.requests)
    assert rig.rebalance(dict.fromkeys(names[15:], 0.06)).status == "done"
    assert len(rig.alpaca.requests) - before < 100
    assert (rig.alpaca.now - started).total_seconds() < 4  # on the fake's clock: the waits alone
    assert all(order.client_id.startswith(PREFIX) for order in rig.alpaca.orders)


def test_one_empty_positions_reply_does_not_drop_the_sales(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 1.0})
    rig.go_to("2024-04-01")
    rig.want({"KO": 1.0})
    trader, calls = rig.trader(), []
    real = trader.broker.positions

    def second_reply_is_empty():
        calls.append(1)
        return {} if len(calls) == 2 else real()

    trader.broker.positions = second_reply_is_empty
    first = trader.finish(rig.sleep)
    rig.rebalance(on="2024-04-02")
    assert rig.positions == {"KO": 2000}, (first.status, rig.alerts)


@pytest.mark.slow
def test_one_order_that_always_gets_a_500_does_not_block_the_rest(on_alpaca):
    rig = on_alpaca()
    rig.want({"AAPL": 0.5, "KO": 0.2})
    for when in ("2024-03-01 10:00", "2024-03-01 11:00", "2024-03-01 16:30", "2024-03-04", "2024-03-05"):
        rig.go_to(when)
        trader = rig.trader()
        submit = trader.broker.submit

        def poisoned(request, submit=submit):
            if request.symbol == "AAPL":
                raise BrokerUnavailable("500")
            return submit(request)

        trader.broker.submit = poisoned
        trader.finish(rig.sleep)
    assert "KO" in rig.positions, (rig.titles("alert"), rig.titles("recovery"))


def test_a_sale_refused_for_good_raises_an_alert(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 1.0})
    rig.go_to("2024-04-01")
    rig.want({"KO": 1.0})
    trader = rig.trader()

    def refuse(request):
        raise OrderRefused("asset AAPL is not active", permanent=True)

    trader.broker.submit = refuse
    outcome = trader.finish(rig.sleep)
    assert rig.alerts or outcome.status != "done", outcome.run.notes
