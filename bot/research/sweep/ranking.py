"""What makes one trial better than another."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import pandas as pd

from bot.errors import UsageError
from bot.research import metrics


@dataclass(frozen=True)
class Ranking:
    name: str
    words: str
    figure: Callable[[pd.DataFrame], float | None]  # of an equity frame, or some of its rows
    lowest_wins: bool = False

    def order(self, equity: pd.DataFrame) -> float:
        """A sort key: the best comes first, and a trial without the figure last."""
        figure = self.figure(equity)
        if figure is None:
            return inf
        return figure if self.lowest_wins else -figure


RANKINGS = (
    Ranking("sharpe", "highest Sharpe ratio", lambda rows: metrics.sharpe(rows["excess_returns"].to_numpy())),
    Ranking("return", "highest return", lambda rows: metrics.total_return(rows["returns"])),
    Ranking("tracking_error", "lowest tracking error", metrics.tracking_error, lowest_wins=True),
)
SYNONYMS = {"total_return": "return", "tracking": "tracking_error"}


def parse_ranking(text: str) -> Ranking:
    name = "_".join(text.lower().replace("-", " ").split())
    for ranking in RANKINGS:
        if ranking.name == SYNONYMS.get(name, name):
            return ranking
    raise UsageError(f"Trials cannot be ranked by {text!r}. Choose sharpe, return or tracking_error.")
