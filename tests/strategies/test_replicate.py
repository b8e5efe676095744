import subprocess
import sys
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import AffinityPropagation
from sklearn.manifold import TSNE, trustworthiness

from storage.market.synthetic import synthetic_market
from strategies.errors import StrategyError
from strategies.replicate import affinity
from strategies.replicate.settings import ReplicateSettings
from strategies.replicate.strategy import Replicate, market_caps, week_features
from strategies.replicate.tsne import affinities, embed
from tests.strategies.views import real_market, view_on, without_bars

FRIDAY = date(2024, 6, 7)


@pytest.fixture
def view(market):
    return view_on(market, FRIDAY, Replicate.history)


@pytest.fixture(scope="module")
def week():
    return week_features(view_on(synthetic_market(date(2024, 5, 1), stocks=250), FRIDAY, Replicate.history))


def divergence(joint, places):
    kernel = squareform(1 / (1 + pdist(places, "sqeuclidean")))
    linked = joint > 0
    return (joint[linked] * np.log(joint[linked] * kernel.sum() / kernel[linked])).sum()


def test_tsne_fits_as_well_as_scikit_learns(week):
    reference = TSNE(perplexity=30, init="random", random_state=0).fit(week)
    joint, places = affinities(week, 30), embed(week, 30, seed=0)
    # Scoring its map by our affinities gives its own figure, so the two minimise the same thing.
    assert divergence(joint, reference.embedding_) == pytest.approx(reference.kl_divergence_, rel=0.03)
    assert divergence(joint, places) <= 1.03 * divergence(joint, reference.embedding_)
    assert trustworthiness(week, places) >= trustworthiness(week, reference.embedding_) - 0.005


@pytest.mark.parametrize("seed", range(3))
def test_exemplars_are_scikit_learns(week, seed):
    places = embed(week, 30, seed)
    reference = AffinityPropagation(damping=0.9, max_iter=1000, random_state=0).fit(places)
    nearest, settled = affinity.find_exemplars(places, 0.9, seed)
    assert settled
    assert nearest.tolist() == reference.cluster_centers_indices_[reference.labels_].tolist()


@pytest.mark.parametrize(
    ("day", "first"),
    [(FRIDAY, "2024-06-03"), (date(2024, 3, 28), "2024-03-25"), (date(2024, 6, 11), "2024-06-05")],
    ids=["whole week", "good friday", "mid-week"],
)
def test_features_are_the_weeks_returns_and_cap_changes(market, day, first):
    view = view_on(market, day, Replicate.history)
    expected = pd.concat([view.adj_close.pct_change().loc[first:], view.close.pct_change().loc[first:]])
    np.testing.assert_allclose(week_features(view), expected.T)


def test_an_exemplar_carries_its_clusters_share_of_market_cap(view):
    selection = Replicate().select(view, None)
    clusters = pd.Series(selection.details["map"]["cluster"], selection.details["map"]["symbols"])
    totals = view.caps.groupby(clusters).sum()
    assert len(selection.weights) == len(totals) > 2
    assert selection.weights == pytest.approx(
        {s: totals[clusters[s]] / totals.sum() for s in selection.weights}
    )


def test_a_member_missing_from_the_snapshot_is_sized_by_its_trading(view):
    """All move alike and trade a hundredth of their cap a day, so trading gives the cap away exactly."""
    close = view.close * 0 + view.close.iloc[:, :1].to_numpy()
    volume, known = view.caps / 100 / close, view.caps.mask(view.caps == view.caps.max())
    newcomer = replace(view, close=close, volume=volume, caps=known)
    np.testing.assert_allclose(market_caps(newcomer), view.caps)
    untraded = market_caps(replace(newcomer, volume=volume * np.nan))
    assert untraded[view.caps.idxmax()] == known.median()


def test_a_snapshot_six_years_old_does_not_make_tesla_small(real_data):
    caps = market_caps(view_on(real_market(real_data), date(2024, 10, 30), Replicate.history))
    assert caps["TSLA"] == pytest.approx(802e9, rel=0.5)
    assert caps["GOOG"] + caps["GOOGL"] == pytest.approx(2100e9, rel=0.25)


def test_without_caps_it_carries_the_share_of_names(view):
    selection = Replicate().select(replace(view, caps=view.caps * np.nan), None)
    clusters = pd.Series(selection.details["map"]["cluster"], selection.details["map"]["symbols"])
    assert selection.weights == pytest.approx(
        {s: (clusters == clusters[s]).mean() for s in selection.weights}
    )


def test_the_seed_fixes_the_result(view):
    first, again, other = (Replicate(ReplicateSettings(seed=seed)).select(view, None) for seed in (1, 1, 2))
    assert first == again
    assert first.details["map"]["x"] != other.details["map"]["x"]


@pytest.mark.parametrize("rounds", [1, 40])
def test_a_run_that_does_not_settle_still_invests_and_says_so(view, monkeypatch, rounds):
    monkeypatch.setattr(affinity, "MAX_ROUNDS", rounds)
    selection = Replicate().select(view, None)
    assert sum(selection.weights.values()) == pytest.approx(1)
    assert "did not settle" in selection.fallback


def test_a_week_in_which_nothing_moved(view):
    flat = view.close * 0 + 10
    selection = Replicate().select(replace(view, close=flat, adj_close=flat), None)
    assert sum(selection.weights.values()) == pytest.approx(1)


def test_a_missing_bar_is_bridged_and_a_new_listing_waits(view):
    gappy, new = view.symbols[:2]
    view = without_bars(without_bars(view, gappy, [-3]), new, slice(None, -2))
    assert Replicate().select(view, None).details["map"]["symbols"] == [s for s in view.symbols if s != new]


def test_too_few_stocks_name_the_remedy(market):
    with pytest.raises(StrategyError, match="Widen the universe"):
        Replicate().select(view_on(market, FRIDAY, Replicate.history, market.symbols[:3]), None)


def test_compiles_where_no_cache_can_be_written():
    """Code without a source file has no cache folder either, and numba refuses it in the same way."""
    script = "from strategies.replicate.tsne import compiled; print(compiled(lambda x: x + 1)(1))"
    done = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True, check=True)
    assert done.stdout == "2\n"
