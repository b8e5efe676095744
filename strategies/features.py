"""The ensemble's ten features and its labelled training rows."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from strategies.errors import StrategyError
from strategies.view import MarketView

FEATURES = (
    "reversal_1w",
    "momentum_1m",
    "momentum_3m",
    "momentum_6m",
    "momentum_12m",
    "price_to_mean",
    "trend",
    "beta",
    "volatility",
    "volume_trend",
)
MONTH = 21
LOOKBACK = 260  # 60 closes, each beside its 200-session mean
MAX_GAP = 5  # missing bars that the last price may bridge
MIN_MONTHS = 3


@dataclass(frozen=True)
class Sample:
    """Rows to train on and rows to score, both indexed by symbol."""

    train: pd.DataFrame
    labels: np.ndarray  # 1 if the stock beat the universe's median over the following month
    today: pd.DataFrame


def history_needed(train_months: int) -> int:
    return LOOKBACK + 23 * (train_months + 1)


def build_sample(view: MarketView, train_months: int, min_dollar_volume: float) -> Sample:
    """Features at `as_of`, and at each of the last `train_months` months whose labels have matured."""
    panel = _Panel(view)
    rows = _monthly_rows(view.adj_close.index, view.trade_date.month != view.as_of.month)
    rows = rows[rows >= LOOKBACK - 1][-(train_months + 1) :]
    if len(rows) <= MIN_MONTHS:
        raise StrategyError(
            f"Too little history: the ensemble needs about {LOOKBACK + MONTH * MIN_MONTHS} sessions, and the "
            f"data has {len(view.adj_close)} up to {view.as_of}. Choose a later date or add earlier prices."
        )
    blocks, names, labels = [], [], []
    for row, following in itertools.pairwise(rows):
        values, usable = panel.features(row, min_dollar_volume)
        outcome = panel.price[following] / panel.price[row]
        usable &= np.isfinite(outcome)
        if usable.any():
            blocks.append(values[usable])
            names.append(panel.symbols[usable])
            labels.append(outcome[usable] > np.median(outcome[usable]))
    values, usable = panel.features(rows[-1], min_dollar_volume)
    if not usable.any() or not any(month.any() for month in labels):
        raise StrategyError(
            f"On {view.as_of} too few stocks have {LOOKBACK} sessions of history and pass the liquidity "
            "screen. Widen the universe, add earlier prices or lower min_dollar_volume."
        )
    return Sample(
        pd.DataFrame(np.concatenate(blocks), np.concatenate(names), FEATURES),
        np.concatenate(labels).astype(int),
        pd.DataFrame(values[usable], panel.symbols[usable], FEATURES),
    )


def _monthly_rows(dates: pd.DatetimeIndex, month_ended: bool) -> np.ndarray:
    """Rows a month apart that end on the last: month ends, or every 21st session when in mid-month."""
    last = len(dates) - 1
    if month_ended:
        return np.append(np.flatnonzero(np.diff(dates.month)), last)
    return np.arange(last % MONTH, last + 1, MONTH)


class _Panel:
    def __init__(self, view: MarketView) -> None:
        price = view.adj_close.ffill(limit=MAX_GAP).to_numpy()
        market = view.benchmark.ffill().to_numpy()
        self.symbols = np.array(view.symbols)
        self.price = price
        self.returns = np.vstack([np.full_like(price[:1], np.nan), price[1:] / price[:-1] - 1])
        self.market = np.append(np.nan, market[1:] / market[:-1] - 1)
        self.volume = view.volume.ffill(limit=MAX_GAP).to_numpy()
        self.dollars = self.volume * view.close.ffill(limit=MAX_GAP).to_numpy()

    def features(self, row: int, min_dollar_volume: float) -> tuple[np.ndarray, np.ndarray]:
        """A row of features per symbol, and which symbols are liquid and have them all."""
        price, quarter = self.price[row - LOOKBACK + 1 : row + 1], slice(row - 59, row + 1)
        sums = price.cumsum(axis=0)
        means = (sums[200:] - sums[:-200]) / 200
        returns, market = self.returns[quarter], self.market[quarter] - self.market[quarter].mean()
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.column_stack(
                [
                    1 - price[-1] / price[-6],
                    *(price[-1] / price[-1 - months * MONTH] - 1 for months in (1, 3, 6, 12)),
                    price[-1] / means[-1],
                    (price[200:] > means).mean(axis=0),
                    market @ returns / (market @ market),
                    returns.std(axis=0, ddof=1) * 252**0.5,
                    self.volume[quarter][-20:].mean(axis=0) / self.volume[quarter].mean(axis=0),
                ]
            )
        liquid = self.dollars[quarter].mean(axis=0) >= min_dollar_volume
        return values, liquid & np.isfinite(values).all(axis=1)
