"""Judges a strategy on its own aim: its picks, its timing, or how closely it tracks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bot.formats import percent
from bot.research import metrics
from bot.research.audit.lookahead import LookAhead
from bot.research.backtest import Backtest
from bot.research.edge import MIN_SESSIONS, NEGLIGIBLE, Edge, Estimate, measure_edge
from storage.ledger.decisions import Decision
from strategies.weights import Weights

Aim = Literal["picks", "timing", "tracking", "none"]
LABELS = {
    "look_ahead": "Sees the future",
    "too_short": "Too short to judge",
    "no_picks": "No picks to judge",
    "tracks": "Tracks its benchmark",
    "strays": "Strays from its benchmark",
    "worse": "Worse than its control",
    "luck": "Could be luck",
    "unverified": "Unverified",
    "fragile": "Fragile",
    "edge": "Unlikely to be luck",
}
STEADY = 0.02  # exposure that varies less than this is not market timing
POWER = (1.96 + 0.84) / 1.96  # from an interval's half-width to the edge that is found four times in five


@dataclass(frozen=True)
class Tracking:
    """Yearly tracking errors to the benchmark: the strategy's, and that of equal weight of its universe."""

    error: float
    control_error: float


@dataclass(frozen=True)
class Verdict:
    aim: Aim
    sessions: int
    benchmark: str
    edge: Edge | None  # of the timing if that is the aim, and otherwise of the picks
    tracking: Tracking | None = None
    lookahead: LookAhead | None = None  # None if it was not tested
    doubts: tuple[str, ...] = ()  # what an audit's reruns hold against it

    @property
    def key(self) -> str:
        """One of LABELS. The interval alone can show an edge; tests and reruns can only take one away."""
        if self.lookahead and not self.lookahead.passed:
            return "look_ahead"
        if self.sessions < (MIN_SESSIONS if self.tracking else metrics.SHORTEST_YEAR):
            return "too_short"
        if self.tracking:
            closer = self.tracking.error < self.tracking.control_error
            return "tracks" if closer and not self.doubts else "strays"
        if self.aim == "none" or self.edge is None:
            return "no_picks"
        if self.edge.reading != "edge":
            return self.edge.reading
        if self.lookahead and self.lookahead.warnings:
            return "unverified"
        return "fragile" if self.doubts else "edge"

    @property
    def label(self) -> str:
        return LABELS[self.key]

    @property
    def sentence(self) -> str:
        """What was measured, and what follows from it."""
        if self.key == "look_ahead":
            return "Do not trust these figures: the strategy failed the look-ahead test."
        if self.key == "too_short" and self.tracking:
            return "Tracking is too noisy to judge in under three months. Start earlier."
        if self.key == "too_short":
            return "An edge cannot be told from luck in under a year. Start earlier."
        if self.tracking:
            return self._on_tracking(self.tracking)
        if self.key == "no_picks" or self.edge is None:
            return "It holds its whole universe in equal parts, or only its benchmark, or only cash."
        measured = interval(self.edge.over_control)
        if self.aim == "timing":
            return f"{self._on_edge(self.edge)} Its timing made {measured} over staying invested."
        return f"{self._on_edge(self.edge)} Its picks made {measured} over equal weight at the same exposure."

    def _on_tracking(self, tracking: Tracking) -> str:
        return (
            f"It aims to follow {self.benchmark}, and its tracking error was {percent(tracking.error)} a "
            f"year, against {percent(tracking.control_error)} for equal weight of its universe"
            f"{''.join(f'; {doubt}' for doubt in self.doubts)}."
        )

    def _on_edge(self, edge: Edge) -> str:
        match self.key:
            case "worse":
                return "It is behind by more than luck explains."
            case "luck" if edge.over_control.low > NEGLIGIBLE or edge.over_control.high < -NEGLIGIBLE:
                return (
                    f"The edge cannot be told from luck: allowing for {self.benchmark} as well leaves "
                    f"{interval(edge.over_both)}."
                )
            case "luck":
                needed = (edge.over_control.high - edge.over_control.value) * POWER
                return (
                    "The edge cannot be told from luck. With this much history and noise, it would take "
                    f"about {percent(needed)} a year to show reliably."
                )
            case "unverified" if self.lookahead:
                return " ".join(["It is ahead, but may owe that to hindsight.", *self.lookahead.warnings])
            case "fragile":
                return f"It is ahead by more than luck explains, but {'; '.join(self.doubts)}."
        return (
            "It is ahead by more than luck explains, if the strategy and its settings were chosen without "
            "seeing these dates: of 40 tries with no edge, about one gets this far."
        )


def judge(result: Backtest, control: Backtest) -> Verdict:
    """The verdict on one backtest, given equal weight of its universe over the same dates."""
    aim = aim_of(result)
    ours, theirs = metrics.tracking_error(result.equity), metrics.tracking_error(control.equity)
    tracking = Tracking(ours or 0.0, theirs or 0.0) if aim == "tracking" else None
    edge = edge_of(beside_controls(result.equity, control.equity, aim))
    return Verdict(aim, len(result.returns), result.benchmark, edge, tracking)


def aim_of(result: Backtest) -> Aim:
    if result.has_benchmark and all(one.strategy.aim == "track" for one in result.decider.allocations):
        return "tracking"
    decisions = [decision for _, decision in result.rebalances]
    only_benchmark = all(d.targets.keys() <= {result.benchmark} for d in decisions)
    everything = all(not d.targets or _in_equal_parts(d) for d in decisions) and not _rotates(result)
    if not (only_benchmark or everything):
        return "picks"
    return "timing" if np.std([sum(d.targets.values()) for d in decisions]) > STEADY else "none"


def _rotates(result: Backtest) -> bool:
    """Whether a weights schedule picks among its symbols. Its decisions count only each day's as members."""
    strategies = [allocation.strategy for allocation in result.decider.allocations]
    return any(
        0 < sum(map(bool, weights.values())) < len(strategy.symbols)
        for strategy in strategies
        if isinstance(strategy, Weights)
        for weights in strategy.schedule.values()
    )


def _in_equal_parts(decision: Decision) -> bool:
    weights = decision.targets.values()
    return len(weights) >= decision.priced and max(weights) - min(weights) < 1e-9


def beside_controls(equity: pd.DataFrame, control: pd.DataFrame, aim: Aim) -> pd.DataFrame:
    """Daily excess returns of an equity frame (`ours`), its `control` and its `benchmark`.

    Both are diluted to the strategy's exposure, unless moving that exposure is what is being judged.
    """
    control = control.reindex(equity.index, fill_value=0.0)
    theirs, benchmark = control["excess_returns"], equity["benchmark_excess_returns"]
    if aim != "timing":
        theirs = theirs * metrics.exposure_ratio(equity, control)
        benchmark = benchmark * metrics.overnight(equity["exposure"])
    return pd.DataFrame(
        {"ours": equity["excess_returns"], "control": theirs, "benchmark": benchmark.fillna(0.0)}
    )


def edge_of(returns: pd.DataFrame) -> Edge | None:
    """Of a frame from `beside_controls`."""
    return measure_edge(returns["ours"], returns["control"], returns["benchmark"])


def interval(edge: Estimate) -> str:
    value, low, high = (percent(figure, signed=True) for figure in (edge.value, edge.low, edge.high))
    return f"{value} a year (95% interval {low} to {high})"
