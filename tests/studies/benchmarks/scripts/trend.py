"""A daily trend filter, as a user would write it."""

from strategies.base import Selection, Strategy


class Trend(Strategy):
    """An equal slice for each stock above its 200-day mean; the other slices stay in cash."""

    cadence = "daily"
    history = 200

    def select(self, view, previous):
        prices = view.adj_close
        above = prices.iloc[-1] > prices.mean()
        return Selection(weights=dict.fromkeys(above.index[above], 0.99 / len(above)))
