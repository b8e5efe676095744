"""Real corporate actions at the loopback Alpaca and on the simulator. The answers are worked out on paper."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from storage.market.market import Split
from storage.market.online.vendor import CLOSE, VOLUME
from storage.market.synthetic import InMemory
from tests.conftest import REFERENCE
from tests.real_prices import pay_real_dividends, real_vendor
from tests.rig import scale_prices, steady_market
from tests.world import AlpacaInWorld, SimulatorInWorld

STEADY = ["KO", "PG", "JNJ", "PEP"]


def run_daily(rig, first, last, each_morning=lambda day: None):
    for day in (day for day in rig.vendor.days if first <= day <= last):
        each_morning(day)
        for time in ("10:00", "17:00"):
            rig.at(day, time)
            rig.rebalance()


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize(
    ("symbol", "ex_date", "ratio", "first", "last", "expected"),
    [
        ("AMZN", "2022-06-06", 20, date(2022, 6, 1), date(2022, 6, 30), -0.0340),
        ("GE", "2021-08-02", 0.125, date(2021, 7, 1), date(2021, 9, 30), -0.0060),
        ("NVDA", "2021-07-20", 4, date(2021, 7, 1), date(2021, 11, 29), 0.1748),
    ],
)
def test_a_split_that_alpaca_ignores_while_the_bot_is_off_moves_no_return(
    real_data, home, symbol, ex_date, ratio, first, last, expected, is_listed
):
    with AlpacaInWorld(home, {}, now=str(first)) as rig:
        rig.enter(real_vendor(real_data, [*STEADY, symbol], first, last))
        rig.at(first, "10:00")
        rig.rebalance(dict.fromkeys([*STEADY, symbol], 0.198))
        if is_listed:
            rig.alpaca.announce_split(symbol, ex_date, ratio)
        for day in (day for day in rig.vendor.days if first < day <= last):
            pay_real_dividends(real_data, rig, day)
        rig.at(last, "17:00")
        rig.rebalance()
        # The answers are from adjusted closes, which reinvest a dividend. Here it stays in cash.
        assert rig.status["return_with_dividends"] == pytest.approx(expected, abs=0.0003)
        assert rig.status["equity"] == pytest.approx(float(rig.alpaca.equity), abs=0.05)
        assert rig.status["owed"]["shares"] == {
            symbol: pytest.approx(rig.positions[symbol] * Decimal(ratio - 1))
        }
        assert rig.alerts == {f"split:{symbol} {ex_date}"}


@pytest.mark.parametrize("is_running", [True, False], ids=["stepped around", "held through"])
@pytest.mark.parametrize(
    ("symbol", "ex_date", "kept", "children"),
    [
        ("RTX", date(2020, 4, 3), 1, {"CARR": (1, None), "OTIS": (0.5, None)}),
        ("HLT", date(2017, 1, 4), 0.333333333, {"PK": (0.2, 29.9), "HGV": (0.1, 26.0)}),
    ],
)
def test_two_spin_offs_on_one_day(real_data, home, symbol, ex_date, kept, children, is_running):
    """The data lacks PK and HGV. They start at about their real prices, and then move as HLT does."""
    real = [child for child, (_, price) in children.items() if not price]
    vendor = real_vendor(real_data, [symbol, *real], ex_date, ex_date.replace(day=28))
    ex = vendor.days.index(ex_date)
    for child, (_, price) in children.items():
        if price:
            vendor.add(child, vendor.traded[symbol].copy())
            vendor.traded[child][:, :VOLUME] *= price / vendor.traded[symbol][ex, CLOSE]
        vendor.traded[child][:ex] = float("nan")
    first, last = vendor.days[ex - 2], vendor.days[ex + 12]

    def apply(day):
        for child, (shares, _) in children.items() if day == ex_date else ():
            rig.alpaca.apply_exchange(symbol, 1, child, shares)
        rig.alpaca.apply_exchange(symbol, kept if day == ex_date else 1)

    # The band is so wide that a new year trades nothing.
    with AlpacaInWorld(home, {}, now=str(first), band=0.9) as rig:
        rig.enter(vendor)
        for child, (shares, _) in children.items():
            rig.alpaca.announce_spin_off(symbol, ex_date, child, shares)
        if kept != 1:
            rig.alpaca.announce_split(symbol, ex_date, kept)
        rig.want({symbol: 0.99})
        run_daily(rig, first, last if is_running else first, apply)
        if not is_running:
            apply(ex_date)
            run_daily(rig, last, last)
        assert rig.book.holdings.keys() == {symbol, *(() if is_running else children)}
        assert rig.status["return"] == pytest.approx(float(rig.alpaca.equity) / 100_000 - 1, abs=1e-6)
        assert (rig.titles("alert"), rig.book.others) == ([], {})


@pytest.mark.parametrize("is_applied", [True, False])
def test_a_recorded_spin_off_with_a_reverse_split_is_no_gain(real_data, on_alpaca, is_applied):
    """A share at $230 becomes half of one at $241.22 and half a HONA at $218.78. Yahoo lists 0.9535."""
    prices, ex_date = {"HON": 230, "HONA": 218.78, "SPY": 500}, "2026-06-29"
    market = steady_market(prices, date(2026, 3, 1), date(2026, 7, 31))
    scale_prices(market, "HONA", float("nan"), until=ex_date)
    rig = on_alpaca(prices, now="2026-06-01", market=market)
    rig.rebalance({"HON": 0.5})
    rig.go_to(f"{ex_date} 09:00")
    recorded = (REFERENCE / "alpaca/recordings/2026/corporate-actions.json").read_text()
    rig.alpaca.answer("GET", "/v1/corporate-actions", recorded)
    rig.alpaca.apply_split("HON", "0.9535", adjust_quantity=False)
    if is_applied:
        rig.alpaca.apply_exchange("HON", 0.5, "HONA", 0.5)
    scale_prices(market, "HON", 1 / 0.9535)
    rig.source = InMemory(replace(market, splits=(Split("HON", date(2026, 6, 29), 0.9535),)))
    rig.rebalance(on="2026-06-30 17:00")
    assert [row.total_growth for row in rig.closes] == pytest.approx([1] * 21, abs=1e-4)
    assert rig.alerts == (set() if is_applied else {f"split:HON {ex_date}"})


def test_a_rebalance_on_an_ex_date_waits_for_the_vendor(real_data, home):
    first, ex_date, last = date(2024, 9, 30), date(2024, 10, 1), date(2024, 10, 4)
    with SimulatorInWorld(home, {}, now=str(first)) as rig:
        rig.enter(real_vendor(real_data, ["SMCI"], first, last, lag=2))
        rig.want({"SMCI": 0.6})
        run_daily(rig, first, first)
        rig.want({"SMCI": 0.3})
        run_daily(rig, ex_date, date(2024, 10, 2))
        assert len(rig.brokers_orders()) == 1
        assert any("SMCI" in title for title in rig.titles("alert"))
        run_daily(rig, date(2024, 10, 3), last)
        assert 1 - rig.status["cash"] / rig.status["equity"] == pytest.approx(0.3, abs=0.01)
        assert rig.alerts == set()
