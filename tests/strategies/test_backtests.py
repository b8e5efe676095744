"""The clustering strategies and the tracker through the trading path, with their pictures."""

import json
from dataclasses import asdict
from datetime import date

import numpy as np
import pandas as pd
import pytest

from bot.reports.page import chart
from bot.reports.pictures import strategy_drawings
from bot.research.backtest import run_backtest
from bot.settings import Settings
from storage.market.synthetic import InMemory
from tests.strategies.views import real_market

START, END = date(2024, 3, 1), date(2024, 5, 31)


def backtest(market, strategy, start=START, end=END, workers=None):
    return run_backtest(Settings(strategy=strategy), start, end, source=InMemory(market), workers=workers)


def parts(result):
    return [decision.parts[0] for _, decision in result.rebalances]


def tickers(trace):
    return [text.removeprefix("<b>").partition("<")[0] for text in trace["hovertext"]]


@pytest.mark.parametrize(
    ("strategy", "count"), [("kmeans", 3), ("replicate", 14), ("clustered", 3), ("tracker", 3)]
)
def test_trades_at_its_cadence_alike_on_any_number_of_threads(market, strategy, count):
    alone, threaded = (backtest(market, strategy, workers=workers) for workers in (1, 3))
    assert len(alone.rebalances) == count
    assert alone.fills
    assert parts(alone) == parts(threaded)
    stored = [asdict(part) for part in parts(alone)]
    assert json.loads(json.dumps(stored, allow_nan=False)) == stored


def test_replicates_map_and_fan(market):
    result = backtest(market, "replicate")
    map_of_week, drawing = strategy_drawings(result)
    (_, members, exemplars), fan = map_of_week.figure["data"], drawing.figure
    assert sorted(tickers(members) + tickers(exemplars)) == market.membership.on(END)
    assert set(tickers(exemplars)) == set(parts(result)[-1].weights)

    *weeks, synthetic, spy = fan["data"]
    prices = pd.DataFrame(market.adj_close, market.days, market.symbols)
    growth, weights = prices.loc[END] / prices.loc[date(2024, 2, 29)], pd.Series(parts(result)[0].weights)
    assert len(weeks) == len(result.rebalances)
    assert {trace["x"][-1] for trace in fan["data"]} == {END.isoformat()}
    assert weeks[0]["y"][-1] == pytest.approx(growth[weights.index] @ weights - 1, abs=1e-4)
    assert spy["y"][-1] == pytest.approx(growth["SPY"] - 1, abs=1e-4)
    assert np.corrcoef(np.diff(synthetic["y"]), result.equity["returns"])[0, 1] > 0.95
    assert chart(fan)

    above = 0
    for _, decision in result.rebalances:
        growth, weights = prices.loc[END] / prices.loc[decision.as_of], pd.Series(decision.targets)
        above += growth[weights.index] @ weights > growth["SPY"]
    assert drawing.caption.startswith(f"{above} of 14 portfolios ended above SPY")


def test_kmeans_picture_marks_the_cluster_held_also_in_a_blend(market):
    result = backtest(market, "kmeans:0.5,tracker:0.5")
    (figure,) = (drawing.figure for drawing in strategy_drawings(result))
    *others, held = figure["data"]
    assert held["name"].endswith("held")
    assert set(tickers(held)) == set(parts(result)[-1].weights)
    assert np.mean(held["y"]) > max(np.mean(trace["y"]) for trace in others)
    assert len(figure["layout"]["sliders"][0]["steps"]) == 3
    targets = result.targets.iloc[-1]
    for symbol, text in zip(tickers(held), held["hovertext"], strict=True):
        assert text.endswith(f"target {targets[symbol]:.1%}")


@pytest.mark.slow
def test_replicate_matches_its_published_year(real_data):
    result = backtest(real_market(real_data), "replicate", date(2010, 1, 1), date(2010, 12, 31))
    assert 15 <= np.mean([len(part.weights) for part in parts(result)]) <= 22
    assert result.summary()["correlation"] >= 0.94


def test_the_tracker_stays_close_to_spy_on_real_prices(real_data):
    market = real_market(real_data)
    years = [
        backtest(market, "tracker", date(y, 1, 1), date(y, 12, 31)).summary()
        for y in (2010, 2017, 2022, 2024)
    ]
    assert np.mean([year["tracking_error"] for year in years]) <= 0.032
    assert max(year["turnover"] for year in years) < 1.5
    assert max(len(rebalance["targets"]) for year in years for rebalance in year["rebalances"]) <= 20
