"""The broker is the authority, and the user's own shares and money stay theirs."""

import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from bot.errors import UsageError
from bot.trading.operate import adopt, write_off
from storage.market.market import StockSplit
from storage.market.synthetic import InMemory
from tests.rig import PRICES, AlpacaRig, scale_prices, steady_market, stocks


def test_shares_that_the_bot_did_not_buy_are_neither_sold_nor_capital_until_adopted(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("TSLA", 30)
    rig.alpaca.set_position("AAPL", 10)
    rig.rebalance({"AAPL": 0.5})
    assert rig.positions == {"TSLA": 30, "AAPL": 260}
    rig.rebalance({"KO": 0.5}, on="2024-04-01")
    assert rig.positions == {"TSLA": 30, "AAPL": 10, "KO": 1000}
    assert (rig.status["equity"], rig.status["not_managed"]) == (100_000, {"TSLA": 30, "AAPL": 10})

    assert adopt(rig.trader(), ["TSLA"]) == {"TSLA": 30}
    rig.rebalance(on="2024-05-01")
    assert rig.positions == {"AAPL": 10, "KO": 1075}
    assert rig.status["return"] == pytest.approx(0)


def test_adopting_what_the_account_does_not_hold_is_refused(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    with pytest.raises(UsageError, match="TSLA"):
        adopt(rig.trader(), ["TSLA"])


@pytest.mark.parametrize("sold", [100, 250])
def test_a_sale_by_hand_is_taken_and_reported(on_alpaca, sold):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    rig.go_to("2024-03-12")
    rig.alpaca.trade("AAPL", -sold)
    assert rig.rebalance({"KO": 0.1}, on="2024-04-01").status == "done"
    assert rig.positions == {"KO": 200}
    assert not rig.alpaca.oversells
    assert "AAPL was sold outside the bot" in rig.titles("info")
    assert rig.status["return"] == pytest.approx(0)


def test_an_empty_positions_list_halts_until_the_holdings_return(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.2, "KO": 0.2})
    rig.alpaca.hide_positions = True
    assert [rig.rebalance(on=day).status for day in ("2024-04-01", "2024-04-02")] == ["halted"] * 2
    assert len(rig.alpaca.orders) == 2
    assert len(rig.titles("alert")) == 1
    rig.alpaca.hide_positions = False
    assert rig.rebalance().status == "done"
    assert (rig.positions, rig.alerts) == ({"AAPL": 100, "KO": 400}, set())


def test_adopt_accepts_that_holdings_are_gone(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.2})
    rig.alpaca.set_position("AAPL", 0)
    assert rig.rebalance(on="2024-04-01").status == "halted"
    adopt(rig.trader(), [])
    assert rig.rebalance().status == "done"
    assert rig.positions == {"AAPL": 80}


def test_a_delisted_holding_is_frozen_and_can_be_written_off(on_alpaca):
    prices = stocks(15)
    rig = on_alpaca(prices)
    rig.rebalance(dict.fromkeys(prices, 0.05))
    rig.alpaca.delist("S000")
    scale_prices(rig.market, "S000", np.nan, since="2024-03-15")
    outcome = rig.rebalance(dict.fromkeys(prices, 0.04), on="2024-04-01")
    assert (outcome.status, len(rig.orders(outcome))) == ("done", 14)
    assert (rig.positions["S000"], rig.alerts) == (250, {"frozen:S000"})

    assert write_off(rig.trader(), "S000") == 5000
    rig.rebalance(on="2024-04-01 17:00")
    assert rig.status["return"] == pytest.approx(-0.05)
    assert "S000" not in rig.book.holdings
    assert not rig.alerts


def split_apple(rig, adjust_quantity, listed=True):
    """Ten for one on 2024-03-12. The vendor rescales its history, as Yahoo does."""
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=adjust_quantity)
    scale_prices(rig.market, "AAPL", 0.1)
    rig.source = InMemory(replace(rig.market, splits=(StockSplit("AAPL", date(2024, 3, 12), 10.0),) * listed))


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
    assert [row.growth for row in rig.ledger.equity(rig.book.account)] == pytest.approx([1.0] * 15)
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
    market = replace(steady_market(), splits=(StockSplit("AAPL", date(2024, 3, 12), 10.0),))
    rig = on_either(market=market)
    rig.rebalance({"AAPL": 0.5})
    for when in ("2024-03-11", "2024-03-12", "2024-03-12 17:00", "2024-03-14"):
        assert rig.rebalance(on=when).status == "not_due"
    assert (rig.book.holdings, rig.status["return"], rig.alerts) == ({"AAPL": 250}, pytest.approx(0), set())


@pytest.mark.parametrize("listed", [True, False])
def test_the_twin_multiplies_its_shares_when_the_source_rescales(on_twin, listed):
    rig = on_twin()
    rig.rebalance({"AAPL": 0.5})
    split_apple_in_data = (StockSplit("AAPL", date(2024, 3, 12), 10.0),) * listed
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
def test_the_twin_pays_whoever_held_the_stock_the_night_before(on_twin, ex_date, paid):
    rig = on_twin()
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


def test_each_account_has_its_own_record(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    first = rig.book
    rig.alpaca.new_account(10_000)
    assert rig.rebalance(on="2024-03-05").status == "done"
    assert (rig.book.holdings, rig.status["equity"]) == ({"AAPL": 25}, 10_000)
    assert rig.ledger.book(first.account).holdings == {"AAPL": 250}


def test_a_deposit_is_no_return(on_alpaca):
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    scale_prices(rig.market, "AAPL", 1.1, since="2024-03-05")
    rig.rebalance(on="2024-03-08")
    rig.alpaca.deposit(50_000)
    rig.rebalance(on="2024-03-08 17:00")
    assert rig.ledger.equity(rig.book.account)[-1].equity == 155_000
    assert rig.status["return"] == pytest.approx(0.05)


def test_a_restored_backup_halts_until_adopt(on_alpaca, tmp_path):
    rig = on_alpaca()
    rig.alpaca.set_position("TSLA", 30)
    rig.rebalance({"AAPL": 0.5})
    rig.ledger.engine.dispose()
    shutil.copytree(rig.home, tmp_path / "backup")
    rig.rebalance({"KO": 0.5}, on="2024-04-01")
    rig.ledger.engine.dispose()
    shutil.rmtree(rig.home)
    shutil.copytree(tmp_path / "backup", rig.home)

    sent = len(rig.alpaca.orders)
    assert [rig.rebalance(on=day).status for day in ("2024-04-02", "2024-04-20")] == ["halted"] * 2
    assert adopt(rig.trader(), []) == {"KO": 1000}
    assert rig.rebalance(on="2024-04-22").status == "done"
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({"KO": 1000}, {"TSLA": 30}, set())
    assert len(rig.alpaca.orders) == sent
    assert rig.status["return"] == pytest.approx(0)


def test_a_second_home_halts_until_adopt(on_alpaca, tmp_path):
    first = on_alpaca()
    first.rebalance({"AAPL": 0.5})
    with AlpacaRig(tmp_path / "second", PRICES) as second:
        second.alpaca = first.alpaca
        second.want({"AAPL": 0.5})
        first.go_to("2024-03-20")
        assert second.trader().finish(first.sleep).status == "halted"
        assert adopt(second.trader(), []) == {"AAPL": 250}
        assert second.trader().finish(first.sleep).status == "done"
    assert len(first.alpaca.orders) == 1
