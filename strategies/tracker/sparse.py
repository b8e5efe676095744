"""Long-only portfolios of few names and least variance, reached with little trading.

`covariance` is positive definite, names are its row numbers, and weights have an entry for every row.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

MIN_GAIN = 0.01  # share of the variance that a swap must remove: less is noise, not worth its cost


def first_portfolio(covariance: np.ndarray, size: int) -> np.ndarray:
    """Add the best name until there are `size`, then swap names for as long as any swap helps."""
    weights = least_variance(covariance, _filled(covariance, [], size))
    while better := _swaps(covariance, weights, size, min_gain=1e-6):
        weights = better[0]
    return weights


def next_portfolio(covariance: np.ndarray, held: np.ndarray, size: int, budget: float) -> np.ndarray:
    """Improve on `held`, trading at most `budget` one-way.

    `held` sums to less than 1 if some holdings must go. Replacing those may exceed the budget.
    """
    weights = least_variance(covariance, _filled(covariance, np.flatnonzero(held).tolist(), size))
    if _bought(weights, held) > budget:
        shortfall = np.maximum(weights - held, 0)
        freed = max(1 - held.sum(), 0)
        start = held + freed * shortfall / shortfall.sum()
        step = max(budget - freed, 0) / max(shortfall.sum() - freed, 1e-12)
        return start + step * (weights - start)
    while better := [w for w in _swaps(covariance, weights, size, MIN_GAIN) if _bought(w, held) <= budget]:
        weights = better[0]
    return weights


def least_variance(covariance: np.ndarray, names: list[int]) -> np.ndarray:
    """The exact long-only optimum over `names`: min uCu - 2 sum(u) for u >= 0, scaled to sum to 1."""
    root = cholesky(covariance[np.ix_(names, names)])
    amounts = nnls(root, solve_triangular(root, np.ones(len(names)), trans="T"))[0]
    weights = np.zeros(len(covariance))
    weights[names] = amounts / amounts.sum()
    return weights


def _bought(weights: np.ndarray, held: np.ndarray) -> float:
    return float(np.maximum(weights - held, 0).sum())


def _filled(covariance: np.ndarray, names: list[int], size: int) -> list[int]:
    """`names`, and then one at a time the name that cuts the variance most."""
    names = list(names)
    while len(names) < size:
        hedges = np.linalg.solve(covariance[np.ix_(names, names)], covariance[names])
        own = covariance.diagonal() - (hedges * covariance[names]).sum(axis=0)
        # By the inverse of a bordered matrix, this is the rise in 1 / variance from adding each name.
        gain = np.maximum(1 - hedges.sum(axis=0), 0) ** 2 / np.maximum(own, 1e-18)
        gain[names] = 0
        if gain.max() <= 0:
            break
        names.append(int(gain.argmax()))
    return names


def _swaps(covariance: np.ndarray, weights: np.ndarray, size: int, min_gain: float) -> list[np.ndarray]:
    """The portfolios that gain enough by replacing one name with its best substitute, best first."""
    names = np.flatnonzero(weights).tolist()
    options = [
        least_variance(covariance, _filled(covariance, [name for name in names if name != out], size))
        for out in names
    ]
    limit = (1 - min_gain) * _variance(covariance, weights)
    ranked = sorted((_variance(covariance, option), i) for i, option in enumerate(options))
    return [options[i] for variance, i in ranked if variance < limit]


def _variance(covariance: np.ndarray, weights: np.ndarray) -> float:
    names = np.flatnonzero(weights)
    return float(weights[names] @ covariance[np.ix_(names, names)] @ weights[names])
