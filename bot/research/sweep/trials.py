"""A sweep's trials: planning them, and running them in batches that share their selections."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bot.decision.allocations import Allocation, extras_read, load_allocations, variants
from bot.decision.decider import Decider, build_decider
from bot.decision.loader import MarketLoader
from bot.decision.sources import open_source
from bot.errors import UsageError
from bot.logs import quiet
from bot.research.backtest import run_backtest
from bot.research.caveats import caveats
from bot.research.controls import control_settings, equal_allocations
from bot.research.sweep.workers import Workers, code_hash
from bot.research.variants import material, without_secrets
from bot.research.verdict import aim_of
from bot.settings import Settings
from storage.market.market import FIELDS
from storage.market.synthetic import InMemory
from strategies.errors import StrategyError
from strategies.regime import SPAN

FIGURES = (
    *("total_return", "cagr", "sharpe", "max_drawdown", "tracking_error"),
    *("exposure", "turnover", "costs", "final_equity"),
)
DAILY = ("returns", "excess_returns", "exposure")
BENCHMARK_DAILY = ("benchmark_returns", "benchmark_excess_returns")  # only a control keeps these
BATCH = 10  # an interruption loses at most this many trials a worker
Result = dict[str, Any]  # the figures, caveats, aim, days and `daily` columns; or an error


@dataclass(frozen=True)
class Trial:
    """Holds no secret and needs no file, so that it can run on another machine."""

    varied: dict[str, Any]
    settings: Settings
    allocations: list[Allocation]
    loader: int  # its place in the sweep's loaders
    family: str  # trials of one family make the same selections
    key: str  # stands for everything that the result depends on
    control: Trial | None = None  # equal weight of its universe; None if it is one


def plan_trials(
    base: Settings, changes: Sequence[dict[str, Any]], start: date, end: date
) -> tuple[list[Trial], list[MarketLoader]]:
    """Checks every combination and loads the data, once for all trials that need the same."""
    all_settings = variants(base, changes)
    all_allocations = [load_allocations(settings) for settings in all_settings]
    window = max(settings.regime_window for settings in all_settings)
    groups: dict[Any, list[int]] = defaultdict(list)
    for number, (settings, allocations) in enumerate(zip(all_settings, all_allocations, strict=True)):
        parts = tuple((allocation.universe, allocation.share) for allocation in allocations)
        extras = frozenset(extras_read(allocations))
        groups[settings.data, settings.signals, settings.benchmark, parts, extras].append(number)

    loaders: list[MarketLoader] = []
    trials: dict[int, Trial] = {}
    for place, numbers in enumerate(groups.values()):
        longest = max(numbers, key=lambda n: max(one.strategy.history for one in all_allocations[n]))
        loaders.append(loader := _preloaded(all_settings[longest].replace(regime_window=window), start, end))
        plan = partial(_plan, loader, place, _data_hash(loader, start), start, end)
        equal = equal_allocations(all_allocations[numbers[0]], loader.market(start))
        control = plan({}, control_settings(all_settings[numbers[0]]), equal)
        control = replace(control, key=f"control-{control.key}")  # it keeps more than the same run as a trial
        for number in numbers:
            trial = plan(changes[number], all_settings[number], all_allocations[number])
            trials[number] = replace(trial, control=control)
    return list({trial.key: trial for _, trial in sorted(trials.items())}.values()), loaders


def _plan(
    loader: MarketLoader,
    place: int,
    data: str,
    start: date,
    end: date,
    change: dict[str, Any],
    settings: Settings,
    allocations: list[Allocation],
) -> Trial:
    choosers = [(p.name, p.universe, dict(p.strategy.settings), p.code_hash) for p in allocations]
    family = _digest(
        data, choosers, settings.rebalance_day, settings.cadence, settings.tranches, settings.exclude
    )
    spy = loader.benchmark(end)
    seen = settings.regime_window + SPAN + len(spy) - len(loader.benchmark(start)) + 1
    shares, public = [allocation.share for allocation in allocations], json.dumps(material(settings.public()))
    key = _digest(family, shares, public, start, end, spy[-seen:].tobytes(), code_hash())
    varied = {name: _typed(name, settings, allocations, value) for name, value in change.items()}
    return Trial(varied, without_secrets(settings), allocations, place, family, key)


def _preloaded(settings: Settings, start: date, end: date) -> MarketLoader:
    """Cut off from its source, which may hold keys and which a worker could not reach."""
    loader = build_decider(settings, open_source(settings), (start, end)).loader
    loader.benchmark(start)
    loader.source = InMemory(loader.market(start))
    return loader


def _data_hash(loader: MarketLoader, start: date) -> str:
    market = loader.market(start)
    tables = [table.to_csv() for table in (market.caps, market.factors) if table is not None]
    facts = (market.symbols, market.splits, market.membership, dict(market.sectors), market.tickers)
    signals = loader.signals and loader.signals.digest()  # read here, so that the workers are sent them
    bars = [sha256(np.ascontiguousarray(getattr(market, name)).data).digest() for name in FIELDS]
    return _digest(market.dates.tobytes(), bars, facts, sorted(market.failed), tables, signals)


def _typed(name: str, settings: Settings, allocations: list[Allocation], given: Any) -> Any:
    """The value as the settings read it: 0.5, not "0.5"."""
    owner = next(
        (s for s in (settings, *(p.strategy.settings for p in allocations)) if name in type(s).model_fields),
        None,
    )
    value = getattr(owner, name) if owner else given
    if isinstance(value, Decimal):
        return float(value)
    return value if value is None or isinstance(value, int | float | str) else str(value)


def _digest(*facts: Any) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Batch:
    trials: list[Trial]  # of one family
    start: date
    end: date
    memo: dict[Any, Any]
    threads: int = 1


def run_trials(
    trials: Sequence[Trial], loaders: Sequence[MarketLoader], start: date, end: date, workers: Workers
) -> Iterator[tuple[str, Result]]:
    """One trial of each family goes first and makes the selections. Yields results by key, in any order."""
    families: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        families[trial.family].append(trial)
    shared = {place: workers.share(loaders[place]) for place in {trial.loader for trial in trials}}
    threads = workers.threads if len(families) == 1 else 1
    firsts = [(shared[f[0].loader], Batch(f[:1], start, end, {}, threads)) for f in families.values()]
    memos = {}
    for results, family, memo in workers.run(_lead, firsts):
        if len(families[family]) > 1:
            memos[family] = memo
        yield from results
    size = min(BATCH, len(trials) // workers.count + 1)
    rest = [
        (shared[family[0].loader], Batch(family[first : first + size], start, end, memos[name]))
        for name, family in families.items()
        for first in range(1, len(family), size)
    ]
    for results in workers.run(_follow, rest):
        yield from results


def _lead(loader: MarketLoader, batch: Batch) -> tuple[list[tuple[str, Result]], str, dict[Any, Any]]:
    return _follow(loader, batch), batch.trials[0].family, batch.memo


def _follow(loader: MarketLoader, batch: Batch) -> list[tuple[str, Result]]:
    # The maths libraries add up in another order on more threads, and results must not depend on the machine.
    with threadpool_limits(1), quiet():
        return [(trial.key, _run(trial, loader, batch)) for trial in batch.trials]


def _run(trial: Trial, loader: MarketLoader, batch: Batch) -> Result:
    decider = Decider(trial.allocations, loader, trial.settings, batch.memo)
    try:
        result = run_backtest(trial.settings, batch.start, batch.end, decider=decider, workers=batch.threads)
    except (StrategyError, UsageError) as error:
        return {"error": str(error)}
    figures, daily = result.figures(), DAILY if trial.control else DAILY + BENCHMARK_DAILY
    return {name: figures[name] for name in FIGURES} | {
        "caveats": caveats(figures),
        "aim": aim_of(result),
        "days": [row.day.isoformat() for row in result.journal.equity],
        "daily": {name: result.equity[name].tolist() for name in daily},
    }
