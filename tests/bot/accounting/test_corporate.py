"""Splits, dividends and renames, whether or not the broker applies them."""

from dataclasses import replace
from datetime import date

import pytest

from storage.market.market import Split
from storage.market.synthetic import InMemory
from tests.rig import rescale_history, scale_prices, steady_market


def split_apple(rig, adjust_quantity, listed=True):
    """Ten for one on 2024-03-12. The vendor rescales its history, as Yahoo does."""
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=adjust_quantity)
    scale_prices(rig.market, "AAPL", 0.1)
    rig.source = InMemory(replace(rig.market, splits=(Split("AAPL", date(2024, 3, 12), 10.0),) * listed))


def test_an_announced_split_is_stepped_around(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5, "KO": 0.2})
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    assert rig.rebalance(on="2024-03-08").status == "not_due"
    assert rig.rebalance(on="2024-03-11").status == "done"
    assert rig.positions == {"KO": 400}
    split_apple(rig, adjust_quantity=False)
    assert rig.rebalance(on="2024-03-12").status == "done"
    assert rig.positions == {"AAPL": 2500, "KO": 400}
    assert rig.rebalance(on="2024-03-13").status == "not_due"
    assert (rig.status["return"], rig.alerts) == (pytest.approx(0), set())


def test_a_rebalance_on_the_eve_of_a_split_buys_that_stock_a_session_later(on_alpaca):
    rig = on_alpaca(now="2024-03-11")
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rig.rebalance({"AAPL": 0.5, "KO": 0.2})
    assert rig.positions == {"KO": 400}
    rig.go_to("2024-03-12")
    rig.alpaca.apply_split("AAPL", 10)  # the vendor has not rescaled yet
    rig.rebalance()
    assert rig.positions == {"AAPL": 2500, "KO": 400}


@pytest.mark.parametrize("told_by", ["broker", "data"])
@pytest.mark.parametrize("noticed", ["2024-03-12 10:00", "2024-03-20 10:00"])
def test_a_missed_split_is_the_brokers_error_and_no_loss(on_alpaca, told_by, noticed):
    rig = on_alpaca(drawdown_halt=0.2)
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance(on="2024-03-08 17:00")
    split_apple(rig, adjust_quantity=False, listed=told_by == "data")
    if told_by == "broker":
        rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rig.rebalance(on=noticed)
    rig.rebalance(on="2024-03-21 17:00")
    assert [row.growth for row in rig.closes] == pytest.approx([1.0] * 15)
    assert (rig.status["equity"], rig.status["paused"]) == (55_000, None)
    assert rig.alerts == {"split:AAPL 2024-03-12"}

    rig.alpaca.set_position("AAPL", 2500)  # the broker puts it right, late
    rig.rebalance(on="2024-03-25 17:00")
    assert (rig.status["equity"], rig.status["return"], rig.alerts) == (100_000, pytest.approx(0), set())


def test_a_split_that_the_broker_applies_gives_the_bot_the_new_shares(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("AAPL", 10)
    rig.rebalance({"AAPL": 0.5})
    split_apple(rig, adjust_quantity=True)
    rig.rebalance(on="2024-03-13")
    assert (rig.book.holdings, rig.book.others) == ({"AAPL": 2500}, {"AAPL": 100})
    assert (rig.status["return"], rig.titles("alert")) == (pytest.approx(0), [])


def test_a_split_that_is_in_both_prices_already_changes_nothing(on_either):
    market = replace(steady_market(), splits=(Split("AAPL", date(2024, 3, 12), 10.0),))
    rig = on_either(market=market)
    rig.rebalance({"AAPL": 0.5})
    for when in ("2024-03-11", "2024-03-12", "2024-03-12 17:00", "2024-03-14"):
        assert rig.rebalance(on=when).status == "not_due"
    assert (rig.book.holdings, rig.status["return"], rig.alerts) == ({"AAPL": 250}, pytest.approx(0), set())


@pytest.mark.parametrize("listed", [True, False])
def test_the_simulator_multiplies_its_shares_when_the_source_rescales(on_simulator, listed):
    rig = on_simulator()
    rig.rebalance({"AAPL": 0.5})
    split_apple_in_data = (Split("AAPL", date(2024, 3, 12), 10.0),) * listed
    scale_prices(rig.market, "AAPL", 0.1)
    rig.source = InMemory(replace(rig.market, splits=split_apple_in_data))
    rig.rebalance(on="2024-03-13")
    assert rig.positions == rig.book.holdings == {"AAPL": 2500}
    assert (rig.status["return"], rig.alerts) == (pytest.approx(0), set())


def pay_two_dollars(market, ex_date):
    scale_prices(market, "AAPL", 0.99, until=ex_date, fields=["adj_close"])


def test_an_unpaid_dividend_shows_in_one_return_and_a_paid_one_in_both(on_alpaca):
    rig = on_alpaca()
    pay_two_dollars(rig.market, "2024-03-12")
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance(on="2024-03-15")
    assert (rig.status["return"], rig.status["return_with_dividends"]) == pytest.approx((0, 0.005))
    rig.alpaca.pay_dividend("AAPL", 2)
    rig.rebalance(on="2024-03-20")
    assert (rig.status["return"], rig.status["return_with_dividends"]) == pytest.approx((0.005, 0.005))


@pytest.mark.parametrize(("ex_date", "paid"), [("2024-03-01", 0), ("2024-03-12", 500), ("2024-04-01", 500)])
def test_the_simulator_pays_whoever_held_the_stock_the_night_before(on_simulator, ex_date, paid):
    rig = on_simulator()
    pay_two_dollars(rig.market, ex_date)
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance({"KO": 0.0}, on="2024-04-01")
    rig.rebalance(on="2024-04-03")
    assert rig.cash == 100_000 + paid
    assert (rig.status["return"], rig.status["return_with_dividends"]) == pytest.approx((paid / 1e5,) * 2)


@pytest.mark.parametrize(("old", "new"), [("FB", "META"), ("BK", "BNY"), ("OLD", "NEW")])
def test_a_rename_is_one_position_and_no_round_trip(on_alpaca, old, new):
    rig = on_alpaca({old: 100, "KO": 50})
    rig.rebalance({old: 0.5})
    rig.alpaca.apply_rename(old, new)
    if old == "OLD":  # no table knows this one
        rig.alpaca.announce_rename(old, "2024-03-20", new)
    rig.source = InMemory(steady_market({new: 100, "KO": 50, "SPY": 500}))
    for when, name in (("2024-04-01", new), ("2024-05-01", new if old == "OLD" else old)):
        outcome = rig.rebalance({name: 0.5}, on=when)
        assert (outcome.status, rig.orders(outcome)) == ("done", [])
    assert rig.book.holdings == {new: 500}
    assert (rig.status["return"], rig.alerts) == (pytest.approx(0), set())


def test_an_old_name_in_the_data_is_bought_under_the_brokers_new_one(on_alpaca):
    rig = on_alpaca({"BNY": 100}, market=steady_market({"BK": 100, "SPY": 500}))
    rig.rebalance({"BK": 0.5})
    assert rig.positions == {"BNY": 500}


def miss_a_split(rig, ratio):
    rig.rebalance({"AAPL": 0.5})
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", ratio, adjust_quantity=False)
    rescale_history(rig, "2024-03-12", ratio)
    rig.rebalance(on="2024-03-12 16:30")
    assert rig.alerts == set()  # the broker does not list it, so a second close must show it first
    rig.rebalance(on="2024-03-13 16:30")
    assert rig.alerts == {"split:AAPL 2024-03-12"}


def test_a_buy_back_waits_for_the_first_trade_of_the_ex_date(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5, "KO": 0.2})
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rig.rebalance(on="2024-03-11")
    rig.alpaca.set_prices({"AAPL": 200}, traded_at="2024-03-11 15:59")
    rig.alpaca.scale_closes("AAPL", 0.1, since="2024-03-12")
    rescale_history(rig, "2024-03-12", 10)
    rig.rebalance(on="2024-03-12")
    rig.alpaca.set_prices({"AAPL": 20})
    rig.rebalance(on="2024-03-12 11:00")
    rig.rebalance(on="2024-03-13")
    assert "AAPL" in rig.positions, rig.alerts


def test_a_split_applied_before_anyone_lists_it_is_the_bots(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance(on="2024-03-11 16:30")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10)
    rig.rebalance(on="2024-03-12 10:00")  # the daemon's ordinary wake: the data ends on 03-11
    rescale_history(rig, "2024-03-12", 10)
    rig.rebalance(on="2024-03-12 16:30")
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({"AAPL": 2500}, {}, set())


def test_a_missed_split_is_no_loss_when_the_stock_is_sold_on_its_ex_date(on_alpaca):
    rig = on_alpaca(drawdown_halt=0.2)
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance(on="2024-03-28 16:30")
    rig.go_to("2024-04-01 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=False)
    rig.rebalance({"KO": 0.5}, on="2024-04-01")
    rescale_history(rig, "2024-04-01", 10)
    rig.alpaca.announce_split("AAPL", "2024-04-01", 10)
    rig.rebalance(on="2024-04-01 16:30")
    assert (rig.status["return"], rig.status["paused"]) == (pytest.approx(0), None)


def test_shares_bought_by_hand_after_a_missed_split_stay_the_users(on_alpaca):
    rig = on_alpaca()
    miss_a_split(rig, 2)
    rig.go_to("2024-03-20")
    rig.alpaca.trade("AAPL", 150)
    rig.rebalance({"KO": 0.1}, on="2024-04-01")
    rig.rebalance(on="2024-04-02")
    assert rig.positions.get("AAPL") == 150, rig.status["return"]


def test_a_split_applied_late_after_a_rebalance_is_the_bots(on_alpaca):
    rig = on_alpaca()
    miss_a_split(rig, 10)
    rig.rebalance(on="2024-04-01")
    rig.alpaca.set_position("AAPL", rig.positions["AAPL"] + 2250)
    rig.rebalance(on="2024-04-03")
    assert (rig.book.others, rig.alerts) == ({}, set())


def test_a_rename_that_is_listed_a_day_late_is_one_position(on_alpaca):
    rig = on_alpaca({"OLD": 100, "KO": 50})
    rig.rebalance({"OLD": 0.5, "KO": 0.2})
    rig.alpaca.apply_rename("OLD", "NEW")
    rig.rebalance(on="2024-03-20")
    rig.alpaca.announce_rename("OLD", "2024-03-20", "NEW")
    rig.rebalance(on="2024-03-21")
    assert (rig.book.holdings, rig.book.others) == ({"NEW": 500, "KO": 400}, {}), rig.titles("info")


def test_closes_before_a_trade_are_valued_with_the_holdings_of_then(on_alpaca):
    rig = on_alpaca(drawdown_halt=0.2)
    rig.move("KO", 0.7, until="2024-03-20")
    rig.rebalance({"AAPL": 1.0})
    rig.alpaca.announce_split("AAPL", "2024-04-01", 10)
    rig.go_to("2024-04-01 09:00")
    rig.alpaca.apply_split("AAPL", 10)
    rescale_history(rig, "2024-04-01", 10)
    rig.rebalance({"KO": 1.0}, on="2024-04-01")
    rig.rebalance(on="2024-04-01 16:30")
    assert (min(r.equity for r in rig.closes), rig.status["paused"]) == (
        100_000,
        None,
    )


def test_a_split_step_under_a_capital_limit_buys_back_what_it_sold(on_alpaca):
    rig = on_alpaca(max_capital=10_000)
    rig.rebalance({"AAPL": 0.1, "KO": 0.9})
    rig.move("KO", 1.15, since="2024-03-05")
    rig.set_price("KO", "57.5")
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rig.rebalance(on="2024-03-11")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10)
    rescale_history(rig, "2024-03-12", 10)
    rig.rebalance(on="2024-03-12")
    assert rig.positions.get("AAPL") == 50, rig.status


def test_the_simulator_pays_a_dividend_that_the_vendor_books_a_day_late(on_simulator):
    rig = on_simulator()
    rig.rebalance({"AAPL": 0.5})
    rig.rebalance(on="2024-03-12 16:30")
    scale_prices(rig.market, "AAPL", 0.99, until="2024-03-12", fields=["adj_close"])
    rig.rebalance(on="2024-03-13 16:30")
    assert rig.cash == 50_500


def test_an_unlisted_reverse_split_never_sells_the_users_shares(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("AAPL", 1000)
    rig.rebalance({"AAPL": 0.4})
    rig.go_to("2024-04-01 09:00")
    rig.alpaca.apply_split("AAPL", 0.125, adjust_quantity=True)
    assert rig.orders(rig.rebalance(on="2024-04-01")) == []
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({"AAPL": 25}, {"AAPL": 125}, set())
    rescale_history(rig, "2024-04-01", 0.125)
    assert rig.rebalance({"KO": 0.4}, on="2024-04-02", force=True).status == "done"
    assert (rig.positions, rig.book.others) == ({"AAPL": 125, "KO": 800}, {"AAPL": 125})
