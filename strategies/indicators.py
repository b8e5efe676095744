"""Technical indicators as TA-Lib defines them, for many stocks at once.

Arrays have a row per bar and a column per stock. NaN may only come before a stock's first bar: `close_gaps`
arranges that. Results are NaN until an indicator has enough bars.
"""

from functools import lru_cache

import numpy as np

BLOCK = 16  # rows that one matrix product smooths


def close_gaps(*fields: np.ndarray) -> None:
    """Drop each stock's incomplete bars, in place, moving its earlier bars down to meet the later ones."""
    whole = fields[0] > 0
    for field in fields[1:]:
        whole &= field > 0
    for column in np.flatnonzero(~whole.all(axis=0)):
        for field in fields:
            bars = field[whole[:, column], column]
            field[:, column] = np.nan
            field[len(field) - len(bars) :, column] = bars


def smooth(values: np.ndarray, span: int, rate: float) -> np.ndarray:
    """An exponential mean that starts from the plain mean of each column's first `span` values."""
    count, columns = len(values), np.arange(values.shape[1])
    starts = np.isnan(values).sum(axis=0, dtype=np.int32) + span - 1
    level = values[np.minimum(starts - np.arange(span)[:, None], count - 1), columns].mean(axis=0)
    rows = np.arange(min(int(starts.max()) + 1, count))[:, None]
    filled = np.concatenate([values, np.zeros((-count % BLOCK, len(columns)))])
    np.copyto(filled[: len(rows)], level, where=rows <= starts)
    # Unrolled, the recursion is a matrix product within each block of rows, and another across the blocks.
    blocks, kept = filled.reshape(-1, BLOCK, len(columns)), 1 - rate
    kernel = rate * _decay(kept, BLOCK)
    before = _decay(kept**BLOCK, len(blocks)) @ np.vstack([level, kernel[-1] @ blocks[:-1]])
    blocks[:, 0] += kept / rate * before
    result = (kernel @ blocks).reshape(filled.shape)[:count]
    np.copyto(result[: len(rows)], np.nan, where=rows < starts)
    return result


@lru_cache
def _decay(kept: float, size: int) -> np.ndarray:
    """What is left at each row of what came in at each column."""
    age = np.arange(size)
    return np.tril(kept ** np.abs(age[:, None] - age))


def rsi(close: np.ndarray, span: int) -> np.ndarray:
    """Wilder's relative strength, from 0 to 100; 50 for a price that has never moved."""
    change = close - _previous(close)
    net, gross = smooth(change, span, 1 / span), smooth(np.abs(change), span, 1 / span)
    return 50 + 50 * net / np.maximum(gross, 1e-300)


def atr(high: np.ndarray, low: np.ndarray, close: np.ndarray, span: int) -> np.ndarray:
    """Wilder's average true range."""
    before = _previous(close)
    ranges = np.maximum(high, before)
    ranges -= np.minimum(low, before, out=before)
    return smooth(ranges, span, 1 / span)


def macd(close: np.ndarray, fast: int = 12, slow: int = 26) -> np.ndarray:
    """The MACD line."""
    line = smooth(close, fast, 2 / (fast + 1))
    line -= smooth(close, slow, 2 / (slow + 1))
    return line


def bollinger(values: np.ndarray, deviations: float = 2) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower, middle and upper band of one window of values."""
    middle, width = values.mean(axis=0), deviations * values.std(axis=0)
    return middle - width, middle, middle + width


def garman_klass(open: np.ndarray, high: np.ndarray, low: np.ndarray, close: np.ndarray) -> np.ndarray:
    """A bar's variance, estimated from its range."""
    return np.log(high / low) ** 2 / 2 - (2 * np.log(2) - 1) * np.log(close / open) ** 2


def _previous(values: np.ndarray) -> np.ndarray:
    return np.vstack([np.full_like(values[:1], np.nan), values[:-1]])
