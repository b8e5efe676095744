"""Backtests every combination of some settings, and says how much of the best result is selection."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import SecretStr

from bot.errors import UsageError
from bot.logs import redact
from bot.research import significance
from bot.research.sweep.grid import combinations
from bot.research.sweep.trials import FIGURES, Result, Trial, plan_trials, run_trials
from bot.research.sweep.workers import open_workers
from bot.settings import Settings
from storage.atomic import replacing
from storage.market.market import Progress


@dataclass(frozen=True)
class Sweep:
    trials: list[dict[str, Any]]  # each one's `settings` and figures, the highest Sharpe ratio first
    returns: pd.DataFrame  # daily, a column for each of `trials`
    failed: list[dict[str, Any]]
    reused: int  # results that an earlier sweep had kept
    caveats: list[str]  # the best trial's

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([trial["settings"] | {k: trial[k] for k in FIGURES} for trial in self.trials])

    @cached_property
    def distinct(self) -> pd.DataFrame:
        """Settings that change nothing are not further tries."""
        firsts = {self.returns[column].to_numpy().tobytes(): column for column in self.returns.columns[::-1]}
        return self.returns[sorted(firsts.values())]

    @property
    def deflated_sharpe(self) -> float | None:
        best, sharpe = self.returns[0], self.trials[0]["sharpe"]
        if sharpe is None or len(best) < significance.MIN_SESSIONS:
            return None
        ratios = pd.Series([self.trials[column]["sharpe"] or 0.0 for column in self.distinct])
        return significance.deflated_sharpe(
            sharpe,
            days=len(best),
            trials=len(ratios),
            variance=ratios.var() if len(ratios) > 1 else 0.0,
            skew=best.skew(),
            kurtosis=best.kurt() + 3,
        )

    @cached_property
    def overfitting_probability(self) -> float | None:
        return significance.overfitting_probability(self.distinct)

    def summary(self) -> dict[str, Any]:
        return {
            "start": self.returns.index[0].date(),
            "end": self.returns.index[-1].date(),
            "best": self.trials[0],
            "deflated_sharpe": self.deflated_sharpe,
            "overfitting_probability": self.overfitting_probability,
            "distinct": self.distinct.shape[1],
            "reused": self.reused,
            "caveats": self.caveats,
            "trials": self.trials,
            "failed": self.failed,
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
    progress: Progress | None = None,
) -> Sweep:
    trials, loaders = plan_trials(settings, combinations(grid), start, end)
    _guard_secrets(trials, bool(scheduler))
    folder = settings.home / "sweeps"
    folder.mkdir(parents=True, exist_ok=True)
    results = {} if fresh else {t.key: kept for t in trials if (kept := _read(folder / f"{t.key}.json"))}
    reused = len(results)
    with open_workers(jobs, scheduler) as workers:
        for key, result in run_trials(
            [t for t in trials if t.key not in results], loaders, start, end, workers
        ):
            results[key] = result
            if "error" not in result:
                with replacing(folder / f"{key}.json") as file:
                    file.write(json.dumps(result).encode())
            if progress:
                progress(len(results), len(trials))
    return _ranked(trials, results, reused)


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


def _read(path: Path) -> Result | None:
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _ranked(trials: Sequence[Trial], results: Mapping[str, Result], reused: int) -> Sweep:
    outcomes = [(trial.varied, results[trial.key]) for trial in trials]
    failed = [{"settings": varied, "error": redact(r["error"])} for varied, r in outcomes if "error" in r]
    ran = [(varied, result) for varied, result in outcomes if "error" not in result]
    if not ran:
        raise UsageError(f"No trial could run. {failed[0]['error']}")
    ran.sort(key=lambda outcome: (outcome[1]["sharpe"] is None, -(outcome[1]["sharpe"] or 0)))
    returns = pd.DataFrame(
        dict(enumerate(pd.Series(r["returns"], pd.DatetimeIndex(r["days"])) for _, r in ran))
    )
    rows = [{"settings": varied} | {name: result[name] for name in FIGURES} for varied, result in ran]
    return Sweep(rows, returns.fillna(0.0).rename_axis("date"), failed, reused, ran[0][1]["caveats"])
