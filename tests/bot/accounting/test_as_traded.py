"""The record at Alpaca follows the broker's raw closes, and what it is owed. Prices are flat unless moved."""

from decimal import Decimal

import pytest

from tests.rig import rescale_history, scale_prices


@pytest.fixture
def rig(on_alpaca):
    """It has 250 AAPL at $200, and $50,000."""
    rig = on_alpaca()
    rig.rebalance({"AAPL": 0.5})
    return rig


def ignore_split(rig, day="2024-03-12", ratio=10):
    rig.go_to(f"{day} 09:00")
    rig.alpaca.apply_split("AAPL", ratio, adjust_quantity=False)
    rig.alpaca.announce_split("AAPL", day, ratio)
    rescale_history(rig, day, ratio)


def move(rig, factor, day):
    rig.move("AAPL", factor, since=day)
    rig.set_price("AAPL", rig.alpaca.prices["AAPL"] * Decimal(str(factor)))


def test_owed_shares_earn_their_return_until_the_next_trade(rig, cli):
    ignore_split(rig)
    move(rig, 1.1, "2024-03-14")
    rig.rebalance(on="2024-03-14 17:00")
    assert (rig.status["equity"], rig.status["return"]) == (55_500, pytest.approx(0.05))
    assert rig.status["owed"] == {"shares": {"AAPL": 2250}, "cash": 0, "value": 49_500}
    assert "2,250 AAPL" in cli("status").out

    rig.rebalance(on="2024-04-01")  # half of $55,500 is in AAPL again
    move(rig, 1.2, "2024-04-02")
    rig.rebalance(on="2024-04-02 17:00")
    assert (rig.status["return"], rig.status["owed"]) == (pytest.approx(1.05 * 1.1 - 1), None)


def test_a_later_split_applies_to_owed_shares_too(rig):
    rig.change(cadence="yearly")
    ignore_split(rig)
    rig.rebalance(on="2024-03-13 17:00")
    ignore_split(rig, "2024-06-03", 2)
    move(rig, 1.1, "2024-06-04")
    rig.rebalance(on="2024-06-04 17:00")
    assert (rig.status["owed"]["shares"], rig.status["return"]) == ({"AAPL": 4750}, pytest.approx(0.05))


@pytest.mark.parametrize(("factor", "equity"), [(1.004, 100_200), (1.15, 100_000), (0.01, 100_000)])
def test_the_vendors_close_counts_only_within_half_a_percent_of_the_brokers(rig, factor, equity):
    scale_prices(rig.market, "AAPL", factor, since="2024-03-12")
    rig.rebalance(on="2024-03-12 17:00")
    assert (rig.closes[-1].equity, rig.book.holdings, rig.alerts) == (equity, {"AAPL": 250}, set())


def test_a_real_halving_is_no_split(rig):
    move(rig, 0.5, "2024-03-12")
    rig.rebalance(on="2024-03-14 17:00")
    assert (rig.status["return"], rig.status["owed"], rig.alerts) == (
        pytest.approx(-0.25),
        None,
        {"drawdown"},
    )


def test_a_change_of_quantity_explains_no_earlier_fall(rig):
    move(rig, 0.5, "2024-03-05")
    rig.rebalance(on="2024-03-05 17:00")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 2)
    rescale_history(rig, "2024-03-12", 2)
    rig.rebalance(on="2024-03-14 17:00")
    assert (rig.book.holdings, rig.status["return"]) == ({"AAPL": 500}, pytest.approx(-0.25))


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_spin_off_that_the_vendor_shows_as_a_dividend_counts_once(rig, is_applied):
    """Each share at $200 becomes one at $180 and 0.4 KO at $50."""
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.announce_spin_off("AAPL", "2024-03-12", "KO", 0.4)
    move(rig, 0.9, "2024-03-12")
    scale_prices(rig.market, "AAPL", 0.9, until="2024-03-12", fields=["adj_close"])
    rig.alpaca.apply_exchange("AAPL", 1, "KO", 0.4 * is_applied)
    rig.rebalance(on="2024-03-14 17:00")
    assert (rig.status["return"], rig.status["return_with_dividends"]) == pytest.approx((0, 0))


@pytest.mark.parametrize("resumes", ["2024-03-21", "2024-04-24"], ids=["12 sessions", "35 sessions"])
def test_a_halted_stock_is_frozen_and_takes_its_next_real_price(on_either, resumes):
    rig = on_either(cadence="yearly")
    rig.rebalance({"AAPL": 0.5})
    rig.move("AAPL", float("nan"), since="2024-03-05", until=resumes)
    rig.move("AAPL", 0.01, since=resumes)
    if alpaca := getattr(rig, "alpaca", None):
        alpaca.set_prices({"AAPL": 200}, traded_at="2024-03-04 16:00")
        alpaca.set_asset("AAPL", tradable=False)
    for day in rig.market.days[::3]:
        if "2024-03-05" <= str(day) < resumes:
            rig.rebalance(on=f"{day} 17:00")
    assert (rig.alerts, rig.status["return"]) == ({"frozen:AAPL"}, 0)
    rig.go_to(resumes)
    if alpaca:
        alpaca.set_prices({"AAPL": 2})
        alpaca.set_asset("AAPL", tradable=True)
    rig.rebalance(on=f"{resumes} 17:00")
    assert (rig.alerts, rig.status["return"], rig.book.holdings) == (
        {"drawdown"},
        pytest.approx(-0.495),
        {"AAPL": 250},
    )


@pytest.mark.parametrize("is_applied", [True, False])
def test_with_no_raw_bars_a_listed_split_is_still_no_return(rig, is_applied):
    rig.alpaca.serves_bars = False
    ignore_split(rig)
    if is_applied:
        rig.alpaca.set_position("AAPL", 2500)
    rig.rebalance(on="2024-03-14 17:00")
    assert [row.growth for row in rig.closes] == pytest.approx([1] * 10)
    assert rig.closes[-1].equity == (100_000 if is_applied else 55_000)


def test_with_no_raw_bars_the_record_waits_for_a_split_that_nobody_lists(rig):
    rig.alpaca.serves_bars = False
    rig.rebalance(on="2024-03-11 17:00")
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=False)
    scale_prices(rig.market, "AAPL", 0.1)
    rig.rebalance(on="2024-03-13 17:00")
    assert ([row.growth for row in rig.closes], rig.alerts) == ([1] * 7, {"misfit"})
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    rig.rebalance(on="2024-03-14 17:00")
    assert [row.growth for row in rig.closes] == pytest.approx([1] * 10)
    assert rig.alerts == {"split:AAPL 2024-03-12"}


def test_a_holding_that_has_shrunk_is_not_sold_until_that_is_explained(on_alpaca):
    """A 1:4 reverse split comes with a spin-off, so the price only doubles and cannot confirm it."""
    rig = on_alpaca()
    rig.alpaca.set_position("AAPL", 1000)
    rig.rebalance({"AAPL": 0.4})
    rig.go_to("2024-04-01 09:00")
    move(rig, 2, "2024-04-01")
    rig.alpaca.apply_exchange("AAPL", 0.25, "MSFT", 0.25)
    assert rig.rebalance({"AAPL": 0.1}, on="2024-04-01").status != "done"
    rig.rebalance(on="2024-04-01 14:00")
    assert rig.positions["AAPL"] == 300
    assert rig.ledger.last_run(rig.portfolio_id("main"), "rebalance").plan_number == 1
    assert "until the split is known" in "".join(notice.text for notice in rig.ledger.notices())
    rig.alpaca.announce_split("AAPL", "2024-04-01", 0.25)
    rig.alpaca.announce_spin_off("AAPL", "2024-04-01", "MSFT", 0.25)
    assert rig.rebalance(on="2024-04-02").status == "done"
    assert (rig.book.holdings, rig.book.others) == ({"AAPL": 25, "MSFT": 50}, {"AAPL": 250, "MSFT": 250})


def test_the_cash_of_a_merger_is_not_taken_for_the_fraction_of_an_earlier_split(on_alpaca):
    rig = on_alpaca(cash=2_100)
    rig.rebalance({"AAPL": 0.2})  # 2.1 shares, so the split brings less than one
    ignore_split(rig, ratio=1.25)
    rig.rebalance(on="2024-03-13 17:00")
    rig.go_to("2024-03-26 09:00")
    rig.move("AAPL", float("nan"), since="2024-03-26")
    rig.alpaca.pay_merger("AAPL", 160)
    rig.rebalance(on="2024-03-27 17:00")
    assert [row.growth for row in rig.closes] == pytest.approx([1] * 19)
