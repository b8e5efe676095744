from dataclasses import replace
from datetime import date
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from strategies.base import Selection
from strategies.errors import StrategyError
from strategies.tracker import sparse
from strategies.tracker.risk import tracking_risk
from strategies.tracker.settings import TrackerSettings
from strategies.tracker.strategy import Tracker
from tests.strategies.views import MONTH_END, month_ends, view_on, without_bars


@pytest.fixture
def view(market):
    return view_on(market, MONTH_END, Tracker.history)


@pytest.fixture
def covariance():
    loadings = np.random.default_rng(1).normal(0.3, 1, (12, 3))
    return loadings @ loadings.T + np.diag(np.linspace(0.5, 2, 12))


def bought(before, after, then, now, market):
    """One-way turnover, given that prices moved the earlier weights in between."""
    prices = pd.DataFrame(market.close, market.days, market.symbols)
    held = (pd.Series(before.weights) * prices.loc[now] / prices.loc[then]).dropna()
    return pd.Series(after.weights).sub(held / held.sum(), fill_value=0).clip(lower=0).sum()


def test_least_variance_matches_a_general_optimiser(covariance):
    covariance = covariance + 10 * np.outer(np.arange(12), np.arange(12))  # so that some weights are zero
    best = minimize(
        lambda w: w @ covariance @ w,
        np.full(12, 1 / 12),
        bounds=[(0, 1)] * 12,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    weights = sparse.least_variance(covariance, list(range(12)))
    assert (weights == 0).any()
    np.testing.assert_allclose(weights, best.x, atol=1e-5)


def test_the_search_finds_the_best_of_all_subsets(covariance):
    options = [sparse.least_variance(covariance, list(names)) for names in combinations(range(12), 4)]
    best = min(options, key=lambda w: w @ covariance @ w)
    np.testing.assert_allclose(sparse.first_portfolio(covariance, 4), best)


def test_recovers_the_indexs_weights_from_returns_alone(market):
    view = view_on(market, MONTH_END, Tracker.history, market.symbols[:-1])
    risk = tracking_risk(replace(view, caps=view.caps * np.nan))
    np.testing.assert_allclose(risk.index_weights, view.caps / view.caps.sum(), atol=0.004)


def test_tracks_later_months_better_than_the_largest_stocks(market, view):
    view = view_on(market, date(2023, 12, 29), Tracker.history)
    later = pd.DataFrame(market.adj_close, market.days, market.symbols).loc[view.as_of :].head(126)

    def error(weights):
        value = (later[weights.index] / later[weights.index].iloc[0]) @ weights
        return (value.pct_change() - later["SPY"].pct_change()).std()

    weights = pd.Series(Tracker().select(view, None).weights)
    assert error(weights) < 0.9 * error(view.caps.nlargest(20))


@pytest.mark.parametrize(("names", "budget"), [(20, 0.12), (8, 0.03), (20, 0)])
def test_keeps_to_its_names_and_its_turnover(market, names, budget):
    tracker, previous, then = (
        Tracker(TrackerSettings(tracker_names=names, tracker_turnover=budget)),
        None,
        None,
    )
    for day in month_ends(market, date(2023, 7, 1), MONTH_END):
        selection = tracker.select(view_on(market, day, tracker.history), previous)
        assert len(selection.weights) <= names
        assert min(selection.weights.values()) > 0
        assert sum(selection.weights.values()) == pytest.approx(1)
        if previous:
            assert bought(previous, selection, then, day, market) <= budget + 1e-9
        previous, then = selection, day


def test_replaces_a_stock_that_left_even_with_no_budget(market, view):
    tracker = Tracker(TrackerSettings(tracker_turnover=0))
    before = tracker.select(view, None)
    gone = max(before.weights, key=before.weights.get)
    rest = [symbol for symbol in view.symbols if symbol != gone]
    after = tracker.select(view_on(market, MONTH_END, tracker.history, rest), before)
    assert gone not in after.weights
    assert sum(after.weights.values()) == pytest.approx(1)
    assert bought(before, after, MONTH_END, MONTH_END, market) == pytest.approx(before.weights[gone])


def test_a_lower_limit_on_names_applies_at_once(view):
    after = Tracker(TrackerSettings(tracker_names=5)).select(view, Tracker().select(view, None))
    assert len(after.weights) <= 5
    assert sum(after.weights.values()) == pytest.approx(1)


def test_starts_afresh_after_another_strategys_selection(view):
    assert Tracker().select(view, Selection(weights={"SYN001": 1})) == Tracker().select(view, None)


def test_a_missing_bar_is_bridged_and_a_new_listing_waits(view):
    gappy, new = view.symbols[:2]
    risk = tracking_risk(without_bars(without_bars(view, gappy, [-3]), new, slice(None, -60)))
    assert risk.symbols == [symbol for symbol in view.symbols if symbol != new]


def test_a_single_stock_is_held_whole(market):
    assert Tracker().select(view_on(market, MONTH_END, Tracker.history, ["SYN001"]), None).weights == {
        "SYN001": 1
    }


def test_too_little_history_names_the_remedy(market):
    with pytest.raises(StrategyError, match="add earlier prices"):
        Tracker().select(view_on(market, date(2018, 3, 29), Tracker.history), None)
