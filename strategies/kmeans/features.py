"""The liquidity filter and the 18 features of `kmeans`, five of them Fama-French betas."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from strategies import indicators
from strategies.series import MAX_GAP, MONTH, month_ends, monthly_rows
from strategies.view import MarketView

FACTORS = ("Mkt-RF", "SMB", "HML", "RMW", "CMA")
HORIZONS = (1, 2, 3, 6, 9, 12)
TECHNICAL = ("garman_klass", "rsi", "bollinger_low", "bollinger_mid", "bollinger_high", "atr", "macd")
FEATURES = (*TECHNICAL, *(f"return_{months}m" for months in HORIZONS), *(f"beta_{name}" for name in FACTORS))
LIQUIDITY_MONTHS, MIN_MONTHS = 60, 12
HISTORY = MONTH * (LIQUIDITY_MONTHS + 1)
RSI_BARS = 400  # older ones weigh about a billionth
TAIL = 0.005  # winsorised at each end
BETA_MONTHS, MIN_BETA_MONTHS = 24, 10


@dataclass(frozen=True)
class Table:
    columns: np.ndarray  # the stocks' places in the view
    values: np.ndarray  # a row of FEATURES per stock
    has_betas: bool


def feature_table(view: MarketView, stocks: int) -> Table:
    """Features at `as_of` of the most traded `stocks` among those with a year of prices."""
    rows = monthly_rows(view)[-(LIQUIDITY_MONTHS + 1) :]
    nobody = Table(np.array([], dtype=int), np.empty((0, len(FEATURES))), False)
    if len(rows) <= MIN_MONTHS:
        return nobody
    price = view.adj_close.to_numpy()
    # Returns come before the filter, so a stock's months outside it leave no gap.
    growth = price[-1] / _prices_on(price, rows[-1 - np.array(HORIZONS)])
    rates = (1 + winsorise(growth - 1)) ** (1 / np.array(HORIZONS)[:, None]) - 1
    traded = np.where(np.isfinite(rates).all(axis=0), dollar_volume(view, rows), np.nan)
    columns = np.sort(np.argsort(-traded, kind="stable")[: min(stocks, np.isfinite(traded).sum())])
    if not len(columns):
        return nobody

    betas = _betas(view, columns)
    known = np.isfinite(betas).all(axis=1)
    betas[~known] = betas[known].mean(axis=0) if known.any() else 0
    values = np.column_stack([*_technical(view, columns), *rates[:, columns], betas])
    whole = np.isfinite(values).all(axis=1)
    return Table(columns[whole], values[whole], bool(known.any()))


def dollar_volume(view: MarketView, rows: np.ndarray) -> np.ndarray:
    """The mean over the months between `rows` of mean daily dollar volume; NaN under 12 months."""
    close, volume = (view.take(name, np.arange(len(view.symbols))) for name in ("close", "volume"))
    means = np.array(
        [np.einsum("ij,ij->j", close[a:b], volume[a:b]) / (b - a) for a, b in pairwise(rows + 1)]
    )
    # Few stocks lack a bar, and only those need their days counted.
    gappy, span = np.flatnonzero(np.isnan(means).any(axis=0)), slice(rows[0] + 1, rows[-1] + 1)
    dollars, firsts = close[span, gappy] * volume[span, gappy], rows[:-1] - rows[0]
    days = np.add.reduceat(dollars >= 0, firsts, dtype=int)
    means[:, gappy] = np.add.reduceat(np.fmax(dollars, 0), firsts) / np.where(days > 0, days, np.nan)
    months = np.isfinite(means).sum(axis=0)
    return np.nansum(means, axis=0) / np.where(months >= MIN_MONTHS, months, np.nan)


def winsorise(returns: np.ndarray) -> np.ndarray:
    """Clip each row to its own quantiles: one month's cross-section knows nothing of later months."""
    ranked = np.sort(returns, axis=1)  # NaN sorts last; nanquantile would loop over the rows in Python
    last = np.maximum(np.isfinite(returns).sum(axis=1, keepdims=True) - 1, 0)
    place = last * np.array([TAIL, 1 - TAIL])
    below, above = (np.take_along_axis(ranked, f(place).astype(int), axis=1) for f in (np.floor, np.ceil))
    limits = below + (above - below) * (place % 1)
    return np.clip(returns, limits[:, :1], limits[:, 1:])


def _technical(view: MarketView, columns: np.ndarray) -> list[np.ndarray]:
    high, low, close, price = bars = [
        view.take(name, columns) for name in ("high", "low", "close", "adj_close")
    ]
    recent = [table[-MONTH:].copy() for table in (view.take("open", columns), high, low, close)]
    indicators.close_gaps(*recent)
    indicators.close_gaps(*bars)
    # Scaled to end on the last close, as they do live: adj_close's level embeds later dividends.
    price *= close[-1] / price[-1]
    scale = np.divide(price, close, out=close)  # in place, as fresh memory costs more than the arithmetic
    high *= scale
    low *= scale
    return [
        indicators.garman_klass(*(field[-1] for field in recent)),
        indicators.rsi(price[-RSI_BARS:], 20)[-1],
        *indicators.bollinger(np.log1p(price[-20:])),
        _last_z_score(indicators.atr(high, low, price, 14)),
        _last_z_score(indicators.macd(price)),
    ]


def _betas(view: MarketView, columns: np.ndarray) -> np.ndarray:
    ends = month_ends(view.adj_close.index)  # never the month of `as_of`, which lags the betas by one
    price = _prices_on(view.adj_close.to_numpy(), ends)
    months = view.adj_close.index.to_numpy()[ends[1:]].astype("datetime64[M]")
    return factor_betas(winsorise(price[1:] / price[:-1] - 1)[:, columns], months, view.factors)


def _prices_on(price: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Prices on `rows`, or from up to five sessions earlier where a bar is missing."""
    found = price[rows]
    for back in range(1, MAX_GAP + 1):
        places, columns = np.nonzero(np.isnan(found))
        found[places, columns] = price[np.maximum(rows[places] - back, 0), columns]
    return found


def _last_z_score(values: np.ndarray) -> np.ndarray:
    """The last value against the stock's own past. Overwrites `values`."""
    missing = np.isnan(values)
    count = np.maximum(len(values) - missing.sum(axis=0, dtype=np.int32), 2)
    values[missing] = 0
    mean = values.sum(axis=0) / count
    variance = (np.einsum("ij,ij->j", values, values) - count * mean**2) / (count - 1)
    return np.where(missing[-1], np.nan, (values[-1] - mean) / np.sqrt(np.maximum(variance, 1e-18)))


def factor_betas(returns: np.ndarray, months: np.ndarray, factors: pd.DataFrame) -> np.ndarray:
    """A row of betas per stock, from its excess returns in the last 24 `months` that have factors.

    `returns` has a row per month (datetime64[M]) and a column per stock. One with too few months gets NaN.
    """
    table = factors.to_numpy()[:, [factors.columns.get_loc(name) for name in (*FACTORS, "RF")]]
    whole = np.isfinite(table).all(axis=1)
    published = factors.index.to_numpy().astype("datetime64[M]")[whole]
    _, ours, theirs = np.intersect1d(months, published, return_indices=True)
    table = table[whole][theirs[-BETA_MONTHS:]]
    excess = returns[ours[-BETA_MONTHS:]] - table[:, -1:]
    terms = np.column_stack([np.ones(len(table)), table[:, :-1]])

    betas = np.full((returns.shape[1], len(FACTORS)), np.nan)
    known = np.isfinite(excess)
    # Stocks that lack the same months, most often none, share one regression.
    patterns = 2 ** np.arange(len(known)) @ known
    for pattern in np.unique(patterns[known.sum(axis=0) >= MIN_BETA_MONTHS]):
        stocks = np.flatnonzero(patterns == pattern)
        rows = known[:, stocks[0]]
        betas[stocks] = np.linalg.lstsq(terms[rows], excess[rows][:, stocks])[0][1:].T
    return betas
