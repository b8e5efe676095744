"""Maps last week's behaviour with t-SNE, and holds one exemplar of each group on the map."""

from collections.abc import Sequence
from datetime import date, timedelta
from types import MappingProxyType

import numpy as np
import pandas as pd

from strategies.base import CLOSES_ONLY, Selection, Strategy
from strategies.errors import StrategyError
from strategies.pictures import ExemplarMap, Fan, Picture, Point
from strategies.replicate.affinity import MAX_ROUNDS, find_exemplars
from strategies.replicate.settings import ReplicateSettings
from strategies.replicate.tsne import embed
from strategies.series import MAX_GAP, daily_returns, forward_fill
from strategies.view import MarketView

WEEK, QUARTER, MIN_STOCKS = 5, 63, 5
UNSETTLED = f"Affinity propagation did not settle in {MAX_ROUNDS} rounds: holding its last round's exemplars"


class Replicate(Strategy):
    name = "replicate"
    cadence = "weekly"
    universe = "sp500"
    aim = "track"
    history = QUARTER + 1
    lookback = MappingProxyType(CLOSES_ONLY | {"adj_close": WEEK + 1 + MAX_GAP, "caps": 1})
    Settings = ReplicateSettings
    settings: ReplicateSettings

    def select(self, view: MarketView, previous: Selection | None) -> Selection:
        features = week_features(view)
        usable = np.isfinite(features).all(axis=1)
        if usable.sum() < MIN_STOCKS:
            raise StrategyError(
                f"replicate needs {MIN_STOCKS} stocks with a week of prices, and on {view.as_of} there are "
                f"{usable.sum()}. Widen the universe, choose a later date or add earlier prices."
            )
        settings, symbols = self.settings, np.array(view.symbols)[usable].tolist()
        places = embed(features[usable], settings.replicate_perplexity, settings.seed)
        nearest, settled = find_exemplars(places, settings.replicate_damping, settings.seed)
        exemplars, labels, counts = np.unique(nearest, return_inverse=True, return_counts=True)

        has_caps = (view.caps > 0).any()
        sizes = market_caps(view).to_numpy()[usable] if has_caps else np.ones(len(symbols))
        shares = np.bincount(labels, sizes) / sizes.sum()
        picks = [symbols[row] for row in exemplars]
        return Selection(
            weights=dict(zip(picks, shares.tolist(), strict=True)),
            reasons={pick: {"cluster": i, "stands_for": int(counts[i])} for i, pick in enumerate(picks)},
            details={
                "weighted_by": "market cap" if has_caps else "names",
                "map": {
                    "symbols": symbols,
                    "cluster": labels.tolist(),
                    "x": places[:, 0].round(2).tolist(),
                    "y": places[:, 1].round(2).tolist(),
                },
            },
            fallback=None if settled else UNSETTLED,
        )

    def pictures(self, selections: Sequence[tuple[date, Selection]]) -> list[Picture]:
        day, last = selections[-1]
        chart = last.details["map"]
        picks = sorted(last.reasons, key=lambda symbol: last.reasons[symbol]["cluster"])
        members = {
            symbol: Point(symbol, x, y, label, f"{picks[label]} stands for it")
            for symbol, x, y, label in zip(*(chart[k] for k in ("symbols", "x", "y", "cluster")), strict=True)
        }
        for pick in picks:
            members[pick] = members[pick]._replace(
                note=f"stands for {last.reasons[pick]['stands_for']} stocks"
            )
        portfolios = {day: selection.weights or {} for day, selection in selections}
        return [
            ExemplarMap(f"t-SNE map and exemplars, week to {day}", day, list(members.values()), picks),
            Fan("Each week's portfolio, held to the end", portfolios),
        ]


def market_caps(view: MarketView) -> pd.Series:
    """Each member's cap, estimated for those that joined after the last snapshot.

    Trading grows with size and with volatility, so dollar volume over volatility guesses size. The members
    whose caps are known set its scale. Without volume, the guess is their median cap.
    """
    caps, volatility = view.caps.where(view.caps > 0), view.close.pct_change().std()
    guess = (view.close * view.volume).mean() / volatility.where(volatility > 0)
    guess = guess.where(guess > 0)
    return caps.fillna(guess * (caps / guess).dropna().median()).fillna(caps.median())


def week_features(view: MarketView) -> np.ndarray:
    """A row per stock: daily total returns, then daily changes of market cap.

    They cover the week just ended, which a holiday shortens, or in mid-week the last five sessions.
    Between snapshots a cap moves with the price, so its relative change is the price return.
    """
    monday = view.as_of - timedelta(days=view.as_of.weekday())
    ended = view.trade_date >= monday + timedelta(weeks=1)
    sessions = int((view.close.index >= np.datetime64(monday)).sum()) if ended else WEEK
    changes = [
        daily_returns(forward_fill(frame.to_numpy(), MAX_GAP))[-sessions:]
        for frame in (view.adj_close, view.close)
    ]
    return np.vstack(changes).T
