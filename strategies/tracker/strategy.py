"""Follows SPY with a few of its members and little trading."""

import numpy as np
import pandas as pd

from strategies.base import CLOSES_ONLY, Selection, Strategy
from strategies.errors import StrategyError
from strategies.tracker.risk import MIN_SESSIONS, WINDOW, tracking_risk
from strategies.tracker.settings import TrackerSettings
from strategies.tracker.sparse import first_portfolio, next_portfolio
from strategies.view import MarketView


class Tracker(Strategy):
    name = "tracker"
    universe = "sp500"
    aim = "track"
    uses_previous = True
    lookback = CLOSES_ONLY
    history = WINDOW + 1
    Settings = TrackerSettings
    settings: TrackerSettings

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        risk = tracking_risk(view)
        if risk is None:
            raise StrategyError(
                f"Too little history: the tracker needs {MIN_SESSIONS + 1} sessions of SPY and of a stock "
                f"up to {view.as_of}. Choose a later date or add earlier prices."
            )
        size = self.settings.tracker_names
        held = drifted(view, previous).filter(risk.symbols).nlargest(size)
        before = held.reindex(risk.symbols, fill_value=0.0).to_numpy()
        if held.empty:
            weights = first_portfolio(risk.covariance, size)
        else:
            weights = next_portfolio(risk.covariance, before, size, self.settings.tracker_turnover)
        rows = {risk.symbols[row]: row for row in np.flatnonzero(weights + before)}
        return Selection(
            weights={symbol: float(weights[row]) for symbol, row in rows.items() if weights[row]},
            reasons={
                symbol: {"index_weight": float(risk.index_weights[row]), "weight_before": float(before[row])}
                for symbol, row in rows.items()
            },
            details={
                "as_of": view.as_of.isoformat(),
                "fitted_tracking_error": float(np.sqrt(weights @ risk.covariance @ weights)),
            },
        )


def drifted(view: MarketView, previous: Selection | None) -> pd.Series:
    """The last selection's weights, moved by prices since. A stock that has left the view counts as flat."""
    if previous is None or not previous.weights or "as_of" not in previous.details:
        return pd.Series(dtype=float)
    weights = pd.Series(previous.weights)
    prices = view.close.reindex(columns=weights.index).ffill()
    then = max(prices.index.searchsorted(pd.Timestamp(previous.details["as_of"]), side="right") - 1, 0)
    values = weights * (prices.iloc[-1] / prices.iloc[then]).fillna(1)
    return values / values.sum()
