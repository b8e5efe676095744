from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from strategies.clustered import checks, pruning
from strategies.clustered.settings import ClusteredSettings, ClusterSettings
from strategies.clustered.strategy import Clustered, training_groups
from strategies.ensemble.strategy import Ensemble
from strategies.errors import StrategyError
from tests.strategies.views import MONTH_END, view_on

GROUPS = np.repeat([0, 1, 2], 15)


@pytest.fixture(scope="module")
def points():
    """Three tight groups of 15, then 30 stocks that follow nothing."""
    rng = np.random.default_rng(0)
    grouped = 0.8 * rng.normal(size=(3, 252))[GROUPS] + 0.6 * rng.normal(size=(45, 252))
    return pd.DataFrame(np.vstack([grouped, rng.normal(size=(30, 252))]))


@pytest.fixture
def view(market):
    return view_on(market, MONTH_END, Clustered().history)


def test_health_compares_the_distances_to_the_centres(points):
    fit = pruning.cluster(points, ClusterSettings(cluster_count=4, cluster_prune="none"))
    centres = points.groupby(fit.labels).mean()
    assert len(fit.labels) == len(points)
    for row in (0, 20, 60):
        distances = np.sqrt(((centres - points.loc[row]) ** 2).sum(axis=1))
        own = fit.labels[row]
        assert fit.health[row] == pytest.approx(1 - distances[own] / distances.drop(own).min(), abs=1e-4)


@pytest.mark.parametrize(("prune", "count"), [("clusters", 4), ("points", 3)])
def test_pruning_leaves_the_planted_groups(points, prune, count):
    fit = pruning.cluster(
        points, ClusterSettings(cluster_count=count, cluster_prune=prune, cluster_health=0.3)
    )
    assert adjusted_rand_score(fit.labels.loc[:44], GROUPS) == 1
    assert fit.labels.index.max() == 44
    assert fit.labels.nunique() == 3


def test_pruning_pure_noise_stops_with_something_left(points):
    noise = points.loc[45:]
    strict = {"cluster_count": 4, "cluster_health": 0.9}
    assert len(pruning.cluster(noise, ClusterSettings(cluster_prune="points", **strict)).labels) == 12
    assert pruning.cluster(noise, ClusterSettings(cluster_prune="clusters", **strict)).labels.nunique() >= 2


def test_returns_reveal_the_synthetic_sectors(view):
    settings = ClusterSettings(cluster_count=6)
    labels = pruning.cluster(pruning.describe(view, settings), settings).labels
    assert checks.sector_agreement(labels, view.sectors) > 0.9


def test_sympathy_sees_shared_shocks_and_their_delay():
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.01, 500)
    returns = market[:, None] + rng.normal(0, 0.01, (500, 45))
    labels, days = pd.Series(GROUPS), np.arange(10, 490, 20)
    signs = rng.choice([-1, 1], len(days))[:, None]
    assert abs(checks.sympathy(pd.DataFrame(returns), market, labels).peers) < 0.1

    together, later = returns.copy(), returns.copy()
    together[days, :15] += 0.06 * signs
    later[days, :1] += 0.1 * signs
    later[days + 1, 1:15] += 0.015 * signs
    same_day, next_day = (checks.sympathy(pd.DataFrame(r), market, labels) for r in (together, later))
    assert same_day.peers > 2.5
    assert abs(same_day.others) < 0.1
    assert abs(same_day.peers_next_day) < 0.2
    assert next_day.peers_next_day > 0.3


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([12, 11], [11, 12]), ([20, 6, 5], [20, 11]), ([20, 12, 3], [20, 15]), ([3, 2], [5])],
)
def test_small_clusters_are_pooled(sizes, expected):
    labels = pd.Series(np.repeat(range(len(sizes)), sizes))
    groups = training_groups(labels, 10)
    assert [len(group) for group in groups] == expected
    assert sorted(row for group in groups for row in group) == labels.index.tolist()


def test_one_pool_of_everything_is_the_ensemble(view):
    pooled = Clustered(ClusteredSettings(cluster_prune="none", cluster_min_stocks=1000)).select(view, None)
    assert pooled.probabilities == Ensemble().select(view, None).probabilities


def test_scores_only_the_survivors_with_a_model_per_cluster(view):
    settings = ClusteredSettings(cluster_count=6, cluster_min_stocks=3, cluster_health=0.33)
    selection = Clustered(settings).select(view, None)
    survivors = pruning.cluster(pruning.describe(view, settings), settings).labels
    assert {symbol: why["cluster"] for symbol, why in selection.reasons.items()} == survivors.to_dict()
    assert set(selection.probabilities) == set(survivors.index) < set(view.symbols)
    assert selection.details["models"] == len(training_groups(survivors, 3)) > 1


def test_too_few_stocks_name_the_remedy(market):
    with pytest.raises(StrategyError, match="lower cluster_count"):
        Clustered().select(view_on(market, date(2024, 5, 31), 600, market.symbols[:8]), None)
