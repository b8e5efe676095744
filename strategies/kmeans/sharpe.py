"""Maximum-Sharpe weights within bounds, and what to hold when there are none."""

from threading import Lock

import numpy as np
from cvxpy import SolverError
from pypfopt import EfficientFrontier
from pypfopt.exceptions import OptimizationError

from strategies.series import YEAR

_CVXPY = Lock()  # it numbers its variables with one unguarded counter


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
    try:
        with _CVXPY:
            # The default solver sometimes gives up, and SCS breaks the bounds.
            frontier = EfficientFrontier(expected, covariance, (1 / (2 * count), cap), solver="CLARABEL")
            frontier.max_sharpe()
    except (OptimizationError, SolverError, ValueError):
        return _equal(count, cap, "the optimiser found no weights within the bounds that expect a gain")
    weights = np.clip(frontier.weights, 1 / (2 * count), cap)
    return weights / max(weights.sum(), 1), None


def _equal(count: int, cap: float, cause: str) -> tuple[np.ndarray, str]:
    held = f"equal weights of {cap:.0%}, the rest in cash" if count * cap < 1 else "equal weights"
    return np.full(count, min(1 / count, cap)), f"Maximum Sharpe failed, as {cause}: holding {held}"
