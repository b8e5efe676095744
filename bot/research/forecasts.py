"""How good a strategy's scores were, judged from each decision to the next."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bot.formats import count, percent
from bot.research.backtest import Backtest
from strategies.series import forward_fill

BINS = 5


@dataclass(frozen=True)
class Forecasts:
    hit_rate: float | None  # the share of picks that beat the median of the stocks scored
    claimed: float | None  # their mean score, which Kelly sizing takes for that share
    picks: int
    brier: float | None  # the mean squared error of the picks' scores as chances; a coin gets 0.25
    correlations: pd.Series  # by decision: Spearman's, of the probabilities with the returns that followed
    calibration: pd.DataFrame  # by fifth of the probabilities: the mean `probability`, the share that `won`
    importances: pd.Series  # the mean by feature; empty if the strategy gives none
    logistic_weights: pd.Series  # likewise

    @property
    def sentence(self) -> str:
        if not self.picks:
            return "It made no pick whose outcome is known."
        return (
            f"Scores are not chances: its {count(self.picks, 'pick')} claimed {percent(self.claimed)} on "
            f"average, and {percent(self.hit_rate)} beat the median stock (Brier score {self.brier:.3f}; a "
            "coin gets 0.250)."
        )

    @property
    def correlation(self) -> float | None:
        return float(self.correlations.mean()) if len(self.correlations) else None

    @property
    def correlation_error(self) -> float | None:
        return float(self.correlations.sem()) if len(self.correlations) > 2 else None


def judge_forecasts(result: Backtest) -> dict[str, Forecasts]:
    """By part. A weights strategy has none, nor has a backtest with a single decision."""
    if result.scores.empty:
        return {}
    scores = _with_outcomes(result)
    return {str(name): _judge(rows, result, str(name)) for name, rows in scores.groupby("part")}


def _with_outcomes(result: Backtest) -> pd.DataFrame:
    market, scores = result.market, result.scores
    days = np.array([decision.as_of for _, decision in result.rebalances], dtype="datetime64[s]")
    scores = scores[(scores["as_of"] < days[-1]) & scores["symbol"].isin(market.columns)]
    # A stock whose bars stop stays at its last price, as it does in the account.
    prices = forward_fill(market.adj_close)[np.searchsorted(market.dates, days)]
    rows, columns = np.searchsorted(days, scores["as_of"]), scores["symbol"].map(market.columns).to_numpy(int)
    return scores.assign(outcome=prices[rows + 1, columns] / prices[rows, columns]).dropna()


def _judge(scores: pd.DataFrame, result: Backtest, part: str) -> Forecasts:
    by_day = scores.groupby("as_of")
    scores = scores.assign(won=scores["outcome"] > by_day["outcome"].transform("median"))
    picks = scores.loc[scores["target"] > 0]
    ranks = by_day[["probability", "outcome"]].rank().groupby(scores["as_of"])
    fifths = np.ceil(scores["probability"].rank(pct=True) * BINS)
    return Forecasts(
        float(picks["won"].mean()) if len(picks) else None,
        float(picks["probability"].mean()) if len(picks) else None,
        len(picks),
        float(((picks["probability"] - picks["won"]) ** 2).mean()) if len(picks) else None,
        ranks.corr().xs("probability", level=1)["outcome"].dropna(),
        scores.groupby(fifths.to_numpy())[["probability", "won"]].mean(),
        _mean_by_feature(result, part, "importances"),
        _mean_by_feature(result, part, "logistic_weights"),
    )


def _mean_by_feature(result: Backtest, part: str, detail: str) -> pd.Series:
    found = (p.details.get(detail) for _, d in result.rebalances for p in d.parts if p.name == part)
    return pd.DataFrame([one for one in found if isinstance(one, dict)]).mean(numeric_only=True).sort_values()
