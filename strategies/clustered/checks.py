"""Tests of clusters: their separation, agreement with sectors, and shared response to shocks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, silhouette_score

SHOCK = 3.0  # deviations of a market-adjusted move


@dataclass(frozen=True)
class Sympathy:
    """Mean market-adjusted moves in the direction of a shock, in each stock's own deviations."""

    shocks: int
    peers: float  # the rest of the shocked stock's cluster, that day
    others: float  # the other clusters, that day
    peers_next_day: float


def silhouette(points: pd.DataFrame, labels: pd.Series) -> float | None:
    """Over the stocks in both; None unless they form two groups, and some group has two stocks."""
    labels = labels[labels.index.isin(points.index)].dropna()
    if not 1 < labels.nunique() < len(labels):
        return None
    return float(silhouette_score(points.loc[labels.index].to_numpy(), pd.factorize(labels)[0]))


def sector_agreement(labels: pd.Series, sectors: pd.Series) -> float | None:
    """The adjusted Rand index: 0 by chance, 1 for the same groups. None without sectors."""
    known = sectors.reindex(labels.index).dropna()
    if len(known) < 2:
        return None
    return float(adjusted_rand_score(pd.factorize(known)[0], pd.factorize(labels[known.index])[0]))


def sympathy(returns: pd.DataFrame, market: np.ndarray, labels: pd.Series) -> Sympathy | None:
    """From daily `returns` and the market's on the same rows. None if no stock with peers had a shock."""
    labels = labels[labels.index.isin(returns.columns)].dropna()
    if labels.nunique() < 2:
        return None
    terms = np.column_stack([np.ones(len(market)), market])
    raw = returns[labels.index].to_numpy()
    moves = raw - terms @ np.linalg.lstsq(terms, raw)[0]
    moves /= np.maximum(moves.std(axis=0, ddof=1), 1e-12)

    codes = pd.factorize(labels)[0]
    same = codes[:, None] == codes
    peers = same & ~np.eye(len(codes), dtype=bool)
    days, stocks = np.nonzero((np.abs(moves[:-1]) > SHOCK) & peers.any(axis=0))
    if not len(days):
        return None

    def response(group: np.ndarray, lag: int) -> float:
        means = (moves[days + lag] * group[stocks]).sum(axis=1) / group[stocks].sum(axis=1)
        return float((means * np.sign(moves[days, stocks])).mean())

    return Sympathy(len(days), response(peers, 0), response(~same, 0), response(peers, 1))
