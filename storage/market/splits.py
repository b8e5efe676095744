"""Recognises splits in prices."""

import numpy as np

from storage.market.market import Market, StockSplit

WHOLE = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100], dtype=float)
USUAL = np.append(WHOLE, [1.25, 4 / 3, 1.5, 2.5])
CLEAR = np.log(1.4)  # a smaller split cannot be told from a bad day


def nearest_ratio(fall: float, ratios: np.ndarray, tolerance: float) -> float | None:
    """The split, or reverse split, that divides a price by about `fall`."""
    both = np.append(ratios, 1 / ratios)
    misses = np.abs(np.log(both / fall))
    return float(both[misses.argmin()]) if misses.min() < tolerance else None


def shows_in_prices(market: Market, split: StockSplit) -> bool:
    """Whether prices step by a known split, because the vendor missed it or applied it twice."""
    row, column = market.rows_through(split.day) - 1, market.columns.get(split.symbol)
    if column is None or row < 1 or abs(np.log(split.ratio)) < CLEAR or market.days[row] != split.day:
        return False
    prices = np.array([table[row - 1 : row + 1, column] for table in (market.close, market.adj_close)])
    if not (prices > 0).all():
        return False
    fall, adjusted_fall = np.log(prices[:, 0] / prices[:, 1]) / np.log(split.ratio)  # in splits
    return bool(abs(fall - 1) < 1 / 3 or abs(adjusted_fall + 1) < 1 / 3)
