"""The control: the whole universe in equal parts."""

from strategies.base import NAMES_ONLY, Selection, Strategy
from strategies.view import MarketView


class Equal(Strategy):
    name = "equal"
    history = 1
    regime_scaled = False
    brief = NAMES_ONLY

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        symbols = view.symbols
        return Selection(weights=dict.fromkeys(symbols, 1 / len(symbols)))
