"""Does a model per cluster forecast better? Run: python -m tests.studies.cluster_forecasts DATA"""

import sys
from datetime import date
from itertools import pairwise
from pathlib import Path

import pandas as pd

from strategies.clustered.strategy import Clustered
from strategies.ensemble.features import build_sample
from strategies.ensemble.strategy import score
from tests.strategies.views import month_ends, real_market, view_on


def monthly_scores(market, first, last):
    """Three ways to train, each judged on the stocks that survive pruning."""
    strategy, prices = Clustered(), pd.DataFrame(market.adj_close, market.days, market.symbols).ffill()
    settings = strategy.settings
    for day, following in pairwise(month_ends(market, first, last)):
        view = view_on(market, day, strategy.history)
        sample = build_sample(view, settings.train_months, settings.min_dollar_volume)
        per_cluster = strategy.select(view, None).probabilities
        survivors = list(per_cluster)
        returns = prices.loc[following] / prices.loc[day] - 1
        won = returns[survivors] > returns[sample.today.index].median()
        for training, probabilities in {
            "per cluster": per_cluster,
            "survivors together": score(sample.of(survivors), settings).probabilities,
            "all members together": score(sample, settings).probabilities,
        }.items():
            p = pd.Series(probabilities)[survivors]
            yield {
                "month": day,
                "training": training,
                "rank correlation": p.corr(returns[survivors], method="spearman"),
                "hit rate": ((p > 0.5) == won).mean(),
                "Brier score": ((p - won) ** 2).mean(),
            }


if __name__ == "__main__":
    rows = monthly_scores(real_market(Path(sys.argv[1])), date(2016, 12, 1), date(2024, 12, 31))
    scores = pd.DataFrame(rows).set_index(["training", "month"])
    gain = scores.loc["per cluster"] - scores.loc["survivors together"]
    print(scores.groupby("training").agg(["mean", "sem"]).round(4).to_string())
    print("\nPer cluster, less survivors together:", gain.agg(["mean", "sem"]).round(4), sep="\n")
