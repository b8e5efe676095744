"""Strategies that look skilled and are not, and strategies whose aim is not to pick."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from bot import api
from bot.research.audit.audit import run_audit
from bot.research.forecasts import judge_forecasts
from bot.research.lineup import line_up
from bot.settings import Settings
from storage.market.market import Split
from storage.market.synthetic import InMemory, synthetic_market, write_folder
from strategies.base import Strategy
from tests.bot.research.plugins import hold_best
from tests.bot.research.support import END, START, backtest, plugin

QUICK = {"seeds": 0, "days": 0, "draws": 0}


@pytest.fixture(scope="module")
def small():
    return synthetic_market(date(2021, 11, 1), END, 16, seed=1)


@pytest.fixture(scope="module")
def monthly(small):
    prices = pd.DataFrame(small.adj_close, pd.DatetimeIndex(small.dates), small.symbols)
    return prices.resample("ME").last().pct_change().dropna()


def audit(market, strategy, **changes):
    return run_audit(Settings(strategy=strategy, **changes), InMemory(market), START, END, **QUICK)


def verdict(result):
    (found,) = line_up([result]).verdicts.values()
    return found


def test_the_lowest_closes_of_large50_have_no_edge(real_data):
    changes = {"data": real_data, "strategy": plugin("LowestCloses"), "universe": "large50"}
    found = api.audit("2015-01-02", "2024-12-31", **QUICK, **changes)
    assert (found.verdict, found.lookahead.uses_levels) == ("luck", True)
    assert found.median_return < found.controls[0].total_return


def test_price_levels_that_hold_later_splits_give_no_edge():
    traded = synthetic_market(date(2022, 9, 1), END, 16, seed=1, edge=0.4)
    ratios = traded.close[-1] / 20  # each stock is split down to $20 on the last day
    adjusted = traded.with_tables(
        lambda n: getattr(traded, n) * ratios ** (1 if n == "volume" else -1), splits=()
    )
    unlisted = audit(replace(adjusted, splits_unlisted=frozenset(traded.symbols)), plugin("LowestCloses"))
    assert unlisted.verdict == "unverified"
    assert "lists no splits" in unlisted.summary()["explanation"]
    splits = tuple(Split(symbol, END, ratio) for symbol, ratio in zip(traded.symbols, ratios, strict=True))
    assert audit(replace(adjusted, splits=splits), plugin("LowestCloses")).verdict in ("luck", "worse")
    by_returns = audit(
        replace(adjusted, splits_unlisted=frozenset(traded.symbols)), plugin("Momentum"), lookback=60
    )
    assert (by_returns.verdict, by_returns.lookahead.uses_levels) == ("edge", False)


def test_next_months_returns_from_a_plugins_own_file_are_unverified(small, monthly, monkeypatch):
    months = {f"{day:%Y-%m}": returns.to_numpy() for day, returns in monthly.iterrows()}
    np.savez("future.npz", symbols=small.symbols, **months)
    monkeypatch.setenv("PLUGIN_READS", "future.npz")
    found = audit(small, plugin("ReadsNextMonth"))
    assert (found.verdict, found.lookahead.passed) == ("unverified", True)
    assert "future.npz" in found.summary()["explanation"]
    assert verdict(backtest(small, plugin("ReadsNextMonth"))).key == "unverified"


def test_next_months_returns_from_a_notebooks_frame_are_unverified(small, monthly):
    class Knows(Strategy):
        history = 1

        def select(self, view, previous):
            return hold_best(monthly.loc[f"{view.trade_date:%Y-%m}", view.symbols].iloc[0], 4)

    prices = pd.DataFrame(small.adj_close, pd.DatetimeIndex(small.dates), small.symbols)
    found = api.audit("2024-01-02", END, data=prices, strategy=Knows, **QUICK)
    assert (found.verdict, found.lookahead.passed) == ("unverified", True)


def test_a_tracker_is_judged_by_its_tracking(small):
    result = backtest(small, "tracker")
    found, own = audit(small, "tracker"), verdict(result)
    error = (result.returns - result.equity["benchmark_returns"]).std() * 252**0.5
    assert (found.verdict, own.key) == ("tracks", "tracks")
    assert f"tracking error was {error:.1%}" in own.sentence
    assert found.summary()["explanation"] == own.sentence
    assert replace(found, random_tracking_errors=[0.0, 1.0]).verdict == "strays"


def test_a_timer_is_judged_by_its_timing_and_is_not_warned_of_survivors(small, monthly):
    falls, rises = (" ".join(monthly.index[sign * monthly["SPY"] < 0].strftime("%Y-%m")) for sign in (1, -1))
    perfect = audit(small, plugin("Timer"), months_out=falls)
    assert (perfect.aim, perfect.verdict) == ("timing", "edge")
    assert "urvivors" not in " ".join(perfect.caveats)
    assert verdict(backtest(small, plugin("Timer"), months_out=rises)).key == "worse"


def test_a_weights_schedule_that_rotates_is_judged_on_its_picks(small, tmp_path):
    (weights := tmp_path / "w.csv").write_text(
        "date,symbol,weight\n2024-01-01,SYN001,1\n2024-11-12,SYN002,1\n"
    )
    assert verdict(backtest(small, "weights", date(2024, 10, 1), weights=weights)).aim == "picks"


def test_treasury_bills_are_no_edge(small, tmp_path):
    rate = 0.004  # a month
    bills = 100 * (1 + rate) ** (np.arange(len(small.dates)) / 21)
    market = small.with_tables(
        lambda name: np.column_stack([getattr(small, name), bills * (1e4 if name == "volume" else 1)]),
        symbols=(*small.symbols, "BIL"),
        factors=small.factors.assign(RF=rate),
    )
    rows = "".join(f"{symbol},{0.5 / 16}\n" for symbol in small.symbols[:16])
    (weights := tmp_path / "half.csv").write_text(f"symbol,weight\nBIL,0.5\n{rows}")
    found = audit(market, "weights", weights=weights)
    assert found.verdict == "luck"
    assert found.edge.value == pytest.approx(0, abs=0.002)
    without_a_rate = audit(replace(market, factors=None), "weights", weights=weights)
    assert without_a_rate.edge.value == pytest.approx(0.5 * 12 * rate, abs=0.004)
    assert "no Treasury bill rate" in " ".join(without_a_rate.caveats)


@pytest.mark.parametrize("cash_yield", ["tbills", 0.08])
def test_interest_on_cash_moves_the_return_but_not_the_sharpe_ratio_or_the_edge(small, cash_yield):
    idle, paid = (backtest(small, f"{plugin('Momentum')}:0.5", cash_yield=rate) for rate in (0, cash_yield))
    rate = 0.00006 * 252 if cash_yield == "tbills" else cash_yield
    assert paid.summary()["cagr"] - idle.summary()["cagr"] == pytest.approx(rate / 2, rel=0.2)
    assert paid.summary()["sharpe"] == pytest.approx(idle.summary()["sharpe"], abs=0.01)
    assert verdict(paid).edge.over_control.value == pytest.approx(
        verdict(idle).edge.over_control.value, abs=0.001
    )


def test_data_without_the_benchmark_is_judged_against_equal_weight_alone(small, tmp_path):
    prices = pd.DataFrame(small.adj_close, pd.DatetimeIndex(small.dates), small.symbols).drop(columns="SPY")
    common = {"data": prices, "strategy": plugin("Momentum")}
    result = api.backtest("2024-01-02", END, **common)
    lineup = line_up([result])
    assert [row[0] for row in lineup.table()] == ["", "momentum", "equal weight"]
    assert result.summary()["tracking_error"] is result.summary()["benchmark"]["total_return"] is None
    assert (
        api.audit("2024-01-02", END, **QUICK, **common).edge == lineup.verdicts["momentum"].edge.over_control
    )
    with pytest.raises(api.UsageError, match="no tracking error"):
        api.sweep("2024-10-01", END, {"lookback": [20]}, rank="tracking_error", jobs=1, **common)


def test_random_portfolios_in_a_rising_market_fail_the_deflated_sharpe_ratio(small, tmp_path):
    rise = 1.002 ** np.arange(len(small.dates))[:, None]
    write_folder(small.with_tables(lambda name: getattr(small, name) * rise), tmp_path / "data")
    grid = {"seed": range(20)}
    found = api.sweep("2024-01-02", END, grid, data="data", strategy=plugin("Random"), jobs=1)
    assert found.table["sharpe"].median() > 2
    assert found.deflated_sharpe < 0.9


def test_scores_are_set_against_what_they_won(small, monthly):
    result = backtest(small, plugin("Scorer"))
    picks = result.scores.query("target > 0 and as_of < '2024-11-15'")
    stocks = monthly.drop(columns="SPY")
    won = stocks.gt(stocks.median(axis=1), axis=0).shift(-1).to_period("M")
    outcomes = np.array(
        [won.loc[pick.as_of.to_period("M"), pick.symbol] for pick in picks.itertuples()], float
    )
    (judged,) = judge_forecasts(result).values()
    assert (
        f"claimed {picks['probability'].mean():.1%} on average, and {outcomes.mean():.1%} beat"
        in judged.sentence
    )
    assert judged.brier == pytest.approx(((picks["probability"] - outcomes) ** 2).mean())


def test_runs_of_other_dates_or_costs_keep_their_own_benchmark_and_control(small):
    runs = {
        "early": backtest(small, plugin("Momentum"), START, date(2023, 3, 31)),
        "late": backtest(small, plugin("Momentum"), date(2024, 10, 1)),
        "dragged": backtest(small, plugin("Momentum"), date(2024, 10, 1), annual_drag=0.1),
        "buffered": backtest(small, plugin("Momentum"), date(2024, 10, 1), cash_buffer=0.2),
        "shorter": backtest(small, plugin("Momentum"), date(2024, 10, 1), lookback=20),
    }
    lineup = line_up(runs)
    assert list(lineup.control_names) == [f"{name}: equal weight" for name in list(runs)[:4]]
    assert lineup.controls["shorter"] is lineup.controls["late"]
    for run in runs.values():
        row = lineup.figures()[f"SPY, {run.start} to {run.end}"]
        assert row["total_return"] == run.summary()["benchmark"]["total_return"]
