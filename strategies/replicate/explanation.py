"""Why `replicate` picked a stock or passed it over."""

from strategies.base import Explanation, Selection


class ReplicateExplanation(Explanation):
    passed_over = "it lacks a week of prices"

    def why(self, symbol: str, selection: Selection) -> str | None:
        chart, basis = selection.details["map"], selection.details["weighted_by"]
        if symbol not in chart["symbols"]:
            return None
        cluster = chart["cluster"][chart["symbols"].index(symbol)]
        pick = next(name for name, reasons in selection.reasons.items() if reasons["cluster"] == cluster)
        group = f"{selection.reasons[pick]['stands_for']} stocks that moved alike last week"
        if pick == symbol:
            return f"it is the exemplar of {group}, and carries their share of the {basis}"
        return f"{pick} stands for it, as the exemplar of {group}"

    def symbols(self, selection: Selection) -> set[str]:
        return set(selection.details["map"]["symbols"])
