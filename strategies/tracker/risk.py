"""A model of how far a portfolio strays from SPY.

SPY is itself a portfolio of the members. Knowing its weights lets the model shrink noisy correlations and
still know that a large member's own risk is the index's too, which shrinking excess returns would forget.
"""

from dataclasses import dataclass

import numpy as np

from strategies.series import MAX_GAP, YEAR, daily_returns, forward_fill
from strategies.view import MarketView

WINDOW, HALF_LIFE, MIN_SESSIONS = 2 * YEAR, YEAR, YEAR // 2
SHRINKAGE = 0.3  # of the correlations left after the market's part, toward zero
RIDGE = 0.05  # pull of the index's weights toward the first guess


@dataclass(frozen=True)
class Risk:
    symbols: list[str]
    index_weights: np.ndarray  # estimated
    covariance: np.ndarray  # of yearly returns in excess of SPY: w @ covariance @ w is tracking error squared


def tracking_risk(view: MarketView) -> Risk | None:
    """The model for the stocks that have half a year of prices; None if there are none."""
    market = daily_returns(view.benchmark.ffill().to_numpy())[1:]
    excess = (daily_returns(forward_fill(view.adj_close.to_numpy(), MAX_GAP))[1:] - market[:, None])[
        np.isfinite(market)
    ]
    market = market[np.isfinite(market)]
    if len(market) < MIN_SESSIONS or not (usable := excess[-MIN_SESSIONS:].std(axis=0) > 0).any():
        return None
    known = np.isfinite(excess[:, usable])
    excess = np.where(known, excess[:, usable], 0)
    recency = 0.5 ** (np.arange(len(market))[::-1] / HALF_LIFE)
    recency /= recency.sum()

    dollars = np.nan_to_num(view.close.to_numpy() * view.volume.to_numpy())[-MIN_SESSIONS:, usable]
    # Trading grows with size and with volatility, so their ratio guesses size without any market caps.
    guess = np.maximum(np.median(dollars, axis=0), 1) / excess[-MIN_SESSIONS:].std(axis=0)
    weights, unexplained = _index_weights(excess, market, recency, guess / guess.sum())

    # What the members leave unexplained is one more holding of the index, which cannot be bought.
    scaled = np.column_stack([excess / np.sqrt(recency @ known), unexplained])
    covariance = _shrunk_covariance(scaled, market, recency) * YEAR
    index = np.append(weights, 1)
    with_index = covariance @ index
    relative = covariance - with_index[:, None] - with_index + index @ with_index
    return Risk(np.array(view.symbols)[usable].tolist(), weights, relative[:-1, :-1])


def _index_weights(
    excess: np.ndarray, market: np.ndarray, recency: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Today's weights whose excess returns sum to zero each day, by ridge regression; and SPY's remainder."""
    growth = np.cumprod(1 + excess / (1 + market[:, None]), axis=0)
    earlier = np.vstack([np.ones_like(guess), growth[:-1]]) / growth[-1]  # a weight then, per weight today
    days = excess * earlier
    noise = np.maximum((days**2).mean(axis=1), 1e-12)
    rows = days * np.sqrt(recency / noise * noise.mean())[:, None]
    doubt = guess**1.5  # large stocks' guesses are further off, though less so in proportion
    ridge = RIDGE * (rows**2 @ doubt).mean()
    rows, wanted = np.vstack([rows, np.ones_like(guess)]), np.append(np.zeros(len(rows)), 1)
    gram = (rows * doubt) @ rows.T + ridge * np.eye(len(rows))
    weights = np.maximum(guess + doubt * (np.linalg.solve(gram, wanted - rows @ guess) @ rows), 0)
    weights /= weights.sum()
    return weights, -days @ weights


def _shrunk_covariance(returns: np.ndarray, market: np.ndarray, recency: np.ndarray) -> np.ndarray:
    root = np.sqrt(recency)
    returns, market = returns * root[:, None], market * root
    exposure = market @ returns / np.sqrt(max(market @ market, 1e-18))
    sample = returns.T @ returns
    covariance = (1 - SHRINKAGE) * sample + SHRINKAGE * np.outer(exposure, exposure)
    np.fill_diagonal(covariance, sample.diagonal() + 1e-14)
    return covariance
