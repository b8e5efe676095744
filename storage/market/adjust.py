"""Reads dividends and the ratios of splits back from adjusted prices."""

from fractions import Fraction

import numpy as np
import pandas as pd

from storage.market.market import Market

FLOAT_NOISE = 1e-5  # single-precision prices imply false yields of up to 1e-6
LEAD = 10  # bars: it reaches back over a few missing ones, and is enough to show that prices are rounded


def dividend_yields(market: Market, rows: slice, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Each session's dividend as a fraction of the last close before it; zero on most."""
    lead = min(rows.start, LEAD)
    block = slice(rows.start - lead, rows.stop)
    close, adjusted = market.close[block, columns], market.adj_close[block, columns]
    with np.errstate(divide="ignore", invalid="ignore"):
        factor, priced = adjusted / close, (close > 0) & (adjusted > 0)
        if not priced.all():
            factor = pd.DataFrame(np.where(priced, factor, np.nan)).ffill().to_numpy()
        changes = 1 - factor[:-1] / factor[1:]
        days, places = np.nonzero(changes > FLOAT_NOISE)
        recent = adjusted[np.maximum(days + 1 - np.arange(LEAD + 1)[:, None], 0), places]
        real = changes[days, places] > FLOAT_NOISE + 2 * _rounding(recent) / recent[0]
    yields, days, places = np.zeros_like(factor), days[real], places[real]
    yields[days + 1, places] = changes[days, places]
    return yields[lead:]


def simple_ratio(ratio: float, within: float) -> float | None:
    """The simplest ratio that near, such as 7 for 7.000007, 1.5 for 1.503, or 1/35 for 0.0286."""
    size = max(ratio, 1 / ratio)
    simple = (float(Fraction(size).limit_denominator(most)) for most in (1, 2, 4))
    near = next((near for near in simple if abs(near / size - 1) < within and near != 1), None)
    return near and (near if ratio > 1 else 1 / near)


def _rounding(prices: np.ndarray) -> np.ndarray:
    """By column, the step that an export has rounded prices to: a cent, a hundredth of one, or none."""
    step, columns = np.zeros(prices.shape[1]), np.arange(prices.shape[1])
    for decimals in (4, 3, 2):
        scaled = prices[:, columns] * 10.0**decimals
        columns = columns[~(np.abs(scaled - np.rint(scaled)) > 1e-5).any(axis=0)]
        step[columns] = 10.0**-decimals
    return step
