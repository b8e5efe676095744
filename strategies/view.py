"""The market as it was known at one close."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # notices explain selections without loading pandas
    import pandas as pd


@dataclass(frozen=True)
class MarketView:
    """Copies that hold nothing after `as_of`, so that not even a base array reaches the future.

    The six price frames have a row per session (the strategy's `history`, or all there are) and a column
    per member of the universe whose data is sound on `as_of`. A missing bar is NaN. Prices and volume are
    split-adjusted; `adj_close` is also dividend-adjusted, and is the one to take returns from.
    """

    as_of: date  # the last completed session
    trade_date: date  # the session in which the selection will be traded
    open: pd.DataFrame
    high: pd.DataFrame
    low: pd.DataFrame
    close: pd.DataFrame
    adj_close: pd.DataFrame
    volume: pd.DataFrame
    benchmark: pd.Series  # SPY's adj_close on the same rows
    caps: pd.Series  # dollars: the last snapshot moved by price; NaN if not in it, or before the first
    sectors: pd.Series  # today's GICS names, NaN if unknown
    factors: pd.DataFrame  # Mkt-RF, SMB, HML, RMW, CMA, RF by month end, as fractions; published ones only

    @property
    def symbols(self) -> list[str]:
        return self.close.columns.tolist()
