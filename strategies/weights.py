"""The user's own weights: a fixed mix, or a schedule."""

from bisect import bisect_right
from collections.abc import Mapping
from datetime import date

from strategies.base import NAMES_ONLY, Explanation, Selection, Strategy
from strategies.errors import StrategyError
from strategies.view import MarketView


class Weights(Strategy):
    name = "weights"
    history = 1
    regime_scaled = False
    lookback = NAMES_ONLY

    def __init__(self, schedule: Mapping[date, Mapping[str, float]]) -> None:
        """A fixed mix is a schedule whose one date is `date.min`."""
        super().__init__()
        self.schedule = schedule
        self.dates = sorted(schedule)
        self.symbols = sorted(set().union(*schedule.values()))

    def on(self, day: date) -> Mapping[str, float]:
        """The weights of the latest date on or before `day`."""
        earlier = bisect_right(self.dates, day)
        if not earlier:
            raise StrategyError(
                f"The weights file starts on {self.dates[0]}, so it has no weights for {day}. "
                "Start later, or add an earlier date to the file."
            )
        return self.schedule[self.dates[earlier - 1]]

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        return Selection(weights=self.on(view.trade_date))


class WeightsExplanation(Explanation):
    def why(self, symbol: str, selection: Selection) -> str | None:
        return f"the weights file gives it {'a' if (selection.weights or {}).get(symbol) else 'no'} weight"
