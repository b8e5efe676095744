"""Clusters the universe on one day, prunes the clusters, and checks them on the sessions that followed."""

from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

import pandas as pd

from bot.decision.signals import open_signals
from bot.decision.universe import Universe, parse_universe
from bot.decision.views import build_view
from bot.errors import UsageError
from bot.settings import Settings
from storage.market import calendar, quality
from storage.market.market import BENCHMARK, Market, Source
from storage.wording import some
from strategies.clustered import checks, pruning
from strategies.clustered.checks import Sympathy
from strategies.series import daily_returns
from strategies.view import MarketView

MIN_LATER = 40  # sessions; fewer say too little about whether clusters hold
LONGEST_CLOSURE = timedelta(days=7)


@dataclass(frozen=True)
class Scores:
    """How good one grouping is. None where the data cannot say."""

    stocks: int
    groups: int
    silhouette: float | None
    later_silhouette: float | None
    sector_agreement: float | None
    sympathy: Sympathy | None  # on the later sessions if there are any, else on those clustered


@dataclass(frozen=True)
class Group:
    label: int
    health: float  # its members' mean
    sector: str | None  # the commonest
    sector_share: float | None  # of all its members, with a sector or not
    members: list[str]  # healthiest first


@dataclass(frozen=True)
class Study:
    settings: Settings
    universe: Universe
    as_of: date
    later_sessions: int
    plain: pruning.Clustering
    pruned: pruning.Clustering
    scores: Scores  # of `pruned`
    controls: dict[str, Scores]  # "unpruned" and "sectors", where they apply
    sectors: pd.Series
    correlations: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def prune(self) -> str:
        return self.settings.cluster_prune

    @property
    def features(self) -> str:
        return self.settings.cluster_features

    @property
    def removed(self) -> list[str]:
        return self.plain.labels.index.difference(self.pruned.labels.index).tolist()

    def groups(self, clustering: pruning.Clustering) -> list[Group]:
        groups = []
        for label, health in clustering.health.sort_values(ascending=False).groupby(clustering.labels):
            shares = self.sectors[health.index].value_counts() / len(health)
            sector, share = (shares.index[0], float(shares.iloc[0])) if len(shares) else (None, None)
            groups.append(Group(int(label), float(health.mean()), sector, share, health.index.tolist()))
        return groups

    def as_json(self) -> dict[str, Any]:
        return {
            "as_of": self.as_of,
            "prune": self.prune,
            "features": self.features,
            "clusters": self.pruned.labels.to_dict(),
            "health": self.pruned.health.to_dict(),
            "removed": self.removed,
            **asdict(self.scores),
            "later_sessions": self.later_sessions,
            "summary": [asdict(group) for group in self.groups(self.pruned)],
            "controls": {name: asdict(scores) for name, scores in self.controls.items()},
            "notes": list(self.notes),
        }


def study_clusters(settings: Settings, source: Source, day: date) -> Study:
    """Clusters use nothing after the last session on or before `day`; only the checks look further."""
    universe = parse_universe(settings.universe or "sp500")
    signals = open_signals(settings.signals) if settings.signals else None
    market, members, sound = _load(settings, universe, source, day)

    def view_on(as_of: date) -> MarketView:
        view = build_view(market, sound, as_of, as_of, pruning.history_needed(settings))
        if signals:
            view.provide("signals", partial(signals.known, as_of, market))
        return view

    view = view_on(market.days[market.rows_through(day) - 1])
    points = pruning.describe(view, settings)
    plain = pruning.cluster(points, settings.replace(cluster_prune="none"))
    pruned = (
        plain if settings.cluster_prune == "none" else _numbered_as(plain, pruning.cluster(points, settings))
    )

    stop, window = market.rows_through(view.as_of), settings.cluster_window
    later_sessions = min(len(market.dates) - stop, window)
    checked, later_points = view, None
    if later_sessions >= min(MIN_LATER, window):
        end, window = market.days[stop + later_sessions - 1], later_sessions
        checked = view_on(end)
        later_points = pruning.describe(checked, settings.replace(cluster_window=window))
    returns = pruning.recent_returns(checked, window)
    benchmark = daily_returns(checked.benchmark.ffill().bfill().to_numpy())[-window:]

    def score(labels: pd.Series) -> Scores:
        return Scores(
            len(labels),
            labels.nunique(),
            checks.silhouette(points, labels),
            None if later_points is None else checks.silhouette(later_points, labels),
            checks.sector_agreement(labels, view.sectors),
            checks.sympathy(returns, benchmark, labels),
        )

    controls = {} if pruned is plain else {"unpruned": score(plain.labels)}
    if len(sectors := view.sectors[points.index].dropna()):
        controls["sectors"] = score(sectors)
    return Study(
        settings,
        universe,
        view.as_of,
        0 if later_points is None else later_sessions,
        plain,
        pruned,
        score(pruned.labels),
        controls,
        view.sectors,
        view.adj_close[points.index].pct_change().tail(settings.cluster_window).corr().fillna(0),
        (*market.notes, *_left_out(market, members, points.index, settings)),
    )


def _numbered_as(plain: pruning.Clustering, pruned: pruning.Clustering) -> pruning.Clustering:
    """A pruned cluster keeps the number of its commonest origin. If one split, the smaller part is new."""
    origins = pd.crosstab(pruned.labels, plain.labels[pruned.labels.index])
    numbers: dict[int, int] = {}
    unused = count(plain.labels.max() + 1)
    for label in origins.max(axis=1).sort_values(ascending=False, kind="stable").index:
        origin = origins.loc[label].idxmax()
        numbers[label] = next(unused) if origin in numbers.values() else origin
    return pruning.Clustering(pruned.labels.map(numbers), pruned.health)


def _left_out(market: Market, members: list[str], described: pd.Index, settings: Settings) -> list[str]:
    missing = [symbol for symbol in members if not any(s in described for s in market.resolve([symbol]))]
    lacking = "prices or signals" if settings.cluster_features == "signals" else "prices"
    return [f"{len(missing)} left out for too few {lacking}: {some(missing, 10)}"] if missing else []


def _load(
    settings: Settings, universe: Universe, source: Source, day: date
) -> tuple[Market, list[str], list[str]]:
    """The data around `day`, the universe's members then, and those with sound data."""
    latest = calendar.last_completed(datetime.now(UTC))
    if not calendar.FIRST_DAY <= day <= latest + LONGEST_CLOSURE:
        raise UsageError(f"--as-of should be a day from {calendar.FIRST_DAY} to {latest}.")
    history = pruning.history_needed(settings)
    symbols = universe.symbols(source, day - LONGEST_CLOSURE, day)
    span = timedelta(days=1.5 * history + 10)
    market = source.load(symbols and [*symbols, BENCHMARK], day - span, min(day + span, latest))
    stop = market.rows_through(day)
    if not stop or day - (as_of := market.days[stop - 1]) > LONGEST_CLOSURE:
        raise UsageError(f"The data has no prices in the week up to {day}. Choose a day that it covers.")
    members = universe.on(market, as_of)
    verdict = quality.check(market, members, as_of)
    if verdict.defer:
        raise UsageError(
            f"Cannot cluster on {as_of}: {verdict.defer}. Check the data, or choose another day."
        )
    return market, members, verdict.sound
