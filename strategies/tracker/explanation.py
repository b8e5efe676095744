"""Why `tracker` picked a stock or passed it over."""

from strategies.base import Explanation, Selection


class TrackerExplanation(Explanation):
    passed_over = "adding it would not have tracked SPY enough better"

    def why(self, symbol: str, selection: Selection) -> str | None:
        weights, before = selection.weights or {}, selection.reasons.get(symbol, {}).get("weight_before")
        if symbol in weights:
            return f"it is one of the {len(weights)} stocks that together track SPY most closely"
        return f"it was dropped from {before:.1%}, to track SPY more closely" if before else None
