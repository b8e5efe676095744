"""The ensemble's ten features and its labelled training rows."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from strategies.errors import StrategyError
from strategies.series import MAX_GAP, MONTH, daily_returns, forward_fill, monthly_rows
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
LOOKBACK = 260  # 60 closes, each beside its 200-session mean
MIN_MONTHS = 3


@dataclass(frozen=True)
class Sample:
    """Rows to train on and rows to score, both indexed by symbol."""

    train: pd.DataFrame
    labels: np.ndarray  # 1 if the stock beat the universe's median over the following month
    today: pd.DataFrame

    def of(self, symbols: list[str]) -> Sample:
        """These stocks' rows. Their labels still compare them with the whole universe."""
        rows = self.train.index.isin(symbols)
        return Sample(self.train[rows], self.labels[rows], self.today[self.today.index.isin(symbols)])


def history_needed(train_months: int) -> int:
    return LOOKBACK + 23 * (train_months + 1)


def build_sample(view: MarketView, train_months: int, min_dollar_volume: float) -> Sample:
    """Features at `as_of`, and at each of the last `train_months` months whose labels have matured."""
    panel = _Panel(view)
    rows = monthly_rows(view)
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
            f"On {view.as_of} too few stocks have {LOOKBACK} sessions of price and volume history "
            "and pass the liquidity screen. Widen the universe, add bars or lower min_dollar_volume."
        )
    return Sample(
        pd.DataFrame(np.concatenate(blocks), np.concatenate(names), FEATURES),
        np.concatenate(labels).astype(int),
        pd.DataFrame(values[usable], panel.symbols[usable], FEATURES),
    )


def latest_features(view: MarketView) -> pd.DataFrame:
    """Features at `as_of` of every stock that has them all, liquid or not."""
    if len(view.adj_close) < LOOKBACK:
        return pd.DataFrame(columns=FEATURES, dtype=float)
    panel = _Panel(view)
    values, usable = panel.features(len(panel.price) - 1, min_dollar_volume=0)
    return pd.DataFrame(values[usable], panel.symbols[usable], FEATURES)


class _Panel:
    def __init__(self, view: MarketView) -> None:
        self.symbols = np.array(view.symbols)
        self.price = forward_fill(view.adj_close.to_numpy(), MAX_GAP)
        self.returns = daily_returns(self.price)
        self.market = daily_returns(view.benchmark.ffill().to_numpy())
        self.volume = forward_fill(view.volume.to_numpy(), MAX_GAP)
        self.dollars = self.volume * forward_fill(view.close.to_numpy(), MAX_GAP)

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
