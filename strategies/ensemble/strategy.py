"""The default strategy: three models vote on which stocks will beat the median next month."""

from typing import ClassVar

from strategies.base import CLOSES_ONLY, Selection, Strategy
from strategies.ensemble.features import FEATURES, Sample, build_sample, history_needed
from strategies.ensemble.settings import EnsembleSettings
from strategies.view import MarketView


class Ensemble(Strategy):
    name = "ensemble"
    lookback = CLOSES_ONLY
    Settings: ClassVar[type[EnsembleSettings]] = EnsembleSettings
    settings: EnsembleSettings

    def __init__(self, settings: EnsembleSettings | None = None) -> None:
        super().__init__(settings)
        self.history = history_needed(self.settings.train_months)

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        sample = build_sample(view, self.settings.train_months, self.settings.min_dollar_volume)
        return score(sample, self.settings)


def score(sample: Sample, settings: EnsembleSettings) -> Selection:
    """Each of today's rows with its probability, its features and the three votes."""
    # Its imports take a second, and most of the daemon's jobs decide nothing.
    from strategies.ensemble.models import vote

    rows = sample.today.to_numpy()
    votes = vote(sample.train.to_numpy(), sample.labels, rows, settings)
    symbols = sample.today.index.tolist()
    reasons = {
        symbol: {
            "features": dict(zip(FEATURES, rows[i].tolist(), strict=True)),
            "votes": {model: float(p[i]) for model, p in votes.by_model.items()},
        }
        for i, symbol in enumerate(symbols)
    }
    return Selection(
        probabilities=dict(zip(symbols, votes.blend.tolist(), strict=True)),
        reasons=reasons,
        details={
            "importances": dict(zip(FEATURES, votes.importances.tolist(), strict=True)),
            "logistic_weights": dict(zip(FEATURES, votes.logistic_weights.tolist(), strict=True)),
        },
        fallback=votes.fallback,
    )
