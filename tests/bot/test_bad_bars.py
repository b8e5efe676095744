"""Faults from public bug reports, from the file to a backtest's return and the line that names them."""

from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from bot import api
from bot.research.caveats import caveats
from storage.market import calendar

DAYS = pd.DatetimeIndex(
    [day for day, _, _ in calendar.sessions(date(2023, 12, 28), date(2024, 6, 28))], name="date"
)
OHLC = ["open", "high", "low", "close"]
PRICES = [*OHLC, "adj_close"]
EVE, EVENT = "2024-02-09", "2024-02-12"


def steady(price):
    return pd.DataFrame(dict.fromkeys(PRICES, float(price)) | {"volume": 5e6}, DAYS)


def changed(bars, rows, columns, factor):
    bars.loc[rows, columns] *= factor
    return bars


def paying(implied, **listed):
    """It drops from 100 to 92, and its adjusted close implies another payout."""
    bars = changed(steady(92), slice(EVE), OHLC, 100 / 92)
    bars.loc[:EVE, "adj_close"] = 100 - implied
    return bars.assign(**{title: (DAYS == EVENT) * amount for title, amount in listed.items()})


def backtest(acme, weights="ACME,0.5\nSPY,0.5", start="2024-01-02", spy=None):
    tables = {"ACME": acme, "SPY": steady(500) if spy is None else spy}
    pd.concat(tables, names=["symbol"]).to_csv("prices.csv")
    Path("mix.csv").write_text(weights)
    settings = {"strategy": "weights", "weights": "mix.csv", "cost_bps": 0, "cash_buffer": 0}
    return api.backtest(start, "2024-06-28", data="prices.csv", **settings)


@pytest.mark.parametrize(
    ("acme", "named"),
    [
        (changed(steady(50), "2024-02-01", ["open", "high"], 100), "2024-02-01: the open, 5000"),
        (changed(steady(50), "2024-02-01", PRICES, 0.6), "2024-02-01: the price moves -40% and is back"),
        (changed(steady(70), slice(EVE), OHLC, 1 / 35), f"{EVENT}: the close moves +3,400%"),
        (changed(steady(70), slice(EVE), PRICES, 1 / 35), f"{EVENT}: the price moves +3,400%"),
        (changed(steady(50), EVENT, "adj_close", 1.18), f"{EVENT}: adj_close is +18% off"),
        (paying(0, dividend=8), f"{EVENT}: adj_close lacks the listed dividend of 8"),
        (paying(14, Dividends=8, **{"Capital Gains": 6}), f"{EVENT}: adj_close implies a payout of 14"),
        (paying(14, Dividends=2, **{"Capital Gains": 6}), f"{EVENT}: adj_close implies a payout of 14"),
        (pd.concat([steady(5)[:"2024-01-19"], steady(45)["2024-06-10":]]), "2024-06-10: no bars since"),
    ],
)
def test_a_bad_bar_earns_nothing_and_is_named(cli, acme, named):
    summary = backtest(acme, "ACME,0.05\nSPY,0.95").summary()
    assert summary["total_return"] == pytest.approx(0, abs=1e-5)
    assert f"ACME on {named}" in " ".join(summary["notes"])
    (fault,) = cli("data", "check", "--data", "prices.csv", "--json").json["faults"]
    assert f"{fault['date']}: {fault['problem']}".startswith(named)


def test_a_crash_is_a_loss():
    acme = changed(steady(100), slice(EVENT, None), PRICES, 0.5)
    assert backtest(acme).summary()["total_return"] == pytest.approx(-0.25, abs=1e-4)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_yfinances_closes_include_the_dividends_beside_them(kind):
    table = (
        steady(95).drop(columns="adj_close").assign(Dividends=(DAYS == EVENT) * 5.0, **{"Stock Splits": 0.0})
    )
    getattr(table, f"to_{kind}")(f"ACME.{kind}")
    assert set(api.prices("ACME", "2024-01-02", "2024-06-28", data=f"ACME.{kind}").ACME) == {95}


def test_volume_that_is_adjusted_already_stays():
    changed(steady(50), slice(EVE), OHLC, 4).to_csv("ACME.csv")
    assert set(api.prices("ACME", "2024-01-02", "2024-06-28", "volume", data="ACME.csv").ACME) == {5e6}


def test_a_fund_without_volume_is_bought_after_a_flat_week():
    result = backtest(steady(6).assign(volume=0), start="2024-02-01")
    assert result.trades.groupby("symbol").value.sum().tolist() == pytest.approx([50_000] * 2, rel=1e-3)


def test_what_could_not_be_held_is_named_with_its_dates():
    lines = " ".join(caveats(backtest(steady(50)["2024-03-15":], "ACME,0.4\nSPY,0.6").summary()))
    assert (
        "ACME, with a target of 40.0%, could not be traded at 3 rebalances, 2024-01-02 to 2024-03-01" in lines
    )
    lines = " ".join(caveats(backtest(steady(50).assign(volume=3000), "ACME,0.4\nSPY,0.6").summary()))
    assert "could not be bought in full at 1 rebalance, on 2024-01-02: buy cut to $15,000" in lines
    assert "tried again on 2024-01-04" in lines  # $15,000, $15,000 and the rest


def test_an_exports_unpriced_and_foreign_rows_are_named_and_left_out():
    rows = "Symbol,Name,Weight\nACME,Acme,40%\nSPY,Fund,40%\nSOLS,Listed later,10%\nLSE:BP,BP,10%\n"
    result = backtest(steady(50), rows)
    assert set(result.trades.symbol) == {"ACME", "SPY"}
    lines = " ".join(caveats(result.summary()))
    assert "SOLS, with a target of 10.0%" in lines and "not US stocks: LSE:BP" in lines
