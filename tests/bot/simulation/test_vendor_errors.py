"""Yahoo errs and corrects itself, under the live simulator. Prices are flat, and a quarter is in AAPL."""

from datetime import date

import pytest

from storage.market.synthetic import write_folder
from tests.rig import scale_prices, steady_market
from tests.yahoo_rig import YahooRig

EX_DATE = date(2024, 3, 12)


@pytest.fixture
def rig(home):
    with YahooRig(home, {"AAPL": 200}, drawdown_halt=0.1) as rig:
        rig.rebalance({"AAPL": 0.25})
        rig.close("03-11")
        yield rig


def assert_flat(rig, shares):
    """No close shows a gain or a loss, nothing is left open, and the next rebalance has nothing to trade."""
    outcome = rig.rebalance(on="2024-04-01")
    assert [row.total_growth for row in rig.closes] == pytest.approx([1] * 20, abs=1e-6)
    assert (outcome.status, rig.orders(outcome), rig.alerts) == ("done", [], set())
    assert float(rig.book.holdings["AAPL"]) == pytest.approx(shares)


@pytest.mark.parametrize(("ratio", "listed"), [(10, True), (10, False), (1 / 8, False)])
def test_a_split_that_reaches_the_history_two_days_late_is_no_return(rig, ratio, listed):
    rig.scale(1 / ratio, first="2024-03-12")
    rig.yahoo.splits["AAPL"] = {EX_DATE: ratio} if listed else {}
    rig.close("03-12", "03-13")
    rig.scale(1 / ratio, last="2024-03-11")
    rig.close("03-14")
    assert_flat(rig, 125 * ratio)


def test_a_split_that_is_applied_twice_for_a_day_counts_once(rig):
    rig.yahoo.split("AAPL", EX_DATE, 10)
    rig.scale(0.1, last="2024-03-11")
    rig.close("03-12")
    rig.scale(10, last="2024-03-11")
    rig.close("03-13")
    assert_flat(rig, 1250)


@pytest.mark.parametrize("factor", [1.15, 0.5, 100])
def test_a_wrong_close_leaves_no_trace_once_it_is_corrected(rig, factor):
    rig.scale(factor, "2024-03-12", "2024-03-12")
    rig.close("03-12")
    misread = abs(rig.status["return"]) > 0.001
    rig.scale(1 / factor, "2024-03-12", "2024-03-12")
    rig.close("03-13")
    assert_flat(rig, 125)
    assert rig.titles("info") == ["The record was restated from 2024-03-12"] * misread


def test_a_spin_off_that_is_booked_as_a_split_a_day_late_is_no_loss(rig):
    rig.scale(0.8, first="2024-03-12")
    rig.close("03-12")
    rig.scale(0.8, last="2024-03-11")
    rig.yahoo.splits["AAPL"] = {EX_DATE: 1.25}
    rig.close("03-13")
    assert_flat(rig, 156.25)


@pytest.mark.parametrize(("first", "second"), [(12, 13), (13, 12)])
def test_a_dividend_whose_ex_date_moves_is_paid_once(rig, first, second):
    for day, seen in ((first, "03-13"), (second, "03-14")):
        rig.yahoo.bars["AAPL"]["adj_close"] = 200.0
        rig.scale(0.99, last=f"2024-03-{day - 1}", fields=["adj_close"])
        rig.yahoo.dividends["AAPL"] = {date(2024, 3, day): 2}
        rig.close(seen)
    assert (rig.book.cash, rig.status["return_with_dividends"]) == (75_250, pytest.approx(0.0025))


def test_a_switch_to_data_whose_closes_are_all_lower_is_no_loss(rig, tmp_path):
    market = steady_market()
    for symbol in ("AAPL", "SPY"):
        scale_prices(market, symbol, 0.95)
    write_folder(market, tmp_path / "other")
    rig.change(data=str(tmp_path / "other"))
    rig.close("03-12")
    assert_flat(rig, 125 / 0.95)
    assert rig.status["benchmark_return"] == pytest.approx(0)


def test_a_holding_with_no_bar_is_frozen_within_days_and_after_40_sessions_becomes_cash_at_its_last_close(
    rig,
):
    rig.scale(1.2, first="2024-03-12")
    rig.yahoo.bars["AAPL"] = rig.yahoo.bars["AAPL"].loc[:"2024-03-12"]
    rig.close("03-12", "03-14")
    assert rig.alerts == set()
    rig.close("03-15")
    assert rig.alerts == {"frozen:AAPL"}
    rig.close("05-07")
    assert rig.book.holdings == {"AAPL": 125}
    rig.close("05-08")
    assert rig.alerts == set()
    assert (rig.book.holdings, rig.book.cash, rig.status["return"]) == ({}, 105_000, pytest.approx(0.05))
    assert rig.titles("info") == ["AAPL has no more prices: it became $30,000.00 of cash"]


def test_a_holding_stays_while_its_downloads_fail(rig):
    rig.yahoo.fault = {"AAPL": "500"}.get
    rig.close("05-28")
    assert rig.book.holdings == {"AAPL": 125}


def test_a_fall_and_then_a_reverse_split_are_two_events(home):
    with YahooRig(home, {"AAPL": 200, "KO": 50}) as rig:
        rig.rebalance({"AAPL": 0.5})
        rig.scale(0.7, first="2024-03-07")
        rig.close("03-07", "03-18")
        rig.scale(2, first="2024-03-19")
        rig.yahoo.splits["AAPL"] = {date(2024, 3, 19): 0.5}
        rig.close("03-19")
        rig.scale(2, last="2024-03-18")
        rig.close("03-20", "03-21")
        assert (rig.positions, rig.status["return"]) == ({"AAPL": 125}, pytest.approx(-0.15))
        rig.rebalance({"KO": 0.5}, on="2024-04-01")
        assert rig.positions.keys() == rig.book.holdings.keys() == {"KO"}


def test_shares_that_were_sold_before_a_reverse_split_showed_leave_no_short_position(rig):
    """A rise by a quarter is too common to hold a trade up, but this one was a 4:5 split."""
    rig.scale(1.25, first="2024-03-12")
    rig.rebalance({"SPY": 0.25}, on="2024-03-12", force=True)
    rig.close("03-12")
    rig.scale(1.25, last="2024-03-11")
    rig.yahoo.splits["AAPL"] = {EX_DATE: 0.8}
    rig.close("03-13", "03-14")
    assert (rig.positions.keys(), rig.book.holdings.keys(), rig.book.others) == ({"SPY"}, {"SPY"}, {})
    assert rig.status["equity"] == 106_250  # 25 shares too many were sold, and the money is spent
    assert rig.status["return"] == pytest.approx(0)
