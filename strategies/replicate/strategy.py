"""Maps last week's behaviour with t-SNE, and holds one exemplar of each group on the map."""

from collections.abc import Sequence
from datetime import date, timedelta
from types import MappingProxyType

import numpy as np

from strategies.base import Selection, Strategy
from strategies.errors import StrategyError
from strategies.pictures import ExemplarMap, Fan, Picture, Point
from strategies.replicate.affinity import MAX_ROUNDS, find_exemplars
from strategies.replicate.settings import ReplicateSettings
from strategies.replicate.tsne import embed
from strategies.series import MAX_GAP, daily_returns, forward_fill
from strategies.view import MarketView

WEEK, MIN_STOCKS = 5, 5
UNSETTLED = f"Affinity propagation did not settle in {MAX_ROUNDS} rounds: holding its last round's exemplars"


class Replicate(Strategy):
    name = "replicate"
    cadence = "weekly"
    universe = "sp500"
    regime_scaled = False
    history = WEEK + 1 + MAX_GAP
    lookback = MappingProxyType({"factors": 0})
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

        caps = view.caps.to_numpy()[usable]
        known = caps > 0
        sizes = np.where(known, caps, np.median(caps[known]) if known.any() else 1.0)
        shares = np.bincount(labels, sizes) / sizes.sum()
        picks = [symbols[row] for row in exemplars]
        return Selection(
            weights=dict(zip(picks, shares.tolist(), strict=True)),
            reasons={pick: {"cluster": i, "stands_for": int(counts[i])} for i, pick in enumerate(picks)},
            details={
                "weighted_by": "market cap" if known.any() else "names",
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
        chart, weights = last.details["map"], last.weights or {}
        picks = sorted(weights, key=lambda symbol: last.reasons[symbol]["cluster"])
        members = {
            symbol: Point(symbol, x, y, label, f"follows {picks[label]}")
            for symbol, x, y, label in zip(*(chart[k] for k in ("symbols", "x", "y", "cluster")), strict=True)
        }
        exemplars = [
            members[pick]._replace(note=f"{weights[pick]:.1%}, for {last.reasons[pick]['stands_for']} stocks")
            for pick in picks
        ]
        portfolios = {day: selection.weights or {} for day, selection in selections}
        return [
            ExemplarMap(f"t-SNE map and exemplars, week to {day}", list(members.values()), exemplars),
            Fan("Each week's portfolio held to the end, before costs", portfolios),
        ]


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
