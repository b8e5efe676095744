"""Mergers, spin-offs, removals and reused tickers. Prices are flat unless a test moves them."""

import numpy as np
import pytest

from storage.market.synthetic import InMemory
from tests.rig import rescale_history, scale_prices, steady_market

EVE, EX_DATE = "2024-03-11", "2024-03-12"
applied_or_not = pytest.mark.parametrize("applied", [True, False], ids=["applied", "ignored"])


def hold(make_rig, weights, *args, **settings):
    """A bot that has traded on March 1, and has been down until the night before the ex-date."""
    rig = make_rig(*args, **settings)
    rig.rebalance(weights)
    rig.go_to(f"{EX_DATE} 08:00")
    return rig


def end_trading(rig, symbol):
    rig.alpaca.delist(symbol)
    rig.move(symbol, np.nan, since=EX_DATE)


def halve_apple(rig):
    """AAPL spins off a quarter of a share of MSFT, which is half of its worth."""
    rig.set_price("AAPL", 100)
    rig.move("AAPL", 0.5, since=EX_DATE)


def returns(rig, day):
    """All the returns that the record shows, after a wake on the morning and the evening of `day`."""
    for hour in ("10:00", "17:00"):
        assert rig.rebalance(on=f"{day} {hour}").status in ("done", "not_due", "market_closed")
    return {round(row.total_growth - 1, 6) for row in rig.closes}


def test_a_merger_that_is_announced_in_time_is_sold_the_session_before(on_alpaca):
    rig = hold(on_alpaca, {"AAPL": 0.25, "KO": 0.25})
    rig.alpaca.announce_merger("AAPL", EX_DATE, "MSFT", shares=0.5)
    rig.rebalance(on=EVE)
    assert rig.positions == {"KO": 500}
    end_trading(rig, "AAPL")
    assert (returns(rig, EX_DATE), rig.positions, rig.alerts) == ({0}, {"KO": 500}, set())


def test_a_spin_offs_parent_is_sold_the_session_before_and_bought_back(on_alpaca):
    rig = hold(on_alpaca, {"AAPL": 0.25})
    rig.alpaca.announce_spin_off("AAPL", EX_DATE, "MSFT", 0.25)
    rig.rebalance(on=EVE)
    assert rig.positions == {}
    halve_apple(rig)
    assert (returns(rig, EX_DATE), rig.positions, rig.alerts) == ({0}, {"AAPL": 250}, set())


@pytest.mark.parametrize(("applied", "vendor_adjusts"), [(True, False), (False, True)])
def test_a_missed_spin_off_is_no_loss_and_its_shares_are_the_portfolios(on_alpaca, applied, vendor_adjusts):
    rig = hold(on_alpaca, {"AAPL": 0.25})
    rig.alpaca.announce_spin_off("AAPL", EX_DATE, "MSFT", 0.25)
    if vendor_adjusts:
        rig.alpaca.apply_split("AAPL", 2, adjust_quantity=False)
        rescale_history(rig, EX_DATE, 2)
    else:
        halve_apple(rig)
    if not applied:
        assert (returns(rig, EX_DATE), rig.book.holdings) == ({0}, {"AAPL": 125})
        assert rig.titles("alert") == [f"The broker did not apply AAPL's spin-off of {EX_DATE}"]
    rig.alpaca.apply_exchange("AAPL", kept=1, other="MSFT", shares=0.25)
    assert returns(rig, "2024-03-13") == {0}
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({"AAPL": 125, "MSFT": 31.25}, {}, set())


@applied_or_not
def test_a_holding_that_is_removed_as_worthless_is_a_loss(on_alpaca, applied):
    rig = hold(on_alpaca, {"AAPL": 0.25})
    rig.alpaca.announce_removal("AAPL", EX_DATE)
    end_trading(rig, "AAPL")
    if applied:
        rig.alpaca.apply_exchange("AAPL")
    assert returns(rig, EX_DATE) == {0, -0.25}
    assert (rig.status["return"], rig.status["equity"], rig.book.holdings) == (-0.25, 75_000, {})


def test_a_missed_merger_that_cannot_be_sold_leaves_as_the_brokers_error(on_alpaca):
    rig = hold(on_alpaca, {"AAPL": 0.25, "KO": 0.25})
    rig.alpaca.announce_merger("AAPL", EX_DATE, "MSFT", shares=0.25, cash=100)
    end_trading(rig, "AAPL")
    assert (returns(rig, EX_DATE), rig.book.holdings) == ({0}, {"KO": 500})
    assert rig.rebalance({"KO": 0.5}, on="2024-04-01").status == "done"
    assert (returns(rig, "2024-04-02"), rig.book.holdings) == ({0}, {"KO": 750})
    assert rig.titles("alert") == [f"The broker did not apply AAPL's merger of {EX_DATE}"]


@pytest.mark.parametrize("listed", [True, False])
def test_trading_goes_on_when_the_only_holding_is_merged_for_cash(on_alpaca, listed):
    rig = hold(on_alpaca, {"AAPL": 0.25})
    if listed:
        rig.alpaca.announce_merger("AAPL", EX_DATE, cash=200)
    end_trading(rig, "AAPL")
    rig.alpaca.apply_exchange("AAPL", cash=200)
    assert returns(rig, EX_DATE) == {0}
    assert rig.rebalance({"KO": 0.5}, on="2024-04-01").status == "done"
    assert (returns(rig, "2024-04-02"), rig.positions, rig.alerts) == ({0}, {"KO": 1000}, set())


def test_a_merger_into_a_holding_that_is_then_renamed_is_one_position(on_alpaca):
    rig = hold(on_alpaca, {"AVB": 0.2, "EQR": 0.2}, {"AVB": 200, "EQR": 50})
    rig.alpaca.announce_merger("AVB", EX_DATE, "EQR", shares=4)
    rig.alpaca.announce_rename("EQR", EX_DATE, "VMRK")
    rig.alpaca.apply_exchange("AVB", other="EQR", shares=4)
    rig.alpaca.delist("AVB")
    rig.alpaca.apply_rename("EQR", "VMRK")
    rig.market = steady_market({"AVB": 200, "VMRK": 50, "SPY": 500})
    rig.source = InMemory(rig.market)
    rig.move("AVB", np.nan, since=EX_DATE)
    assert returns(rig, EX_DATE) == {0}
    rig.move("VMRK", 1.1, since="2024-03-13")
    rig.set_price("VMRK", 55)
    assert returns(rig, "2024-03-13") == {0, 0.04}
    assert (rig.book.holdings, rig.book.others, rig.alerts) == ({"VMRK": 800}, {}, set())


def test_on_the_simulator_stocks_whose_merger_nothing_lists_become_cash(on_simulator):
    rig = hold(on_simulator, {"OLD": 0.2, "GONE": 0.2}, {"OLD": 200, "GONE": 50})
    for symbol in ("OLD", "GONE"):
        rig.move(symbol, np.nan, since=EX_DATE)
    assert (returns(rig, "2024-03-26"), rig.alerts) == ({0}, {"frozen:OLD", "frozen:GONE"})
    rig.want({"SPY": 0})
    assert (returns(rig, "2024-05-07"), rig.positions, rig.cash, rig.alerts) == ({0}, {}, 100_000, set())


def rename(rig, prices):
    rig.alpaca.announce_rename("OLD", EX_DATE, "NEW")
    rig.alpaca.apply_rename("OLD", "NEW")
    rig.market = steady_market({"SPY": 500, **prices})
    rig.source = InMemory(rig.market)
    assert returns(rig, EX_DATE) == {0}


def test_a_renamed_stock_trades_on_while_the_weights_keep_its_old_ticker(on_alpaca):
    rig = hold(on_alpaca, {"OLD": 0.25}, {"OLD": 100})
    rename(rig, {"NEW": 100})
    for day, weight in (("2024-04-01", 0.5), ("2024-06-03", 0.1)):
        assert rig.rebalance({"OLD": weight}, on=day).status == "done"
        assert (rig.positions, rig.alerts) == ({"NEW": 1000 * weight}, set())


@pytest.mark.parametrize("bought_on", ["2024-04-08", "2024-06-03"])
def test_another_company_under_a_sold_holdings_old_ticker_is_another_stock(on_alpaca, bought_on):
    rig = hold(on_alpaca, {"OLD": 0.25}, {"OLD": 140, "KO": 50})
    rename(rig, {"NEW": 140, "KO": 50})
    rig.rebalance({"KO": 0.25}, on="2024-04-01")
    rig.market = steady_market({"NEW": 140, "KO": 50, "OLD": 20, "SPY": 500})
    rig.source = InMemory(rig.market)
    rig.move("OLD", np.nan, until="2024-04-02")
    rig.set_price("OLD", 20)
    rig.alpaca.closes["OLD"] |= {day: 20 for day in rig.market.days if str(day) >= "2024-04-02"}
    rig.rebalance({"OLD": 0.25}, on=bought_on, force=True)
    assert (returns(rig, bought_on), rig.positions, rig.alerts) == ({0}, {"OLD": 1250}, set())


def test_cash_for_the_fraction_of_a_reverse_split_is_no_loss_and_no_deposit(on_alpaca):
    rig = hold(on_alpaca, {"AAPL": 1.0}, cash=2100)
    rig.alpaca.announce_split("AAPL", EX_DATE, 0.125)
    rig.alpaca.apply_split("AAPL", 0.125)
    rig.alpaca.set_position("AAPL", 1)  # of 1.3125
    rig.alpaca.cash += 500
    rescale_history(rig, EX_DATE, 0.125)
    assert (returns(rig, EX_DATE), rig.book.holdings, rig.alerts) == ({0}, {"AAPL": 1}, set())
    assert (rig.status["equity"], {row.flow for row in rig.closes}) == (2100, {0})


@applied_or_not
def test_a_stock_dividend_that_is_listed_late_is_no_return(on_alpaca, applied):
    rig = hold(on_alpaca, {"AAPL": 0.5})
    rig.alpaca.apply_split("AAPL", "1.05", adjust_quantity=applied)
    scale_prices(rig.market, "AAPL", 1 / 1.05)
    returns(rig, EX_DATE)
    rig.alpaca.announce_stock_dividend("AAPL", EX_DATE, "1.05")
    assert returns(rig, "2024-03-14") == {0}
    assert (rig.book.holdings, rig.book.others) == ({"AAPL": 262.5 if applied else 250}, {})
