"""Runs a sweep's trials in batches, so that each selection is made once however many trials size it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from threadpoolctl import threadpool_limits

from bot.errors import UsageError
from bot.logs import quiet
from bot.research.backtest import run_backtest
from bot.research.caveats import caveats
from bot.research.trials import Trial
from bot.research.workers import Workers
from bot.trading.decide import Decider
from bot.trading.feed import Feed
from strategies.errors import StrategyError

FIGURES = ("total_return", "cagr", "sharpe", "max_drawdown", "exposure", "turnover", "costs", "final_equity")
BATCH = 10  # an interruption loses at most this many trials a worker
Result = dict[str, Any]  # the figures, caveats, days and returns; or an error


@dataclass(frozen=True)
class Batch:
    trials: list[Trial]  # of one family
    start: date
    end: date
    memo: dict[Any, Any]
    threads: int = 1


def run_trials(
    trials: Sequence[Trial], feeds: Sequence[Feed], start: date, end: date, workers: Workers
) -> Iterator[tuple[str, Result]]:
    """One trial of each family goes first and makes the selections. Yields results by key, in any order."""
    families: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        families[trial.family].append(trial)
    shared = {place: workers.share(feeds[place]) for place in {trial.feed for trial in trials}}
    threads = workers.threads if len(families) == 1 else 1
    firsts = [(shared[f[0].feed], Batch(f[:1], start, end, {}, threads)) for f in families.values()]
    memos = {}
    for results, family, memo in workers.run(_lead, firsts):
        if len(families[family]) > 1:
            memos[family] = memo
        yield from results
    size = min(BATCH, len(trials) // workers.count + 1)
    rest = [
        (shared[family[0].feed], Batch(family[first : first + size], start, end, memos[name]))
        for name, family in families.items()
        for first in range(1, len(family), size)
    ]
    for results in workers.run(_follow, rest):
        yield from results


def _lead(feed: Feed, batch: Batch) -> tuple[list[tuple[str, Result]], str, dict[Any, Any]]:
    return _follow(feed, batch), batch.trials[0].family, batch.memo


def _follow(feed: Feed, batch: Batch) -> list[tuple[str, Result]]:
    # The maths libraries add up in another order on more threads, and results must not depend on the machine.
    with threadpool_limits(1), quiet():
        return [(trial.key, _run(trial, feed, batch)) for trial in batch.trials]


def _run(trial: Trial, feed: Feed, batch: Batch) -> Result:
    decider = Decider(trial.parts, feed, trial.settings, batch.memo)
    try:
        result = run_backtest(trial.settings, batch.start, batch.end, decider=decider, workers=batch.threads)
    except (StrategyError, UsageError) as error:
        return {"error": str(error)}
    summary = result.summary()
    return {name: summary[name] for name in FIGURES} | {
        "caveats": caveats(summary),
        "days": [row.day.isoformat() for row in result.journal.equity],
        "returns": result.returns.tolist(),
    }
