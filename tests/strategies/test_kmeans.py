from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import talib
from pypfopt import EfficientFrontier, expected_returns, risk_models
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from storage.market.synthetic import synthetic_market
from strategies.errors import StrategyError
from strategies.kmeans.features import FEATURES, HISTORY, feature_table
from strategies.kmeans.settings import KMeansSettings
from strategies.kmeans.sharpe import max_sharpe
from strategies.kmeans.strategy import ANCHORS, RSI, KMeansMomentum, anchored_clusters
from tests.strategies.views import MONTH_END, month_ends, view_on, without_bars


@pytest.fixture(scope="module")
def wide():
    return synthetic_market(stocks=200)


@pytest.fixture(scope="module")
def view(wide):
    return view_on(wide, MONTH_END, HISTORY)


def features_of(view, stocks=150):
    table = feature_table(view, stocks)
    return pd.DataFrame(table.values, np.array(view.symbols)[table.columns], FEATURES)


def clipped(returns):
    return returns.clip(returns.quantile(0.005, axis=1), returns.quantile(0.995, axis=1), axis=0)


def test_keeps_the_150_most_traded_over_60_months(view):
    traded = (view.close * view.volume).resample("ME").mean().tail(60).mean()
    assert set(features_of(view).index) == set(traded.nlargest(150).index)


def test_all_18_features_match_a_plain_calculation(view):
    features = features_of(view)
    symbol = features.index[7]
    scale = view.adj_close[symbol] / view.close[symbol]
    open_, high, low, close = (
        getattr(view, name)[symbol] * scale / scale.iloc[-1] for name in ("open", "high", "low", "close")
    )
    monthly = view.adj_close.resample("ME").last()
    # The newest factors are those of March: April's are not out by the end of May.
    factors = view.factors.loc["2022-04":"2024-03"]
    excess = clipped(monthly.pct_change()).loc["2022-04":"2024-03", symbol].to_numpy() - factors["RF"]

    def z_score(series):
        return (series.iloc[-1] - series.mean()) / series.std()

    expected = [
        (np.log(high / low) ** 2 / 2 - (2 * np.log(2) - 1) * np.log(close / open_) ** 2).iloc[-1],
        talib.RSI(close, 20).iloc[-1],
        *(band.iloc[-1] for band in talib.BBANDS(np.log1p(close), 20, 2, 2)[::-1]),
        z_score(talib.ATR(high, low, close, 14)),
        z_score(talib.EMA(close, 12) - talib.EMA(close, 26)),
        *((1 + clipped(monthly.pct_change(n))[symbol].iloc[-1]) ** (1 / n) - 1 for n in (1, 2, 3, 6, 9, 12)),
        *sm.OLS(excess, sm.add_constant(factors.drop(columns="RF"))).fit().params.iloc[1:],
    ]
    assert len(expected) == 18
    np.testing.assert_allclose(features.loc[symbol], expected, rtol=1e-6)


def test_betas_are_lagged_a_month_even_if_factors_came_at_once(wide, view):
    prompt, late = (replace(view, factors=wide.factors.loc[:month]) for month in ("2024-05", "2024-04"))
    pd.testing.assert_frame_equal(features_of(prompt), features_of(late))


def test_later_dividends_do_not_change_the_features(view):
    rescaled = replace(view, adj_close=view.adj_close * 0.8)
    pd.testing.assert_frame_equal(features_of(rescaled), features_of(view))


def test_missing_bars_do_not_spoil_a_stocks_later_values(view):
    whole = features_of(view)
    symbol = whole.index[0]
    gappy = without_bars(view, symbol, [100, -300, view.close.index.get_loc("2023-05-31")])
    np.testing.assert_allclose(features_of(gappy).loc[symbol], whole.loc[symbol], atol=0.1)


def test_a_stock_needs_twelve_months(view):
    symbol = features_of(view).index[0]
    assert symbol not in features_of(without_bars(view, symbol, slice(None, -230))).index
    assert symbol in features_of(without_bars(view, symbol, slice(None, -270)), stocks=500).index


def test_clusters_are_scikit_learns_from_the_same_anchors(wide):
    start = np.zeros((4, 18))
    start[:, RSI] = ANCHORS
    months = month_ends(wide, date(2023, 1, 1), MONTH_END)
    tables = [feature_table(view_on(wide, day, HISTORY), 150).values for day in months]
    euphoric = tables[0].copy()
    euphoric[:, RSI] = np.linspace(40, 80, 150)  # nobody is near the lowest anchor
    for points in [*tables, euphoric]:
        labels, _ = anchored_clusters(points)
        assert adjusted_rand_score(labels, KMeans(4, init=start, tol=0).fit(points).labels_) == 1
        assert pd.Series(points[:, RSI]).groupby(labels).mean().is_monotonic_increasing


def test_holds_the_cluster_of_highest_rsi_within_the_bounds(view):
    selection = KMeansMomentum().select(view, None)
    clusters = pd.Series({symbol: why["cluster"] for symbol, why in selection.reasons.items()})
    best = features_of(view)["rsi"].groupby(clusters).mean().idxmax()
    weights = pd.Series(selection.weights)
    assert selection.fallback is None
    assert set(weights.index) == set(clusters.index[clusters == best])
    assert weights.sum() == pytest.approx(1)
    assert weights.between(0.5 / len(weights) - 1e-9, 0.1).all()


def test_no_other_weights_have_a_higher_sharpe_ratio(view):
    prices = view.adj_close.iloc[-253:, :25]
    mean = expected_returns.mean_historical_return(prices).to_numpy()
    covariance = risk_models.sample_cov(prices).to_numpy()
    best = minimize(
        lambda w: -(w @ mean) / np.sqrt(w @ covariance @ w),
        np.full(25, 0.04),
        bounds=[(0.02, 0.1)] * 25,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    weights, fallback = max_sharpe(prices.to_numpy(), 0.1)
    assert fallback is None
    np.testing.assert_allclose(weights, best.x, atol=1e-4)


@pytest.mark.parametrize("count", [10, 11, 28, 70])
def test_the_weights_are_pyportfolioopts(view, count):
    prices = view.adj_close.iloc[-253:].dropna(axis=1).iloc[:, :count]
    inputs = expected_returns.mean_historical_return(prices), risk_models.sample_cov(prices)
    theirs = EfficientFrontier(*inputs, (0.5 / count, 0.1), solver="CLARABEL").max_sharpe()
    assert max_sharpe(prices.to_numpy(), 0.1) == (pytest.approx(list(theirs.values()), abs=1e-4), None)


def test_scenario_31_every_expected_return_is_negative(view):
    slide = 0.993 ** np.minimum(np.arange(len(view.close)), len(view.close) - 80)[:, None]
    falling = replace(view, adj_close=view.adj_close * slide)
    selection = KMeansMomentum().select(falling, None)
    count = len(selection.weights)
    assert count > 10
    assert list(selection.weights.values()) == pytest.approx([1 / count] * count)
    assert "no stock has a positive expected return: holding equal weights" in selection.fallback


def test_one_winner_cannot_save_the_optimiser(view):
    prices = view.adj_close.to_numpy()[-253:, :12]
    growth = np.append(1.02, np.full(11, 0.6)) / (prices[-1] / prices[0])
    weights, fallback = max_sharpe(prices * growth ** np.linspace(0, 1, 253)[:, None], 0.1)
    assert weights == pytest.approx([1 / 12] * 12)
    assert "optimiser" in fallback


def test_under_ten_names_the_cap_holds_and_the_rest_is_cash(view):
    selection = KMeansMomentum(KMeansSettings(kmeans_stocks=12)).select(view, None)
    assert set(selection.weights.values()) == {0.1}
    assert len(selection.weights) < 10
    assert "the rest in cash" in selection.fallback


def test_carries_on_with_stale_factors_and_says_so_with_none(view):
    assert KMeansMomentum().select(replace(view, factors=view.factors.iloc[:-6]), None).fallback is None
    selection = KMeansMomentum().select(replace(view, factors=view.factors.iloc[:0]), None)
    assert sum(selection.weights.values()) == pytest.approx(1)
    assert "Fama-French" in selection.fallback


def test_too_little_history_names_the_remedy(market):
    with pytest.raises(StrategyError, match="add earlier prices"):
        KMeansMomentum().select(view_on(market, date(2018, 9, 28), HISTORY), None)
