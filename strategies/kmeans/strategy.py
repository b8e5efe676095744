"""Clusters the most traded stocks around four RSI levels, and holds the cluster with most momentum."""

from collections.abc import Sequence
from datetime import date
from types import MappingProxyType

import numpy as np

from strategies.base import Selection, Strategy
from strategies.errors import StrategyError
from strategies.kmeans.features import FEATURES, HISTORY, feature_table
from strategies.kmeans.settings import KMeansSettings
from strategies.kmeans.sharpe import max_sharpe
from strategies.pictures import Picture, Point, Scatter
from strategies.series import MONTH, forward_fill, monthly_rows
from strategies.view import MarketView

ANCHORS = (30, 45, 55, 70)
RSI = FEATURES.index("rsi")
MAX_STEPS = 300
MONTHS_DRAWN = 120
NO_BETAS = "The data has too few months of Fama-French factors, so the clusters ignore the five betas"


class KMeansMomentum(Strategy):
    name = "kmeans"
    universe = "sp500"
    regime_scaled = True
    history = HISTORY
    lookback = MappingProxyType({"open": MONTH, "caps": 0})
    Settings = KMeansSettings
    settings: KMeansSettings

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        table = feature_table(view, self.settings.kmeans_stocks)
        if len(table.values) < len(ANCHORS):
            raise StrategyError(
                f"kmeans needs {len(ANCHORS)} stocks with 12 months of open, high, low, close and volume; "
                f"on {view.as_of} there are {len(table.values)}. Widen the universe, choose a later date or "
                "add earlier prices."
            )
        labels, centres = anchored_clusters(table.values)
        top = int(labels.max())
        held = labels == top
        prices = forward_fill(view.adj_close.to_numpy()[:, table.columns[held]])
        weights, failure = max_sharpe(prices[monthly_rows(view)[-13] :], self.settings.kmeans_max_weight)
        symbols = np.array(view.symbols)[table.columns]
        reasons = {}
        for symbol, label, row in zip(symbols.tolist(), labels.tolist(), table.values.tolist(), strict=True):
            features = dict(zip(FEATURES, row, strict=True))
            kept = features if label == top else {name: features[name] for name in ("rsi", "atr")}
            reasons[symbol] = {"cluster": label, "features": kept}
        return Selection(
            weights=dict(zip(symbols[held].tolist(), weights.tolist(), strict=True)),
            reasons=reasons,
            details={"cluster_rsi": centres[:, RSI].tolist()},
            fallback="; ".join(filter(None, [failure, None if table.has_betas else NO_BETAS])) or None,
        )

    def pictures(self, selections: Sequence[tuple[date, Selection]]) -> list[Picture]:
        months = {day: _clusters_by_rsi(selection) for day, selection in selections[-MONTHS_DRAWN:]}
        axes = "ATR (z-score)", "RSI (20)"
        caption = (
            "Each dot is a stock, by its momentum (RSI) and its daily range against its own past (ATR). The "
            "cluster of highest mean RSI is held. The slider moves through the rebalances."
        )
        return [Scatter("K-Means clusters by RSI", caption, *axes, (0, 100), months)]


def _clusters_by_rsi(selection: Selection) -> list[tuple[str, list[Point]]]:
    weights, means = selection.weights or {}, selection.details["cluster_rsi"]
    groups: list[list[Point]] = [[] for _ in means]
    for symbol, why in selection.reasons.items():
        atr, rsi = why["features"]["atr"], why["features"]["rsi"]
        groups[why["cluster"]].append(Point(symbol, atr, rsi, why["cluster"], f"RSI {rsi:.0f}"))
    return [
        (f"mean RSI {mean:.0f}{', held' * any(point.symbol in weights for point in points)}", points)
        for mean, points in zip(means, groups, strict=True)
    ]


def anchored_clusters(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels and centres of K-Means started from the RSI anchors, numbered by rising mean RSI.

    The steps are those of scikit-learn's KMeans, whose import takes longer than six years of these fits.
    """
    centres = np.zeros((len(ANCHORS), points.shape[1]))
    centres[:, RSI] = ANCHORS
    labels = np.full(len(points), -1)
    for _ in range(MAX_STEPS):
        distances = ((points[:, None] - centres) ** 2).sum(axis=2)
        before, labels = labels, distances.argmin(axis=1)
        if (labels == before).all():
            break
        # An anchor that attracts nobody restarts from the point farthest from its centre.
        empty = np.flatnonzero(np.bincount(labels, minlength=len(centres)) == 0)
        labels[np.argsort(-distances.min(axis=1), kind="stable")[: len(empty)]] = empty
        members = labels == np.arange(len(centres))[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)
    order = np.argsort(centres[:, RSI], kind="stable")
    return np.argsort(order)[labels], centres[order]
