"""Reruns a strategy in ways that should not matter, to see whether its edge can be told from luck."""

from dataclasses import asdict, dataclass
from datetime import date
from itertools import count
from typing import Any

import pandas as pd

from bot.research import metrics, verdict
from bot.research.backtest import Backtest, run_backtest
from bot.research.caveats import caveats
from bot.research.chance import Estimate, edge_over
from bot.research.controls import at_exposure, equal_weight, random_picks, spy_at_exposure
from bot.research.lookahead import DATES, LookAhead, check_lookahead
from bot.settings import Settings
from bot.trading.decide import Decider
from bot.trading.parts import load_parts
from bot.wiring import build_decider
from storage.market.market import Progress, Source

PERIOD_SESSIONS = {"monthly": 20, "weekly": 5}
AS_GIVEN, DAY, DOUBLED = "as given", "rebalance day", "doubled costs"
MOST_COST = 1000  # the setting's own bound, in basis points
STEADY = 0.02  # exposure that varies less than this is not market timing


@dataclass(frozen=True)
class Rerun:
    name: str
    total_return: float | None
    sharpe: float | None
    max_drawdown: float | None
    edge: float | None  # a year, over equal weight at this run's exposure and beta


@dataclass(frozen=True)
class Audit:
    strategy: str
    start: date
    end: date
    sessions: int
    lookahead: LookAhead
    reruns: list[Rerun]
    controls: list[Rerun]
    edge: Estimate | None  # of the mean of the reruns at the given costs: one history, tested once
    edge_beyond_spy: Estimate | None  # what is left of it when SPY too may explain returns
    timing: Estimate | None  # what moving in and out of cash added to equal weight
    random_edges: list[float]
    holds_everything: bool
    caveats: list[str]

    @property
    def random_ahead(self) -> int:
        """How many random portfolios had more edge than the backtest as given."""
        return sum(edge > (self.reruns[0].edge or 0) for edge in self.random_edges)

    @property
    def verdict(self) -> verdict.Verdict:
        return verdict.judge(self)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.reruns + self.controls)).set_index("name")

    def summary(self) -> dict[str, Any]:
        facts = asdict(self)
        facts["lookahead"]["passed"] = self.lookahead.passed
        words = {"verdict": self.verdict, "explanation": verdict.explain_verdict(self)}
        return words | facts | {"random_ahead": self.random_ahead}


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

    def tick() -> None:
        if progress:
            progress(min(next(steps), total), total)

    # First, so that a plug-in is watched before it can have kept anything that it read.
    lookahead = check_lookahead(settings, source, start, end, done=tick)
    memo: dict[Any, Any] = {}
    first, runs = build_decider(settings, source, (start, end), memo), {}
    for name, changes in _variations(first, seeds, days).items():
        changed = settings.replace(**changes)
        decider = Decider(load_parts(changed), first.feed, changed, memo)
        runs[name] = run_backtest(changed, start, end, decider=decider)
        tick()
    given, equal = runs[AS_GIVEN], equal_weight(runs[AS_GIVEN])
    matched = {name: at_exposure(equal, run) for name, run in runs.items()}
    ours, theirs = _typical({name: run.returns for name, run in runs.items()}), _typical(matched)

    random_edges, everything = [], _holds_everything(given)
    for draw in range(0 if everything else draws):
        other = random_picks(given, draw)
        if edge := edge_over(other.returns, at_exposure(equal, other)):
            random_edges.append(edge.value)
        if draw % 10 == 9:
            tick()
    controls = {
        "equal weight": equal.returns,
        "at same exposure": matched[AS_GIVEN],
        "SPY": given.equity["benchmark_returns"],
    }
    return Audit(
        given.name,
        given.start,
        given.end,
        len(given.returns),
        lookahead,
        [_rerun(name, run.returns, edge_over(run.returns, matched[name])) for name, run in runs.items()],
        [_rerun(name, returns, None) for name, returns in controls.items()],
        edge_over(ours, theirs),
        edge_over(ours, theirs, _typical({name: spy_at_exposure(run) for name, run in runs.items()})),
        edge_over(theirs, equal.returns) if given.equity["exposure"].std() > STEADY else None,
        random_edges,
        everything,
        caveats(given.summary()),
    )


def _variations(decider: Decider, seeds: int, days: int) -> dict[str, dict[str, Any]]:
    settings, period = decider.settings, PERIOD_SESSIONS[decider.cadence]
    changes: dict[str, dict[str, Any]] = {AS_GIVEN: {}}
    if any("seed" in part.strategy.Settings.model_fields for part in decider.parts):
        changes |= {
            f"seed {s}": {"seed": s} for s in [s for s in range(seeds + 1) if s != settings.seed][:seeds]
        }
    given = min(settings.rebalance_day, period)
    others = {(given - 1 + step * period // (days + 1)) % period + 1 for step in range(1, days + 1)} - {given}
    changes |= {f"{DAY} {day}": {"rebalance_day": day} for day in sorted(others)}
    return changes | {DOUBLED: {"cost_bps": min(2 * settings.cost_bps, MOST_COST)}}


def _holds_everything(result: Backtest) -> bool:
    """Whether each decision is equal weight, or cash."""
    return all(
        not d.targets
        or (len(d.targets) >= d.priced and max(d.targets.values()) - min(d.targets.values()) < 1e-9)
        for _, d in result.rebalances
    )


def _typical(returns: dict[str, pd.Series]) -> pd.Series:
    """The mean over the rebalance days. The seeds share the given day, so together they count once."""
    table = pd.DataFrame(returns).drop(columns=DOUBLED)
    days = table.filter(like=DAY)
    return days.assign(given=table.drop(columns=days.columns).mean(axis=1)).mean(axis=1)


def _rerun(name: str, returns: pd.Series, edge: Estimate | None) -> Rerun:
    figures = metrics.performance(returns)
    total, sharpe, drawdown = (figures[key] for key in ("total_return", "sharpe", "max_drawdown"))
    return Rerun(name, total, sharpe, drawdown, edge.value if edge else None)
