"""K-Means on stocks' behaviour, pruned of the clusters or the points that do not hold together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from strategies.clustered.settings import ClusterSettings
from strategies.ensemble.features import LOOKBACK, latest_features
from strategies.errors import StrategyError
from strategies.series import MAX_GAP, daily_returns, forward_fill
from strategies.view import MarketView

STARTS = 10
BATCH = 0.1  # most points removed between fits: moving the centres often heals the rest
MIN_MEAN_SIZE = 3  # pruning points stops before clusters become this small
OUTLIER = 3.0  # features and signals are clipped here, or a lone outlier takes a cluster for itself


@dataclass(frozen=True)
class Clustering:
    """Both are indexed by the symbols kept."""

    labels: pd.Series  # 0 is the largest cluster
    health: pd.Series  # 1 - distance to its own centre / distance to the nearest other


def history_needed(settings: ClusterSettings) -> int:
    return max(settings.cluster_window + 1, LOOKBACK) + MAX_GAP


def recent_returns(view: MarketView, sessions: int) -> pd.DataFrame:
    """The last daily returns, a column per stock that has them all and moved at all."""
    if len(view.close) <= sessions:
        return pd.DataFrame(index=view.close.index)
    returns = daily_returns(forward_fill(view.adj_close.to_numpy(), MAX_GAP))[-sessions:]
    return pd.DataFrame(returns, view.close.index[-sessions:], view.symbols).loc[:, returns.std(axis=0) > 0]


def describe(view: MarketView, settings: ClusterSettings) -> pd.DataFrame:
    """A row per stock: its standardised returns, or features or signals standardised across stocks."""
    if settings.cluster_features == "returns":
        return _standardised(recent_returns(view, settings.cluster_window)).T
    features = latest_signals(view) if settings.cluster_features == "signals" else latest_features(view)
    return _standardised(features).clip(-OUTLIER, OUTLIER)


def latest_signals(view: MarketView) -> pd.DataFrame:
    """The last known value of each numeric signal, for the members that have them all."""
    numbers = view.signals.set_index("symbol").select_dtypes(["number", "bool"]).astype(float)
    if numbers.columns.empty:
        raise StrategyError("Clustering on signals needs a column of numbers beside available and symbol.")
    latest = numbers.where(np.isfinite(numbers)).groupby("symbol").last().reindex(view.symbols)
    return latest.dropna(axis="columns", how="all").dropna(how="all").dropna()


def cluster(points: pd.DataFrame, settings: ClusterSettings) -> Clustering:
    """Fit, remove what is unhealthy, and fit again until nothing is removed."""
    count, threshold = settings.cluster_count, settings.cluster_health
    if (distinct := len(np.unique(points.to_numpy(), axis=0))) <= count:
        needs = f"about {history_needed(settings)} sessions of prices"
        if settings.cluster_features == "signals":
            needs = "distinct values of every signal"
        raise StrategyError(
            f"{count} clusters need more than {count} stocks with {needs}, and there are {distinct}. "
            "Widen the universe, choose a later date or lower cluster_count."
        )
    with threadpool_limits(1, "openmp"):  # the order of its sums would depend on the number of cores
        while True:
            fit = _fit(points, count, settings.seed)
            by_cluster = fit.health.groupby(fit.labels).mean()
            if settings.cluster_prune == "clusters" and count > 2 and by_cluster.min() < threshold:
                points, count = points[fit.labels != by_cluster.idxmin()], count - 1
                continue
            room = min(max(int(BATCH * len(points)), 1), len(points) - MIN_MEAN_SIZE * count)
            if settings.cluster_prune != "points" or room <= 0 or fit.health.min() >= threshold:
                return fit
            points = points.drop(fit.health[fit.health < threshold].nsmallest(room).index)


def _fit(points: pd.DataFrame, count: int, seed: int) -> Clustering:
    values = np.ascontiguousarray(points, dtype=np.float32)
    model = KMeans(count, n_init=STARTS, random_state=seed).fit(values)
    own, other = np.sort(model.transform(values).astype(float), axis=1)[:, :2].T
    largest_first = np.argsort(-np.bincount(model.labels_), kind="stable")
    return Clustering(
        pd.Series(np.argsort(largest_first)[model.labels_], points.index),
        pd.Series(1 - own / np.maximum(other, 1e-12), points.index),
    )


def _standardised(columns: pd.DataFrame) -> pd.DataFrame:
    return (columns - columns.mean()) / columns.std().clip(lower=1e-12)
