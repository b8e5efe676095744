"""The control: the whole universe in equal parts."""

from strategies.base import NAMES_ONLY, Explanation, Selection, Strategy
from strategies.view import MarketView


class Equal(Strategy):
    name = "equal"
    history = 1
    regime_scaled = False
    lookback = NAMES_ONLY

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        symbols = view.symbols
        return Selection(weights=dict.fromkeys(symbols, 1 / len(symbols)))


class EqualExplanation(Explanation):
    passed_over = None

    def why(self, symbol: str, selection: Selection) -> str | None:
        weights = selection.weights or {}
        return f"all {len(weights)} stocks get equal parts" if symbol in weights else None
