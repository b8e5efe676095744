"""Maximum-Sharpe weights within bounds, and what to hold when there are none."""

import clarabel
import numpy as np
from scipy.sparse import csc_array

from strategies.series import YEAR

SOLVED = (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved)


def max_sharpe(prices: np.ndarray, cap: float) -> tuple[np.ndarray, str | None]:
    """Weights between 1/(2n) and `cap` for n columns of daily prices, and the fallback if one was needed."""
    count = prices.shape[1]
    if count * cap < 1:
        return _equal(
            count, cap, f"{count} stock{'s' * (count > 1)} cannot fill a portfolio capped at {cap:.0%}"
        )
    returns = prices[1:] / prices[:-1] - 1
    expected = (prices[-1] / prices[0]) ** (YEAR / len(returns)) - 1
    if expected.max() <= 0:
        return _equal(count, cap, "no stock has a positive expected return")
    covariance = np.atleast_2d(np.cov(returns, rowvar=False)) * YEAR
    if (weights := _tangency(expected, covariance, 1 / (2 * count), cap)) is None:
        return _equal(count, cap, "the optimiser found no weights within the bounds that expect a gain")
    return weights / max(weights.sum(), 1), None


def _tangency(expected: np.ndarray, covariance: np.ndarray, least: float, most: float) -> np.ndarray | None:
    """The holdings of least variance that expect a gain of 1, over their total, which is one more unknown.

    This is PyPortfolioOpt's `max_sharpe`, on the one of its solvers that keeps to the bounds.
    """
    if not (np.isfinite(expected).all() and np.isfinite(covariance).all()):
        return None
    count, options = len(expected), clarabel.DefaultSettings()
    each, ones, options.verbose = np.eye(count), np.ones((count, 1)), False
    equal_to = np.array([[*expected, 0], [*np.ones(count), -1]])
    at_most = np.block([[-each, least * ones], [each, -most * ones]])
    solution = clarabel.DefaultSolver(
        csc_array(np.pad(np.triu(2 * covariance), (0, 1))),
        np.zeros(count + 1),
        csc_array(np.vstack([equal_to, at_most])),
        np.append(1.0, np.zeros(2 * count + 1)),
        [clarabel.ZeroConeT(2), clarabel.NonnegativeConeT(2 * count)],
        options,
    ).solve()
    if solution.status not in SOLVED:
        return None
    *holdings, total = solution.x
    return np.clip(np.array(holdings) / total, least, most)


def _equal(count: int, cap: float, cause: str) -> tuple[np.ndarray, str]:
    held = f"equal weights of {cap:.0%}, the rest in cash" if count * cap < 1 else "equal weights"
    return np.full(count, min(1 / count, cap)), f"Maximum Sharpe failed, as {cause}: holding {held}"
