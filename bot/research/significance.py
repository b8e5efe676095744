"""How much of a result chance could explain. Every function takes daily excess returns."""

from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from bot.research import metrics
from bot.research.edge import FLAT, MIN_SESSIONS, Estimate
from strategies.series import YEAR

DRAWS = 2000
SLICES = 16


def sharpe_interval(returns: pd.Series) -> Estimate | None:
    """The annual Sharpe ratio, by a circular block bootstrap. None for cash, or under three months."""
    values = returns.to_numpy()
    if len(values) < MIN_SESSIONS or values.std() < FLAT:
        return None
    size = round(len(values) ** (1 / 3))  # the usual rule: longer blocks keep more dependence, but are few
    blocks = np.lib.stride_tricks.sliding_window_view(np.append(values, values[: size - 1]), size)
    picks = np.random.default_rng(0).integers(len(values), size=(DRAWS, len(values) // size))
    ratios = _sharpe(blocks.mean(axis=1)[picks].mean(axis=1), (blocks**2).mean(axis=1)[picks].mean(axis=1))
    low, high = np.quantile(ratios, [0.025, 0.975]) * YEAR**0.5
    return Estimate(float(values.mean() / values.std(ddof=1) * YEAR**0.5), float(low), float(high))


def deflated_sharpe(
    sharpe: float, *, days: int, trials: int, variance: float, skew: float, kurtosis: float, year: int = YEAR
) -> float:
    """The confidence that the best of `trials` has a true Sharpe ratio above 0 (Bailey and Lopez de Prado).

    `sharpe` and its `variance` across the trials are annual. A normal `kurtosis` is 3.
    """
    normal, gamma, daily, by_luck = NormalDist(), np.euler_gamma, sharpe / year**0.5, 0.0
    if trials > 1:
        best = (1 - gamma) * normal.inv_cdf(1 - 1 / trials) + gamma * normal.inv_cdf(1 - 1 / (trials * np.e))
        by_luck = (variance / year) ** 0.5 * best
    spread = max(1 - skew * daily + (kurtosis - 1) / 4 * daily**2, FLAT) ** 0.5
    return normal.cdf((daily - by_luck) * (days - 1) ** 0.5 / spread)


def deflated_sharpe_of_first(returns: pd.DataFrame) -> float | None:
    """Where the first column was chosen among all of them. None if it is flat, or under three months."""
    first, ratios = (
        returns.iloc[:, 0],
        pd.Series([metrics.sharpe(column) or 0.0 for column in returns.to_numpy().T]),
    )
    if len(first) < MIN_SESSIONS or first.std() < FLAT:
        return None
    return deflated_sharpe(
        ratios[0],
        days=len(first),
        trials=len(ratios),
        variance=ratios.var() if len(ratios) > 1 else 0.0,
        skew=first.skew(),
        kurtosis=first.kurt() + 3,
    )


def overfitting_probability(returns: pd.DataFrame) -> float | None:
    """How often the column with the best Sharpe ratio in half of the history is in the worse half elsewhere.

    This is combinatorially symmetric cross-validation, over every way to halve 16 slices of the history.
    """
    if returns.shape[1] < 2 or len(returns) < MIN_SESSIONS:
        return None
    slices = np.array_split(returns.to_numpy(), SLICES)
    halves = np.eye(SLICES)[list(combinations(range(SLICES), SLICES // 2))].sum(axis=1)
    sizes = halves @ np.array([[len(rows)] for rows in slices])
    mean, square = (halves @ np.array([(rows**n).sum(axis=0) for rows in slices]) / sizes for n in (1, 2))
    inside = _sharpe(mean, square)
    outside = inside[::-1]  # combinations come in an order whose reverse holds the complements
    chosen = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    lead = (outside < chosen).sum(axis=1) - (outside > chosen).sum(axis=1)
    return float(np.mean((lead < 0) + (lead == 0) / 2))


def _sharpe(mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    spread = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return np.divide(mean, spread, out=np.zeros_like(mean), where=spread > FLAT)
