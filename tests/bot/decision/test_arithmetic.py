"""Cadences, bands, dated weights and deposits, against a few lines that count shares and cash."""

import pandas as pd
import pytest

from tests.bot.decision.support import backtest, prices

MIX = {"AAA": 0.6, "BBB": 0.4}
START, END = "2023-02-01", "2024-06-28"


def by_hand(is_due, mix_on=lambda day: MIX, band=0.0, deposit=0.0):
    """Final equity, and the days that traded. Each open is 0.3% from the close, so that timing shows."""
    closes, shares, cash, before, days = prices()[list(MIX)][START:END], 0.0, 100_000.0, None, []
    for day, opens in (closes * [1.003, 0.997]).iterrows():
        cash += deposit * (before is not None and day.month != before.month)
        equity, target = cash + (shares * opens).sum(), pd.Series(mix_on(day))
        if (before is None or is_due(before, day)) and (shares * opens / equity - target).abs().max() > band:
            shares, cash = target * equity / opens, equity * (1 - target.sum())
            days.append(day)
        before = day
    return cash + (shares * closes.iloc[-1]).sum(), days


def run(**settings):
    closes = prices()[[*MIX, "SPY"]]
    bars = pd.concat({"open": closes * [1.003, 0.997, 1], "close": closes}, axis=1).stack()
    result = backtest(START, END, data=bars, **{"weights": MIX, **settings})
    return pytest.approx(result.equity["equity"].iloc[-1], rel=1e-5), list(result.trades["date"].unique())


def test_quarterly():
    assert by_hand(lambda before, day: day.quarter != before.quarter) == run(cadence="quarterly")


def test_daily_with_a_band():
    equity, days = by_hand(lambda before, day: True, band=0.02)
    assert (equity, days) == run(cadence="daily", band=0.02)
    assert 3 < len(days) < 40


def test_dated_weights():
    dates = pd.to_datetime(["2023-01-01", "2023-02-20", "2023-09-14"])  # the second is a holiday
    schedule = pd.DataFrame([[0.6, 0.4], [0.1, 0.5], [1.0, 0.0]], dates, list(MIX))
    expected = by_hand(
        lambda before, day: day.month != before.month or any(before < date <= day for date in dates),
        schedule.asof,
    )
    assert expected[0] == run(weights=schedule)[0]
    assert {pd.Timestamp("2023-02-21"), pd.Timestamp("2023-09-14")} < set(expected[1])


def test_monthly_deposits():
    assert by_hand(lambda before, day: day.month != before.month, deposit=2000) == run(monthly_deposit=2000)
