import numpy as np
import pytest

from bot.trading.manual import start_flatten
from storage.ledger.records import EVERY, Pause
from tests.fakes.alpaca import NEVER
from tests.rig import scale_prices, stocks


def test_a_pause_takes_effect_before_the_next_order(on_alpaca):
    prices = stocks(6)
    rig = on_alpaca(prices)
    rig.want(dict.fromkeys(prices, 0.1))
    trader = rig.trader()
    submit = trader.broker.submit

    def pause_during_the_second(request):
        if request.symbol == "S001":
            rig.ledger.commit(Pause(EVERY, "test"))
        return submit(request)

    trader.broker.submit = pause_during_the_second
    assert trader.finish(rig.sleep).status == "paused"
    assert rig.rebalance().status == "paused"
    assert len(rig.positions) == 2
    rig.resume()
    outcome = rig.rebalance()
    assert (outcome.status, len(rig.orders(outcome)), len(rig.positions)) == ("done", 6, 6)


def test_a_pause_during_the_simulators_batch_of_sales_stops_the_buys(on_simulator):
    rig = on_simulator()
    rig.rebalance({"AAPL": 0.5, "MSFT": 0.5})
    rig.want({"KO": 0.5, "TSLA": 0.5})
    rig.go_to("2024-04-01")
    trader = rig.trader()
    submit = trader.broker.submit
    trader.broker.submit = lambda request: rig.ledger.commit(Pause(EVERY, "test")) or submit(request)
    assert (trader.finish(rig.sleep).status, rig.positions) == ("paused", {})
    rig.resume()
    assert (rig.rebalance().status, rig.positions) == ("done", {"KO": 1000, "TSLA": 200})


def test_flatten_sells_only_the_bots_shares_and_pauses(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("AAPL", 10)
    rig.rebalance({"AAPL": 0.5, "KO": 0.3})
    rig.go_to("2024-03-09")
    start_flatten(rig.trader())
    assert rig.rebalance().status == "market_closed"
    assert rig.rebalance(on="2024-03-11").status == "done"
    assert rig.positions == {"AAPL": 10}
    assert rig.rebalance(on="2024-04-01").status == "paused"


def test_a_blocked_account_halts_with_one_alert(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.blocked = True
    assert [rig.rebalance({"AAPL": 0.5}).status for _ in range(2)] == ["halted"] * 2
    assert (rig.alpaca.writes, len(rig.titles("alert"))) == ([], 1)
    rig.alpaca.blocked = False
    assert rig.rebalance().status == "done"


def test_the_capital_limit_holds_and_returns_are_measured_on_it(on_either):
    rig = on_either(max_capital=10_000)
    rig.rebalance({"AAPL": 1.0})
    assert rig.positions == {"AAPL": 50}
    rig.move("AAPL", 1.25, since="2024-03-05")
    rig.go_to("2024-04-01")
    rig.set_price("AAPL", 250)
    rig.rebalance()
    rig.rebalance(on="2024-04-02")
    assert rig.positions == {"AAPL": 40}
    assert (rig.status["equity"], rig.status["return"]) == (10_000, pytest.approx(0.25))


@pytest.mark.parametrize(("price", "bought"), [(281, False), (279, True), (119, False)])
def test_no_buy_far_from_the_last_close(on_either, price, bought):
    rig = on_either()
    rig.set_price("AAPL", price)
    outcome = rig.rebalance({"AAPL": 0.5, "KO": 0.1})
    assert ("AAPL" in rig.positions, "AAPL" in outcome.run.notes) == (bought, not bought)
    assert rig.positions["KO"] == 200


def test_a_stock_that_halved_can_still_be_sold(on_either):
    rig = on_either()
    rig.rebalance({"AAPL": 0.5})
    rig.go_to("2024-04-01")
    rig.set_price("AAPL", 96)
    rig.rebalance({"KO": 0.0})
    assert (rig.positions, rig.cash) == ({}, 74_000)


def test_no_buy_above_a_tenth_of_the_daily_volume(on_either):
    rig = on_either()
    rig.market.volume[:, rig.market.columns["AAPL"]] = 900
    rig.rebalance({"AAPL": 0.5})
    assert rig.positions == {"AAPL": 90}


def test_a_drawdown_alerts_once_and_by_default_stops_nothing(on_simulator):
    rig = on_simulator()
    rig.move("AAPL", 0.8, since="2024-03-05", until="2024-04-10")
    rig.rebalance({"AAPL": 1.0})
    assert [rig.rebalance(on=day).status for day in ("2024-03-06", "2024-03-07", "2024-04-01")][-1] == "done"
    assert rig.titles("alert") == ["The account is 20.0% below its peak"]
    rig.rebalance(on="2024-04-12")
    assert not rig.alerts


def test_the_drawdown_halt_lasts_until_resume_and_sells_nothing(on_simulator):
    rig = on_simulator(drawdown_halt=0.1)
    rig.move("AAPL", 0.88, since="2024-03-05")
    rig.rebalance({"AAPL": 1.0})
    assert rig.rebalance({"KO": 1.0}, on="2024-04-01").status == "halted"
    assert (rig.positions, rig.alerts) == ({"AAPL": 500}, {"guard"})
    rig.resume()
    assert rig.rebalance(on="2024-04-02").status == "done"


def test_a_holding_with_bad_data_is_kept_and_the_rest_fit_around_it(on_either):
    prices = stocks(12)
    rig = on_either(prices, strategy="equal", universe="all")
    rig.rebalance()
    held = rig.positions["S000"]
    scale_prices(rig.market, "S000", np.nan, since="2024-03-27", fields=["close", "adj_close"])
    outcome = rig.rebalance(on="2024-04-01")
    assert (outcome.status, rig.orders(outcome), rig.positions["S000"]) == ("done", [], held)


def test_flatten_at_the_open_sells_a_stock_that_has_yet_to_print(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5, "KO": 0.3})
    rig.go_to("2024-03-09")
    start_flatten(rig.trader())
    rig.alpaca.set_prices({"KO": 50}, traded_at="2024-03-08 15:59")
    first = rig.rebalance(on="2024-03-11 09:30")  # when next_wake wakes the daemon
    rig.alpaca.set_prices({"KO": 50})
    rig.rebalance(on="2024-03-11 10:00")
    rig.rebalance(on="2024-03-12 10:00")
    assert rig.positions == {}, first.status


def test_flatten_is_not_done_while_shares_are_held_for_another_order(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.alpaca.place("AAPL", "sell", NEVER, qty=100, limit_price=300)
    start_flatten(rig.trader())
    outcome = rig.rebalance()
    assert (outcome.status, bool(rig.book.holdings)) != ("done", True), (outcome.run.notes, rig.alerts)


def test_pause_stops_a_flatten_that_is_waiting(on_alpaca, cli):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.go_to("2024-03-09")
    start_flatten(rig.trader())
    assert "No order is sent" in cli("pause").out
    rig.rebalance(on="2024-03-11")
    assert rig.positions == {"AAPL": 250}


def test_no_recovery_notice_while_the_account_is_still_down(on_simulator):
    rig = on_simulator(drawdown_halt=0.2)
    rig.move("AAPL", 0.75, since="2024-03-05")
    rig.rebalance({"AAPL": 1.0})
    rig.rebalance(on="2024-03-05 16:30")
    rig.rebalance(on="2024-03-06 16:30")
    assert (rig.titles("recovery"), rig.status["drawdown"]) == ([], pytest.approx(-0.25))


def test_a_halt_while_paused_leaves_no_alert_behind(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.ledger.commit(Pause(EVERY, "by hand"))
    rig.alpaca.blocked = True
    rig.rebalance(on="2024-03-04")
    rig.alpaca.blocked = False
    rig.rebalance(on="2024-03-05")
    assert rig.alerts == set()
