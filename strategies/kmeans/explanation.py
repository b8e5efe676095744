"""Why `kmeans` picked a stock or passed it over."""

from strategies.base import Explanation, Selection


class KMeansExplanation(Explanation):
    passed_over = "it is not among the most traded stocks with a year of prices"

    def why(self, symbol: str, selection: Selection) -> str | None:
        if symbol not in selection.reasons:
            return None
        means = selection.details["cluster_rsi"]
        own = means[selection.reasons[symbol]["cluster"]]
        if own == max(means):
            return f"its cluster has the highest mean RSI, {own:.0f}, and is weighted for maximum Sharpe"
        return f"its cluster has a mean RSI of {own:.0f}, and only the highest, {max(means):.0f}, is held"
