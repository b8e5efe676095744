from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bot.decision.universe import LARGE_50
from storage.market.synthetic import synthetic_market
from strategies.ensemble import models
from strategies.ensemble.features import FEATURES, build_sample
from strategies.ensemble.strategy import Ensemble
from strategies.errors import StrategyError
from tests.strategies.views import MONTH_END, month_ends, real_market, view_on, without_bars

HISTORY = Ensemble().history


@pytest.fixture
def view(market):
    return view_on(market, MONTH_END, HISTORY)


def plain_features(view, day):
    price, returns, market = view.adj_close, view.adj_close.pct_change(), view.benchmark.pct_change()
    mean = price.rolling(200).mean()
    frames = [
        -price.pct_change(5),
        *(price.pct_change(sessions) for sessions in (21, 63, 126, 252)),
        price / mean,
        (price > mean).rolling(60).mean(),
        returns.rolling(60).cov(market).div(market.rolling(60).var(), axis=0),
        returns.rolling(60).std() * 252**0.5,
        view.volume.rolling(20).mean() / view.volume.rolling(60).mean(),
    ]
    return pd.DataFrame({name: frame.loc[day] for name, frame in zip(FEATURES, frames, strict=True)})


def reference_blend(sample):
    blend = [
        (0.34, make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))),
        (0.33, RandomForestClassifier(200, max_depth=5, random_state=42)),
        (
            0.33,
            GradientBoostingClassifier(n_estimators=100, learning_rate=0.05, max_depth=3, random_state=42),
        ),
    ]
    return sum(
        w * model.fit(sample.train, sample.labels).predict_proba(sample.today)[:, 1] for w, model in blend
    )


def mean_spearman(views):
    ours = [list(Ensemble().select(view, None).probabilities.values()) for view in views]
    theirs = [reference_blend(build_sample(view, 12, 25e6)) for view in views]
    return np.mean([spearmanr(a, b).statistic for a, b in zip(ours, theirs, strict=True)])


def test_features_match_a_plain_pandas_calculation(view):
    sample = build_sample(view, 12, 0)
    np.testing.assert_allclose(sample.today, plain_features(view, "2024-05-31"), rtol=1e-8)
    np.testing.assert_allclose(
        sample.train[: len(view.symbols)], plain_features(view, "2023-05-31"), rtol=1e-8
    )


def test_labels_are_the_twelve_months_that_have_ended(view):
    following = view.adj_close.resample("ME").last().pct_change().loc["2023-06":"2024-05"]
    beat_median = following.gt(following.median(axis=1), axis=0)
    assert build_sample(view, 12, 0).labels.tolist() == beat_median.to_numpy().ravel().tolist()


def test_in_mid_month_the_newest_label_is_still_a_whole_month(market):
    view = view_on(market, date(2024, 6, 11), HISTORY)
    sample, count = build_sample(view, 12, 0), len(view.symbols)
    outcome = view.adj_close.pct_change(21).iloc[-1]
    assert sample.labels[-count:].tolist() == (outcome > outcome.median()).tolist()
    np.testing.assert_allclose(sample.train[-count:], plain_features(view, view.close.index[-22]), rtol=1e-8)


def test_the_liquidity_screen_counts_dollars(view):
    dollars = (view.close * view.volume).tail(60).mean()
    kept = build_sample(view, 12, dollars.median()).today.index
    assert set(kept) == set(dollars.index[dollars >= dollars.median()])


def test_a_short_gap_is_bridged_and_a_long_one_is_not(view):
    short, long = view.symbols[:2]
    gappy = without_bars(without_bars(view, short, [-30, -31]), long, slice(-40, -30))
    assert build_sample(gappy, 12, 0).today.index.tolist() == [s for s in view.symbols if s != long]


def test_the_published_blend_example():
    votes = {"logistic": np.array([0.81]), "forest": np.array([0.76]), "boosting": np.array([0.79])}
    assert models.Votes(votes, np.zeros(10), np.zeros(10)).blend == pytest.approx([0.787], abs=5e-4)


def test_keeps_the_reasons_for_each_probability(view):
    selection = Ensemble().select(view, None)
    for symbol, probability in selection.probabilities.items():
        votes = selection.reasons[symbol]["votes"]
        assert probability == pytest.approx(
            0.34 * votes["logistic"] + 0.33 * (votes["forest"] + votes["boosting"])
        )
        assert tuple(selection.reasons[symbol]["features"]) == FEATURES
    assert sum(selection.details["importances"].values()) == pytest.approx(1)
    assert selection == Ensemble().select(view, None)


def test_the_logistic_weights_are_those_of_standardised_features(view):
    sample = build_sample(view, 12, 25e6)
    model = LogisticRegression(max_iter=1000).fit(StandardScaler().fit_transform(sample.train), sample.labels)
    weights = Ensemble().select(view, None).details["logistic_weights"]
    assert weights == pytest.approx(dict(zip(FEATURES, model.coef_[0], strict=True)))


def test_finds_an_edge_that_is_there():
    view = view_on(synthetic_market(date(2022, 1, 1), edge=1.0), MONTH_END, HISTORY)
    probabilities = pd.Series(Ensemble().select(view, None).probabilities)
    assert probabilities.corr(view.adj_close.iloc[-1] / view.adj_close.iloc[0], method="spearman") > 0.7


@pytest.mark.slow
def test_ranks_as_scikit_learns_models_do(market):
    days = month_ends(market, date(2021, 1, 1), MONTH_END)[::8]
    assert mean_spearman([view_on(market, day, HISTORY) for day in days]) >= 0.92


@pytest.mark.slow
def test_ranks_as_scikit_learns_models_do_on_real_prices(real_data):
    market = real_market(real_data)
    days = month_ends(market, date(2023, 1, 1), date(2024, 11, 30))[::3]
    assert mean_spearman([view_on(market, day, HISTORY, LARGE_50.split()) for day in days]) >= 0.94


def test_without_lightgbm_it_is_the_reference_and_says_so(view, monkeypatch):
    monkeypatch.setattr(models, "lightgbm", None)
    selection = Ensemble().select(view, None)
    np.testing.assert_allclose(
        list(selection.probabilities.values()), reference_blend(build_sample(view, 12, 25e6))
    )
    assert "OpenMP" in selection.fallback


def test_too_little_history_or_liquidity_names_the_remedy(market, view):
    with pytest.raises(StrategyError, match="add earlier prices"):
        Ensemble().select(view_on(market, date(2019, 1, 31), HISTORY), None)
    with pytest.raises(StrategyError, match="lower min_dollar_volume"):
        Ensemble().select(replace(view, volume=view.volume * 0), None)
