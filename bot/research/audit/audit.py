"""Reruns a strategy in ways that should not matter, to see whether its edge can be told from luck."""

from dataclasses import asdict, dataclass
from datetime import date
from itertools import count
from typing import Any, Literal

import pandas as pd

from bot.decision.allocations import load_allocations
from bot.decision.decider import Decider, build_decider
from bot.formats import percent
from bot.research import metrics
from bot.research.audit.lookahead import DATES, LookAhead, check_lookahead
from bot.research.backtest import Backtest, run_backtest
from bot.research.caveats import caveats
from bot.research.controls import at_exposure, equal_weight, random_picks, spy_at_exposure
from bot.research.metrics import YEAR
from bot.research.significance import Estimate, edge_over
from bot.settings import Settings
from storage.market.market import Progress, Source

PERIOD_SESSIONS = {"monthly": 20, "weekly": 5}
AS_GIVEN, DAY, DOUBLED = "as given", "rebalance day", "doubled costs"
MOST_COST = 1000  # the setting's own bound, in basis points
STEADY = 0.02  # exposure that varies less than this is not market timing
Verdict = Literal["look_ahead", "too_short", "no_picks", "worse", "luck", "fragile", "edge"]
MIN_SESSIONS = YEAR - 5  # a calendar year may be a few sessions short
MOST_RANDOM_AHEAD = 0.1
NEGLIGIBLE = 0.001  # a year: what rounding and a few skipped trades amount to
POWER = (1.96 + 0.84) / 1.96  # from an interval's half-width to the edge that is found four times in five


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
    def verdict(self) -> "Verdict":
        return judge(self)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.reruns + self.controls)).set_index("name")

    def summary(self) -> dict[str, Any]:
        facts = asdict(self)
        facts["lookahead"]["passed"] = self.lookahead.passed
        words = {"verdict": self.verdict, "explanation": explain_verdict(self)}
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
    matched = {name: at_exposure(equal, run) for name, run in runs.items()}
    ours, theirs = _typical({name: run.returns for name, run in runs.items()}), _typical(matched)

    random_edges, everything = [], _holds_everything(given)
    for draw in range(0 if everything else draws):
        other = random_picks(given, draw)
        if edge := edge_over(other.returns, at_exposure(equal, other)):
            random_edges.append(edge.value)
        if draw % 10 == 9:
            report()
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
    if any("seed" in allocation.strategy.Settings.model_fields for allocation in decider.allocations):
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


def judge(audit: "Audit") -> Verdict:
    """The interval alone can show an edge. Reruns share its history, so they can only take one away."""
    edge = audit.edge
    if not audit.lookahead.passed:
        return "look_ahead"
    if audit.sessions < MIN_SESSIONS:
        return "too_short"
    if edge is None or audit.holds_everything:
        return "no_picks"
    if edge.high < -NEGLIGIBLE:
        return "worse"
    if edge.low <= NEGLIGIBLE:
        return "luck"
    return "fragile" if _doubts(audit) else "edge"


def explain_verdict(audit: "Audit") -> str:
    match audit.verdict, audit.edge:
        case "look_ahead", _:
            return "Do not trust these figures: the strategy failed the look-ahead test."
        case "too_short", _:
            return "Too short to judge: an edge cannot be told from luck in under a year. Start earlier."
        case ("no_picks", _) | (_, None):
            return "No picks to judge: the strategy holds its whole universe in equal parts, or only cash."
        case "worse", _:
            return "Worse than equal weight, by more than luck explains."
        case "luck", Estimate(value, _, high):
            return (
                "The edge cannot be told from luck. With this much history and noise, it would take a true "
                f"edge of about {percent((high - value) * POWER)} a year to show reliably."
            )
        case "fragile", _:
            return f"Ahead by more than luck explains, but fragile: {'; '.join(_doubts(audit))}."
    return (
        "The edge is unlikely to be luck. That holds only if the strategy and its settings were chosen "
        "without seeing these dates: of 40 tries with no edge, about one gets this far."
    )


def describe_edge(edge: Estimate | None, sessions: int) -> str:
    """One run's edge in a sentence."""
    if edge is None:
        return "There is too little time in the market to measure an edge."
    if max(edge.high, -edge.low) < NEGLIGIBLE:
        return "It is the same as equal weight of its universe."
    reading = "more than luck usually gives" if edge.low > 0 or edge.high < 0 else "which luck can explain"
    if sessions < MIN_SESSIONS:
        reading = "but under a year is too short to tell that from luck"
    return f"Against equal weight at the same exposure and beta, its picks made {interval(edge)}, {reading}."


def interval(edge: Estimate) -> str:
    value, low, high = (percent(figure, signed=True) for figure in (edge.value, edge.low, edge.high))
    return f"{value} a year (95% interval {low} to {high})"


def _doubts(audit: "Audit") -> list[str]:
    doubts = [f"it is gone with {run.name}" for run in audit.reruns if (run.edge or 0) <= 0]
    edge, rest = audit.edge, audit.edge_beyond_spy
    if edge and rest and rest.value < edge.value / 2 and rest.low <= 0:
        doubts.append("most of it is only SPY's own lead over equal weight")
    if audit.random_ahead > MOST_RANDOM_AHEAD * len(audit.random_edges):
        doubts.append(f"{audit.random_ahead} of {len(audit.random_edges)} random portfolios did better")
    return doubts
