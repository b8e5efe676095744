"""Backtests against independent arithmetic, and against replays."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import astuple

from bot.decision.sources import open_source
from bot.ledger import open_ledger
from bot.research.backtest import run_backtest
from bot.settings import load_settings
from storage.market.market import Split
from storage.market.synthetic import InMemory, synthetic_market, write_folder
from tests.rig import scale_prices, steady_market, stocks

START, END = date(2015, 1, 2), date(2024, 12, 31)


def backtest_of(weights, source, tmp_path, start=START, end=END, **settings):
    pd.Series(weights, name="weight").to_csv(tmp_path / "weights.csv", index_label="symbol")
    settings = load_settings({"strategy": "weights", "weights": tmp_path / "weights.csv", **settings})
    return run_backtest(settings, start, end, source=source)


@pytest.fixture(params=["synthetic", "real"])
def decade(request):
    if request.param == "real":
        source = open_source(load_settings({"data": str(request.getfixturevalue("real_data"))}))
        return source, {"NVDA": 0.1, "AAPL": 0.2, "KO": 0.3, "XOM": 0.2, "SPY": 0.15}
    market = synthetic_market(date(2014, 1, 1), END, 6)
    return InMemory(market), {"SYN000": 0.1, "SYN001": 0.2, "SYN002": 0.3, "SYN003": 0.2, "SPY": 0.15}


def test_ten_years_of_weights_agree_with_plain_arithmetic(decade, tmp_path):
    source, weights = decade
    market = source.load(list(weights), date(2014, 12, 31), END)
    target = np.array([weights[symbol] for symbol in market.symbols])
    factor, months = market.adj_close / market.close, market.dates.astype("datetime64[M]")
    cash, shares = 100_000.0, np.zeros(len(target))
    for day in range(1, len(months)):
        dividends = shares @ (market.close[day - 1] * (1 - factor[day - 1] / factor[day]))
        if months[day] != months[day - 1]:
            trade = target * (cash + shares @ market.open[day]) - shares * market.open[day]
            shares, cash = shares + trade / market.open[day], cash - trade.sum() - 0.001 * abs(trade).sum()
        cash += dividends
    found = backtest_of(weights, source, tmp_path).summary()["final_equity"]
    assert found == pytest.approx(cash + shares @ market.close[-1], rel=1e-4)


def test_all_in_spy_earns_its_total_return(decade, tmp_path):
    source, _ = decade
    spy = source.load(["SPY"], START, END)
    growth = spy.adj_close[-1, 0] / (spy.open[0, 0] * spy.adj_close[0, 0] / spy.close[0, 0])
    summary = backtest_of({"SPY": 1.0}, source, tmp_path, cost_bps=0, cash_buffer=0).summary()
    assert 1 + summary["benchmark"]["total_return"] == pytest.approx(growth)
    assert 1 + summary["total_return"] == pytest.approx(growth, rel=0.003)


def test_a_real_split_counts_once(real_data, tmp_path):
    source = open_source(load_settings({"data": str(real_data)}))
    result = backtest_of({"NVDA": 1.0}, source, tmp_path, date(2024, 6, 3), date(2024, 6, 28), cost_bps=0)
    assert result.summary()["total_return"] == pytest.approx(0.995 * (123.54 / 113.62 - 1), abs=2e-4)


def test_the_drag_takes_a_twelfth_each_month(tmp_path):
    source, year = InMemory(steady_market()), (date(2024, 1, 1), date(2024, 12, 31))
    result = backtest_of({"AAPL": 0.5}, source, tmp_path, *year, cost_bps=0, annual_drag=0.012)
    assert result.summary()["total_return"] == pytest.approx(0.999**12 - 1, abs=1e-6)


def test_the_drag_spares_cash_above_the_capital_limit(tmp_path):
    source, year = InMemory(steady_market()), (date(2024, 1, 1), date(2024, 12, 31))
    result = backtest_of(
        {"AAPL": 0.5}, source, tmp_path, *year, cost_bps=0, annual_drag=0.012, max_capital=10_000
    )
    assert result.summary()["total_return"] == pytest.approx(0.999**12 - 1, abs=1e-5)


def test_a_holding_whose_bars_stop_becomes_cash_at_its_last_price_after_40_sessions(tmp_path):
    prices = stocks(20)
    market = steady_market({**prices, "SPY": 500})
    scale_prices(market, "S000", 0.5, since="2024-03-14")
    scale_prices(market, "S000", np.nan, since="2024-03-15")
    scale_prices(market, "S001", np.nan, since="2024-03-20", until="2024-04-03")  # only a gap, of nine
    span = date(2024, 3, 1), date(2024, 5, 31)
    result = backtest_of(dict.fromkeys(prices, 0.04), InMemory(market), tmp_path, *span, cost_bps=0)
    assert result.summary()["delisted"] == ["S000"]
    assert result.equity["equity"]["2024-03-14":].tolist() == pytest.approx([98_000] * 55, abs=0.05)
    assert result.equity["cash"]["2024-05-09":"2024-05-10"].diff().iloc[1] == 2000
    assert result.journal.balances("backtest")["backtest"].shares["S001"] * prices["S001"] == pytest.approx(
        3920  # its 4% of what is left
    )


def test_a_held_stock_with_a_hole_in_its_history_is_not_sold_for_it(market):
    settings = load_settings({"universe": "all"})
    span = date(2023, 3, 1), date(2023, 4, 5)
    held = next(iter(run_backtest(settings, *span, source=InMemory(market)).rebalances[0][0].targets))
    holed = replace(market, close=market.close.copy(), adj_close=market.adj_close.copy())
    scale_prices(holed, held, np.nan, since="2023-03-03", until="2023-03-20", fields=["close", "adj_close"])
    result = run_backtest(settings, *span, source=InMemory(holed))
    assert [fill.side for fill in result.fills if fill.symbol == held] == ["buy"]


@pytest.mark.parametrize(
    "strategy", ["ensemble", "ensemble:0.6,tracker:0.4", "kmeans", "replicate", "clustered"]
)
def test_replay_and_backtest_agree(cli, data_folder, strategy):
    end = "2024-04-03" if strategy != "replicate" else "2024-02-21"
    flags = {"data": str(data_folder), "strategy": strategy, "universe": "sp500", "annual_drag": "0.002"}
    backtest = run_backtest(load_settings(flags), date(2024, 1, 29), date.fromisoformat(end))
    assert (
        cli(
            "replay", "--start", "2024-01-29", "--end", end, *(f"--set={k}={v}" for k, v in flags.items())
        ).code
        == 0
    )

    with open_ledger(load_settings()) as ledger:
        assert [run.targets for run in ledger.runs()] == [run.targets for run, _ in backtest.rebalances]
        assert trades(ledger.fills("replay")) == trades(backtest.fills)
        rows = ledger.closes("replay")
    assert len(backtest.rebalances) == 4
    assert [(r.day, r.equity, r.cash) for r in rows] == [
        (r.day, r.equity, r.cash) for r in backtest.journal.equity
    ]
    assert rows[-1].total_growth == pytest.approx(backtest.journal.equity[-1].total_growth, abs=1e-12)
    assert rows[-1].parts == pytest.approx(backtest.profits)


def trades(fills):
    return [(fill.at, fill.symbol, fill.side, fill.quantity, fill.value, fill.fee) for fill in fills]


@pytest.mark.parametrize("ignore_actions", [False, True])
def test_a_replay_equals_its_backtest_on_bad_data(cli, tmp_path, ignore_actions):
    market = synthetic_market(date(2023, 9, 1), date(2024, 5, 31), 12)
    scale_prices(market, "SYN000", np.nan, since="2024-02-13")  # gone for good
    scale_prices(market, "SYN001", np.nan, since="2024-02-26", until="2024-03-06")  # a gap over a rebalance
    scale_prices(market, "SYN002", 100, since="2024-02-29", until="2024-03-01")  # a spike on its eve
    scale_prices(market, "SYN003", np.nan, since="2024-03-01", until="2024-03-02", fields=["open"])
    scale_prices(market, "SYN004", 0.4, since="2024-03-12")  # a crash
    scale_prices(market, "SYN005", 0.1, since="2024-03-14")  # a split that the history lacks
    scale_prices(market, "SPY", np.nan, since="2024-03-28", until="2024-03-29")  # which defers April's
    write_folder(replace(market, splits=(Split("SYN005", date(2024, 3, 14), 10.0),)), tmp_path / "data")
    flags = {
        "data": "data",
        "strategy": "equal",
        "universe": ",".join(market.symbols),
        "ignore_actions": ignore_actions,
    }
    backtest = run_backtest(load_settings(flags), date(2024, 2, 1), date(2024, 4, 12))
    cli("replay", "--start=2024-02-01", "--end=2024-04-12", *(f"--set={k}={v}" for k, v in flags.items()))
    assert (backtest.delisted, backtest.deferred) == (["SYN000"], [date(2024, 3, 1), date(2024, 4, 1)])
    with open_ledger(load_settings()) as ledger:
        assert trades(ledger.fills("replay")) == trades(backtest.fills)
        for live, tested in zip(ledger.closes("replay"), backtest.journal.equity, strict=True):
            assert astuple(live)[1:5] == astuple(tested)[1:5] and astuple(live)[5:9] == pytest.approx(
                astuple(tested)[5:9], abs=1e-9
            )


def test_a_backtest_steps_around_the_splits_of_a_broker_that_ignores_them(tmp_path):
    market = replace(steady_market(), splits=(Split("AAPL", date(2024, 3, 12), 10.0),))
    scale_prices(market, "AAPL", 1.1, since="2024-03-12")  # overnight, while it is not held
    scale_prices(market, "KO", 0.99, until="2024-03-20", fields=["adj_close"])
    span, weights = (date(2024, 3, 1), date(2024, 3, 28)), {"AAPL": 0.5, "KO": 0.25}
    result = backtest_of(weights, InMemory(market), tmp_path, *span, cost_bps=0, ignore_actions=True)
    apple = [(f.at.day, f.side, float(f.quantity)) for f in result.fills if f.symbol == "AAPL"]
    assert apple == [(1, "buy", 25), (11, "sell", 25), (12, "buy", pytest.approx(50_000 / 220))]
    last = result.journal.equity[-1]
    assert (last.equity, last.growth, last.total_growth) == (100_000, 1, pytest.approx(1.0025))
    assert not result.journal.alerts()


def test_one_thread_and_two_give_the_same_run(market):
    settings, span = load_settings({"universe": "all"}), (date(2024, 1, 1), date(2024, 6, 30))
    one, two = (run_backtest(settings, *span, source=InMemory(market), workers=n).summary() for n in (1, 2))
    assert one == two


@pytest.mark.parametrize(
    ("symbol", "bought", "swapped", "end", "expected"),
    [
        ("MRNA", "2020-11-02", "2020-12-01", "2020-12-31", 1.723),
        ("CVNA", "2023-01-03", "2023-02-02", "2023-02-28", 2.514),
        ("PENN", "2020-03-19", "2020-03-23", "2020-03-31", 1.165),
    ],
)
def test_a_stock_that_has_really_doubled_is_sold(real_data, tmp_path, symbol, bought, swapped, end, expected):
    (tmp_path / "weights.csv").write_text(f"date,symbol,weight\n{bought},{symbol},0.99\n{swapped},KO,0.99\n")
    settings = {"strategy": "weights", "weights": tmp_path / "weights.csv", "data": str(real_data)}
    settings["cadence"] = "yearly"  # so that it trades on the file's dates alone
    found = run_backtest(load_settings(settings), date.fromisoformat(bought), date.fromisoformat(end))
    assert found.summary()["total_return"] == pytest.approx(expected, abs=0.0005)


@pytest.mark.parametrize("resumes", ["2024-03-21", "2024-04-24"], ids=["12 sessions", "35 sessions"])
def test_a_halted_stock_takes_its_next_real_price(tmp_path, resumes):
    market = steady_market()
    scale_prices(market, "AAPL", np.nan, since="2024-03-05", until=resumes)
    scale_prices(market, "AAPL", 0.01, since=resumes)
    write_folder(market, tmp_path / "data")
    source, days = (
        open_source(load_settings({"data": str(tmp_path / "data")})),
        (date(2024, 3, 1), date(2024, 4, 26)),
    )
    found = backtest_of({"AAPL": 0.5}, source, tmp_path, *days, cost_bps=0, cash_buffer=0)
    assert found.summary()["total_return"] == pytest.approx(-0.495)
