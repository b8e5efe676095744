"""Fama-French betas by least squares, for many stocks at once."""

import numpy as np
import pandas as pd

FACTORS = ("Mkt-RF", "SMB", "HML", "RMW", "CMA")
WINDOW, MIN_MONTHS = 24, 10


def factor_betas(returns: np.ndarray, months: np.ndarray, factors: pd.DataFrame) -> np.ndarray:
    """A row of betas per stock, from its excess returns in the last 24 `months` that have factors.

    `returns` has a row per month (datetime64[M]) and a column per stock. One with too few months gets NaN.
    """
    table = factors.to_numpy()[:, [factors.columns.get_loc(name) for name in (*FACTORS, "RF")]]
    whole = np.isfinite(table).all(axis=1)
    published = factors.index.to_numpy().astype("datetime64[M]")[whole]
    _, ours, theirs = np.intersect1d(months, published, return_indices=True)
    table = table[whole][theirs[-WINDOW:]]
    excess = returns[ours[-WINDOW:]] - table[:, -1:]
    terms = np.column_stack([np.ones(len(table)), table[:, :-1]])

    betas = np.full((returns.shape[1], len(FACTORS)), np.nan)
    known = np.isfinite(excess)
    # Stocks that lack the same months, most often none, share one regression.
    patterns = 2 ** np.arange(len(known)) @ known
    for pattern in np.unique(patterns[known.sum(axis=0) >= MIN_MONTHS]):
        stocks = np.flatnonzero(patterns == pattern)
        rows = known[:, stocks[0]]
        betas[stocks] = np.linalg.lstsq(terms[rows], excess[rows][:, stocks])[0][1:].T
    return betas
