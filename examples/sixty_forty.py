"""A 60/40 with bands: look each quarter, and trade only if stocks or bonds have drifted too far."""

from pydantic import Field

from strategies.base import Selection, Strategy
from strategies.settings import StrategySettings

MIX = {"SPY": 0.6, "AGG": 0.4}


class SixtyForty(Strategy):
    name = "sixty-forty"
    cadence = "quarterly"
    universe = "SPY,AGG"
    history = 1
    uses_previous = True

    class Settings(StrategySettings):
        drift: float = Field(0.05, ge=0)

    def select(self, view, previous):
        furthest = max(abs(view.weights.get(symbol, 0) - weight) for symbol, weight in MIX.items())
        why = {"why": f"the mix is {100 * furthest:.1f} points from 60/40"}
        if furthest <= self.settings.drift:
            return Selection.hold(details=why)
        return Selection(weights=MIX, details=why)
