"""A trend filter: each day, hold an equal part of what is above its moving average, and cash for the rest."""

from pydantic import Field

from strategies.base import Selection, Strategy
from strategies.settings import StrategySettings


class Trend(Strategy):
    name = "trend"
    cadence = "daily"
    universe = "SPY"
    uses_previous = True

    class Settings(StrategySettings):
        sma: int = Field(200, ge=2)

    @property
    def history(self):
        return self.settings.sma

    def select(self, view, previous):
        prices = view.adj_close
        rising = prices.columns[prices.iloc[-1] > prices.mean()].tolist()
        if set(rising) == set(view.weights.index):
            return Selection.hold()
        return Selection(
            weights=dict.fromkeys(rising, 1 / len(view.symbols)),
            reasons={
                symbol: f"it is {'above' if symbol in rising else 'below'} its {len(prices)}-day average"
                for symbol in view.symbols
            },
        )
