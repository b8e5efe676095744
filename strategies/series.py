"""Gaps, returns and months in arrays that have a row per session and a column per stock."""

import numpy as np
import pandas as pd

from strategies.view import MarketView

MONTH, YEAR = 21, 252
MAX_GAP = 5  # missing bars that the last price may bridge


def forward_fill(values: np.ndarray, limit: int | None = None) -> np.ndarray:
    """Each value carried over the missing bars after it, or over at most `limit` of them."""
    return pd.DataFrame(values).ffill(limit=limit).to_numpy() if np.isnan(values).any() else values


def daily_returns(prices: np.ndarray) -> np.ndarray:
    """Simple returns on the same rows; the first is NaN."""
    return np.concatenate([np.full_like(prices[:1], np.nan), prices[1:] / prices[:-1] - 1])


def month_ends(dates: pd.DatetimeIndex) -> np.ndarray:
    """The rows that the next row shows to be a month's last."""
    return np.flatnonzero(np.diff(dates.to_numpy().astype("datetime64[M]")))


def monthly_rows(view: MarketView) -> np.ndarray:
    """Rows a month apart that end on the last: month ends, or every 21st session when in mid-month."""
    last = len(view.adj_close) - 1
    if view.trade_date.month != view.as_of.month:
        return np.append(month_ends(view.adj_close.index), last)
    return np.arange(last % MONTH, last + 1, MONTH)
