"""The ensemble, trained once for each cluster of stocks that move together."""

import pandas as pd

from strategies.base import Selection
from strategies.clustered import pruning
from strategies.clustered.settings import ClusteredSettings
from strategies.ensemble.features import build_sample
from strategies.ensemble.strategy import Ensemble, score
from strategies.view import MarketView


class Clustered(Ensemble):
    name = "clustered"
    universe = "sp500"
    Settings = ClusteredSettings
    settings: ClusteredSettings

    def __init__(self, settings: ClusteredSettings | None = None) -> None:
        super().__init__(settings)
        self.history = max(self.history, pruning.history_needed(self.settings))

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        settings = self.settings
        sample = build_sample(view, settings.train_months, settings.min_dollar_volume)
        points = pruning.describe(view, settings)
        clusters = pruning.cluster(points[points.index.isin(sample.today.index)], settings)
        groups = training_groups(clusters.labels, settings.cluster_min_stocks)
        selections = [score(sample.of(symbols), settings) for symbols in groups]

        labels, health = clusters.labels.to_dict(), clusters.health.round(4).to_dict()
        means = {
            table: pd.DataFrame([selection.details[table] for selection in selections]).mean().to_dict()
            for table in ("importances", "logistic_weights")
        }
        return Selection(
            probabilities={
                s: p for selection in selections for s, p in (selection.probabilities or {}).items()
            },
            reasons={
                symbol: {**reason, "cluster": labels[symbol], "health": health[symbol]}
                for selection in selections
                for symbol, reason in selection.reasons.items()
            },
            details={**means, "models": len(groups), "pruned": len(sample.today) - len(labels)},
            fallback=selections[0].fallback,
        )


def training_groups(labels: pd.Series, min_stocks: int) -> list[list[str]]:
    """The symbols of each model. Small clusters share one, with the next smallest if still too few."""
    groups = sorted((members.index.tolist() for _, members in labels.groupby(labels)), key=len)
    pool: list[str] = []
    while groups and (len(groups[0]) < min_stocks or 0 < len(pool) < min_stocks):
        pool += groups.pop(0)
    return [*groups, pool] if pool else groups
