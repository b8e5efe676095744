"""Backtests every combination of some settings, and says how much of the best result is selection."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import SecretStr

from bot.decision.allocations import variants
from bot.errors import UsageError
from bot.logs import quiet, redact
from bot.research import significance
from bot.research.edge import MIN_SESSIONS, active_returns
from bot.research.sweep.grid import combinations
from bot.research.sweep.ranking import Ranking, parse_ranking
from bot.research.sweep.trials import BENCHMARK_DAILY, FIGURES, Result, Trial, plan_trials, run_trials
from bot.research.sweep.walk_forward import WalkForward, plan_windows, run_walk_forward
from bot.research.sweep.workers import open_workers
from bot.research.verdict import beside_controls
from bot.settings import Settings
from storage.atomic import replacing
from storage.market.market import Progress


@dataclass(frozen=True)
class Sweep:
    """Each frame is daily, with a column for each of `trials`."""

    trials: list[dict[str, Any]]  # each one's `settings` and figures, the best first
    ranking: Ranking
    returns: pd.DataFrame
    excess_returns: pd.DataFrame
    active_returns: pd.DataFrame  # what equal weight of the trial's universe leaves unexplained
    failed: list[dict[str, Any]]
    reused: int  # results that an earlier sweep had kept
    caveats: list[str]  # the best trial's
    walk_forward: WalkForward | None = None

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([trial["settings"] | {k: trial[k] for k in FIGURES} for trial in self.trials])

    @cached_property
    def distinct(self) -> pd.DataFrame:
        """Settings that change nothing are not further tries."""
        firsts = {self.returns[column].to_numpy().tobytes(): column for column in self.returns.columns[::-1]}
        return self.returns[sorted(firsts.values())]

    @cached_property
    def deflated_sharpe(self) -> float | None:
        """Of the active returns. On raw ones, any portfolio of stocks passes in a rising market."""
        return significance.deflated_sharpe_of_first(self.active_returns[self.distinct.columns])

    @cached_property
    def overfitting_probability(self) -> float | None:
        return significance.overfitting_probability(self.excess_returns[self.distinct.columns])

    def summary(self) -> dict[str, Any]:
        return {
            "start": self.returns.index[0].date(),
            "end": self.returns.index[-1].date(),
            "rank": self.ranking.name,
            "best": self.trials[0],
            "deflated_sharpe": self.deflated_sharpe,
            "overfitting_probability": self.overfitting_probability,
            "distinct": self.distinct.shape[1],
            "reused": self.reused,
            "caveats": self.caveats,
            "trials": self.trials,
            "failed": self.failed,
            "walk_forward": self.walk_forward and self.walk_forward.summary(),
        }


def run_sweep(
    settings: Settings,
    grid: Mapping[str, Iterable[Any]],
    start: date,
    end: date,
    *,
    jobs: int | None,
    scheduler: str | None,
    fresh: bool,
    walk_forward: str | None = None,
    rank: str = "sharpe",
    progress: Progress | None = None,
) -> Sweep:
    changes, ranking = combinations(grid), parse_ranking(rank)
    windows = [] if walk_forward is None else plan_windows(walk_forward, changes[0], start, end)
    trials, loaders = plan_trials(settings, changes, start, end)
    _guard_secrets(trials, bool(scheduler))
    folder = settings.home / "sweeps"
    results = {} if fresh else _kept(folder, trials)
    reused, total = sum(trial.key in results for trial in trials), len(trials) + len(_controls(trials))
    with open_workers(jobs, scheduler) as workers:
        for wanted in (trials, _controls(trials)):
            missing = [trial for trial in wanted if trial.key not in results]
            for key, result in run_trials(missing, loaders, start, end, workers):
                results[key] = result
                _keep(folder, key, result)
                if progress:
                    progress(len(results), total)

    failed = [
        {"settings": trial.varied, "error": redact(error)}
        for trial in trials
        if (error := _error(trial, results))
    ]
    outcomes = _outcomes([trial for trial in trials if not _error(trial, results)], results)
    if not outcomes:
        raise UsageError(f"No trial could run. {failed[0]['error']}")
    if ranking.lowest_wins and all(ranking.figure(equity) is None for _, equity in outcomes):
        raise UsageError(
            "The data has no prices for the benchmark, so there is no tracking error to rank by."
        )
    forward = None
    if windows:
        varied = variants(settings, [trial.varied for trial in trials])
        whole = {trial.key: own for trial, own in zip(trials, varied, strict=True)}
        with quiet():
            forward = run_walk_forward(settings, whole, windows, outcomes, loaders, ranking)
    outcomes.sort(key=lambda outcome: ranking.order(outcome[1]))
    columns = ("returns", "excess_returns", "active_returns")
    returns, excess, active = (_side_by_side(outcomes, column) for column in columns)
    rows = [{"settings": t.varied} | {name: results[t.key][name] for name in FIGURES} for t, _ in outcomes]
    caveats = results[outcomes[0][0].key]["caveats"] + _repeats(outcomes)
    return Sweep(rows, ranking, returns, excess, active, failed, reused, caveats, forward)


def _repeats(outcomes: Sequence[tuple[Trial, pd.DataFrame]]) -> list[str]:
    """A caveat if trials that differ only in a plug-in's own settings have the same returns."""
    own = [name for name in outcomes[0][0].varied if name not in Settings.model_fields]
    distinct = {
        (repr([v for k, v in trial.varied.items() if k not in own]), equity["returns"].to_numpy().tobytes())
        for trial, equity in outcomes
    }
    if not own or len(distinct) == len(outcomes):
        return []
    return [
        f"Some values of {' or '.join(own)} gave the very same result. If one is a window longer than the "
        "strategy's `history`, make `history` a property of its settings."
    ]


def _controls(trials: Sequence[Trial]) -> list[Trial]:
    return list({trial.control.key: trial.control for trial in trials if trial.control}.values())


def _guard_secrets(trials: Sequence[Trial], remote: bool) -> None:
    """A plug-in cannot run without its own settings, and those may be secret."""
    for trial in trials:
        for name in (
            n
            for allocation in trial.allocations
            for n, v in allocation.strategy.settings
            if isinstance(v, SecretStr)
        ):
            if name in trial.varied:
                raise UsageError(f"The setting {name} is a secret. Take it out of the grid.")
            if remote:
                raise UsageError(
                    f"The setting {name} is a secret, which no cluster is sent. Drop --scheduler."
                )


def _kept(folder: Path, trials: Sequence[Trial]) -> dict[str, Result]:
    """What earlier sweeps found for these trials and their controls."""
    results = {}
    for trial in (*trials, *_controls(trials)):
        with suppress(FileNotFoundError, ValueError):
            results[trial.key] = json.loads((folder / f"{trial.key}.json").read_bytes())
    return results


def _keep(folder: Path, key: str, result: Result) -> None:
    if "error" not in result:
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / f"{key}.json") as file:
            file.write(json.dumps(result).encode())


def _error(trial: Trial, results: Mapping[str, Result]) -> str | None:
    return results[trial.key].get("error") or (_error(trial.control, results) if trial.control else None)


def _outcomes(trials: Sequence[Trial], results: Mapping[str, Result]) -> list[tuple[Trial, pd.DataFrame]]:
    """Each trial with its equity frame, which also holds the benchmark's returns and its active ones."""

    @cache
    def frame(key: str) -> pd.DataFrame:
        return pd.DataFrame(results[key]["daily"], pd.DatetimeIndex(results[key]["days"], name="date"))

    outcomes = []
    for trial in trials:
        assert trial.control
        control, aim = frame(trial.control.key), results[trial.key]["aim"]
        equity = frame(trial.key).join(control[list(BENCHMARK_DAILY)])
        ours, theirs, _ = beside_controls(equity, control, aim).to_numpy().T
        judged = aim != "none" and len(ours) >= MIN_SESSIONS
        outcomes.append(
            (trial, equity.assign(active_returns=active_returns(ours, theirs) if judged else 0.0))
        )
    return outcomes


def _side_by_side(outcomes: Sequence[tuple[Trial, pd.DataFrame]], column: str) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(equity[column] for _, equity in outcomes))).fillna(0.0)
