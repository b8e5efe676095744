"""Reruns a strategy in ways that should not matter, to see whether its edge can be told from luck."""

from dataclasses import asdict, dataclass
from datetime import date
from itertools import count
from statistics import median
from typing import Any

import pandas as pd

from bot.decision.allocations import load_allocations
from bot.decision.decider import Decider, build_decider
from bot.research import metrics
from bot.research.audit.lookahead import DATES, LookAhead, check_lookahead
from bot.research.backtest import Backtest, run_backtest
from bot.research.caveats import caveats
from bot.research.controls import diluted, equal_weight, random_picks
from bot.research.edge import Edge, Estimate
from bot.research.verdict import STEADY, Aim, Tracking, Verdict, aim_of, beside_controls, edge_of
from bot.settings import Settings
from storage.market.market import Progress, Source

PERIOD_SESSIONS = {"daily": 1, "weekly": 5, "monthly": 20, "quarterly": 60, "yearly": 240}
AS_GIVEN, DAY, DOUBLED = "as given", "rebalance day", "doubled costs"
MOST_COST = 1000  # the setting's own bound, in basis points
MOST_RANDOM_AHEAD = 0.1


@dataclass(frozen=True)
class Rerun:
    name: str
    total_return: float | None
    sharpe: float | None
    max_drawdown: float | None
    edge: float | None  # a year, on this run alone
    tracking_error: float  # 0 without a benchmark


@dataclass(frozen=True)
class Audit:
    strategy: str
    start: date
    end: date
    sessions: int
    benchmark: str
    aim: Aim
    lookahead: LookAhead
    reruns: list[Rerun]
    controls: list[Rerun]  # equal weight comes first
    edge: Estimate | None  # of the mean of the reruns at the given costs: one history, tested once
    edge_beyond_spy: Estimate | None  # what is left of it when the benchmark too may explain returns
    timing: Estimate | None  # what moving in and out of cash added to equal weight
    random_edges: list[float]
    random_tracking_errors: list[float]
    caveats: list[str]

    @property
    def days(self) -> list[Rerun]:
        """The backtest on each rebalance day, with the given seed and costs."""
        return [run for run in self.reruns if run.name == AS_GIVEN or run.name.startswith(DAY)]

    @property
    def median_return(self) -> float:
        """Over the rebalance days. Any one of them may be a lucky one."""
        return median(run.total_return or 0.0 for run in self.days)

    @property
    def tracking(self) -> Tracking | None:
        """With the median over the rebalance days."""
        errors = median(run.tracking_error for run in self.days), self.controls[0].tracking_error
        return Tracking(*errors) if self.aim == "tracking" else None

    @property
    def holds_everything(self) -> bool:
        return self.aim in ("none", "timing")

    @property
    def random_ahead(self) -> int:
        """How many random portfolios met the strategy's aim better than the backtest as given."""
        if self.aim == "tracking":
            return sum(error < self.reruns[0].tracking_error for error in self.random_tracking_errors)
        return sum(edge > (self.reruns[0].edge or 0) for edge in self.random_edges)

    @property
    def judged(self) -> Verdict:
        edge = Edge(self.edge, self.edge_beyond_spy) if self.edge and self.edge_beyond_spy else None
        gone = [run.name for run in self.reruns if (run.edge or 0) <= 0 and self.aim != "tracking"]
        doubts = [f"the edge is gone with {' and with '.join(gone)}"] if gone else []
        if self.random_ahead > MOST_RANDOM_AHEAD * (draws := len(self.random_tracking_errors)):
            doubts.append(f"{self.random_ahead} of {draws} random portfolios did better")
        return Verdict(
            self.aim, self.sessions, self.benchmark, edge, self.tracking, self.lookahead, tuple(doubts)
        )

    @property
    def verdict(self) -> str:
        return self.judged.key

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.reruns + self.controls)).set_index("name")

    def summary(self) -> dict[str, Any]:
        facts = asdict(self)
        facts["lookahead"]["passed"] = self.lookahead.passed
        return {
            "verdict": self.verdict,
            "explanation": self.judged.sentence,
            **facts,
            "median_return": self.median_return,
            "tracking": self.tracking and asdict(self.tracking),
            "holds_everything": self.holds_everything,
            "random_ahead": self.random_ahead,
        }


def run_audit(
    settings: Settings,
    source: Source,
    start: date,
    end: date,
    *,
    seeds: int,
    days: int,
    draws: int,
    progress: Progress | None = None,
) -> Audit:
    steps, total = count(1), DATES + seeds + days + 3 + draws // 10

    def report() -> None:
        if progress:
            progress(min(next(steps), total), total)

    # First, so that a plug-in is watched before it can have kept anything that it read.
    lookahead = check_lookahead(settings, source, start, end, done=report)
    memo: dict[Any, Any] = {}
    first, runs = build_decider(settings, source, (start, end), memo), {}
    for name, changes in _variations(first, seeds, days).items():
        changed = settings.replace(**changes)
        decider = Decider(load_allocations(changed), first.loader, changed, memo)
        runs[name] = run_backtest(changed, start, end, decider=decider)
        report()
    given, equal = runs[AS_GIVEN], equal_weight(runs[AS_GIVEN])
    aim, random = aim_of(given), []
    for draw in range(draws if aim in ("picks", "tracking") else 0):
        random.append(_rerun("random", random_picks(given, draw).equity, equal, aim))
        if draw % 10 == 9:
            report()

    typical = _typical({name: beside_controls(run.equity, equal.equity, aim) for name, run in runs.items()})
    edge = timing = edge_of(typical)
    if aim != "timing":
        timing = edge_of(beside_controls(equal.equity, equal.equity, aim).assign(ours=typical["control"]))
    return Audit(
        given.name,
        given.start,
        given.end,
        len(given.returns),
        given.benchmark,
        aim,
        lookahead,
        [_rerun(name, run.equity, equal, aim) for name, run in runs.items()],
        _controls(given, equal),
        edge.over_control if edge else None,
        edge.over_both if edge else None,
        timing.over_control if timing and given.equity["exposure"].std() > STEADY else None,
        [run.edge for run in random if run.edge is not None],
        [run.tracking_error for run in random],
        caveats(given.figures()),
    )


def _variations(decider: Decider, seeds: int, days: int) -> dict[str, dict[str, Any]]:
    settings, period = decider.settings, PERIOD_SESSIONS[decider.cadence]
    changes: dict[str, dict[str, Any]] = {AS_GIVEN: {}}
    if any("seed" in allocation.strategy.Settings.model_fields for allocation in decider.allocations):
        changes |= {
            f"seed {s}": {"seed": s} for s in [s for s in range(seeds + 1) if s != settings.seed][:seeds]
        }
    given = min(settings.rebalance_day, period)
    others = {(given - 1 + step * period // (days + 1)) % period + 1 for step in range(1, days + 1)} - {given}
    changes |= {f"{DAY} {day}": {"rebalance_day": day} for day in sorted(others)}
    return changes | {DOUBLED: {"cost_bps": min(2 * settings.cost_bps, MOST_COST)}}


def _typical(returns: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The mean over the rebalance days. The seeds share the given day, so together they count once."""
    days = [frame for name, frame in returns.items() if name.startswith(DAY)]
    seeds = [frame for name, frame in returns.items() if name != DOUBLED and not name.startswith(DAY)]
    return _mean([_mean(seeds), *days])


def _mean(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames).groupby(level=0).mean()


def _rerun(name: str, equity: pd.DataFrame, equal: Backtest | None = None, aim: Aim = "none") -> Rerun:
    figures = metrics.performance(equity["returns"], equity["excess_returns"])
    total, sharpe, drawdown = (figures[key] for key in ("total_return", "sharpe", "max_drawdown"))
    edge = edge_of(beside_controls(equity, equal.equity, aim)) if equal else None
    value = edge.over_control.value if edge else None
    return Rerun(name, total, sharpe, drawdown, value, metrics.tracking_error(equity) or 0.0)


def _controls(given: Backtest, equal: Backtest) -> list[Rerun]:
    ours, matched = given.equity, diluted(equal, given)
    benchmark = ours.assign(
        returns=ours["benchmark_returns"], excess_returns=ours["benchmark_excess_returns"]
    )
    return [
        _rerun("equal weight", equal.equity),
        _rerun("at same exposure", ours.assign(returns=matched["returns"], excess_returns=matched["excess"])),
        *([_rerun(given.benchmark, benchmark)] if given.has_benchmark else []),
    ]
