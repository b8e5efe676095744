"""A model that is trained once a quarter and used every month. Its coefficients live in `state`."""

import numpy as np
import pandas as pd

from strategies.base import Selection, Strategy

MONTH, HORIZONS = 21, (21, 63, 126)


class Retrained(Strategy):
    name = "retrained"
    history = 400
    uses_previous = True

    def select(self, view, previous):
        quarter = str(pd.Period(view.trade_date, "Q"))
        state = previous.state if previous else None
        if not state or state["quarter"] != quarter:
            state = {"quarter": quarter, "coefficients": train(view.adj_close).tolist()}
        forecast = (features(view.adj_close) @ state["coefficients"]).dropna()
        best = forecast.nlargest(10).index
        return Selection(
            weights={symbol: 1 / len(best) for symbol in best},
            reasons={symbol: {"forecast": value} for symbol, value in forecast.items()},
            state=state,
        )


def features(prices):
    """Each stock's rank by its return over each horizon, from -0.5 to 0.5, at the last row."""
    returns = {days: prices.iloc[-1] / prices.iloc[-1 - days] for days in HORIZONS}
    return pd.DataFrame(returns).rank(pct=True) - 0.5


def train(prices):
    """Least squares of the next month's return on the features, over each whole month in the view."""
    ends = range(len(prices) - 1 - MONTH, max(HORIZONS), -MONTH)
    rows = pd.concat(
        features(prices[: end + 1]).assign(gain=prices.iloc[end + MONTH] / prices.iloc[end] - 1)
        for end in ends
    ).dropna()
    return np.linalg.lstsq(rows[list(HORIZONS)], rows["gain"])[0]
