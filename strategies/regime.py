"""The market regime: a three-component Gaussian mixture on SPY's return and volatility."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from strategies.errors import StrategyError

SCALES = {"bear": 0.5, "neutral": 0.75, "bull": 1.0}
SPAN = 21
MIN_WINDOW = 252
# Random starts disagree in up to a third of months, so EM starts from fixed quantiles of the score.
START_QUANTILES = (0.15, 0.50)
# scikit-learn's defaults: the fit is GaussianMixture's, without its second of import time.
TOLERANCE, RIDGE, MAX_STEPS = 1e-3, 1e-6, 100


@dataclass(frozen=True)
class Regime:
    name: str
    probabilities: dict[str, float]

    @property
    def scale(self) -> float:
        return SCALES[self.name]


def detect_regime(prices: np.ndarray, window: int) -> Regime:
    """The regime at the last of `prices` (daily total-return closes), fitted on up to `window` sessions."""
    points = regime_inputs(prices, window)
    means, posterior = fit_mixture(points, starting_groups(points))
    bear_to_bull = np.argsort(means[:, 0] - means[:, 1])
    probabilities = dict(zip(SCALES, posterior[bear_to_bull, -1].tolist(), strict=True))
    return Regime(max(probabilities, key=probabilities.__getitem__), probabilities)


def regime_inputs(prices: np.ndarray, window: int) -> np.ndarray:
    """Standardised 21-session return and log volatility, a row per session."""
    prices = prices[prices > 0][-(window + SPAN) :]
    if len(prices) < MIN_WINDOW + SPAN:
        raise StrategyError(
            f"Too little history: the regime needs {MIN_WINDOW + SPAN} sessions of SPY, and the data has "
            f"{len(prices)} by then. Choose a later date or add earlier prices."
        )
    daily = prices[1:] / prices[:-1] - 1
    total, squares = (np.convolve(values, np.ones(SPAN), "valid") for values in (daily, daily * daily))
    variance = np.maximum((squares - total * total / SPAN) / (SPAN - 1), 1e-16)
    columns = np.array([prices[SPAN:] / prices[:-SPAN] - 1, np.log(variance) / 2])
    spread = np.maximum(columns.std(axis=1, keepdims=True), 1e-12)
    return ((columns - columns.mean(axis=1, keepdims=True)) / spread).T


def starting_groups(points: np.ndarray) -> np.ndarray:
    """0 for the bottom 15% by return minus volatility, 1 for the next 35%, 2 for the rest."""
    score = points[:, 0] - points[:, 1]
    low, middle = np.sort(score)[[int(share * (len(score) - 1)) for share in START_QUANTILES]]
    return (score > low).astype(int) + (score > middle)


def fit_mixture(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """EM from hard groups. Returns the components' means, and their posteriors by point."""
    x, y = points.T
    terms = np.array([np.ones_like(x), x, y, x * x, x * y, y * y])
    posterior = (groups == np.arange(len(SCALES))[:, None]).astype(float)
    likelihood, converged = -np.inf, False
    for _ in range(MAX_STEPS + 1):
        sums = posterior @ terms.T
        posterior = np.array([_maximise(*component) for component in sums.tolist()]) @ terms
        peak = posterior.max(axis=0)
        posterior -= peak
        total = np.exp(posterior, out=posterior).sum(axis=0)
        posterior /= total
        if converged:
            break
        previous, likelihood = likelihood, float(np.log(total).sum() + peak.sum()) / len(x)
        converged = abs(likelihood - previous) < TOLERANCE
    return sums[:, 1:3] / (sums[:, :1] + 1e-14), posterior


def _maximise(count: float, *sums: float) -> list[float]:
    """One component's weighted log density, as coefficients of 1, x, y, xx, xy and yy."""
    count += 1e-14
    mx, my, xx, xy, yy = (total / count for total in sums)
    vx, cov, vy = xx - mx * mx + RIDGE, xy - mx * my, yy - my * my + RIDGE
    determinant = vx * vy - cov * cov
    a, b, c = vy / determinant, -cov / determinant, vx / determinant  # the inverse covariance
    gx, gy = a * mx + b * my, b * mx + c * my
    return [log(count / sqrt(determinant)) - (gx * mx + gy * my) / 2, gx, gy, -a / 2, -b, -c / 2]
