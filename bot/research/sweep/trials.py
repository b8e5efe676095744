"""A sweep's trials: planning them, and running them in batches that share their selections."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from hashlib import sha256
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bot.decision.allocations import Allocation, load_allocations
from bot.decision.decider import Decider, build_decider
from bot.decision.loader import MarketLoader
from bot.decision.sources import open_source
from bot.errors import UsageError
from bot.logs import quiet
from bot.research.backtest import run_backtest
from bot.research.caveats import caveats
from bot.research.sweep.workers import Workers, code_hash
from bot.research.variants import material, vary, without_secrets
from bot.settings import Settings
from storage.market.market import FIELDS
from storage.market.synthetic import InMemory
from strategies.errors import StrategyError
from strategies.regime import SPAN

FIGURES = ("total_return", "cagr", "sharpe", "max_drawdown", "exposure", "turnover", "costs", "final_equity")
BATCH = 10  # an interruption loses at most this many trials a worker
Result = dict[str, Any]  # the figures, caveats, days and returns; or an error


@dataclass(frozen=True)
class Trial:
    """Holds no secret and needs no file, so that it can run on another machine."""

    varied: dict[str, Any]
    settings: Settings
    allocations: list[Allocation]
    loader: int  # its place in the sweep's loaders
    family: str  # trials of one family make the same selections
    key: str  # stands for everything that the result depends on


def plan_trials(
    base: Settings, changes: Sequence[dict[str, Any]], start: date, end: date
) -> tuple[list[Trial], list[MarketLoader]]:
    """Checks every combination and loads the data, once for all trials that need the same."""
    variants = [vary(base, **change) for change in changes]
    all_allocations = [load_allocations(settings) for settings in variants]
    window = max(settings.regime_window for settings in variants)
    places: dict[Any, tuple[int, str]] = {}
    loaders: list[MarketLoader] = []
    trials: dict[str, Trial] = {}
    for change, settings, allocations in zip(changes, variants, all_allocations, strict=True):
        needs = (settings.data, *((p.name, p.universe, p.strategy.history) for p in allocations))
        needs += (settings.benchmark,)
        if needs not in places:
            loaders.append(_preloaded(settings.replace(regime_window=window), start, end))
            places[needs] = len(loaders) - 1, _data_hash(loaders[-1], start)
        place, data = places[needs]
        choosers = [(p.name, p.universe, dict(p.strategy.settings)) for p in allocations]
        family = _digest(
            data,
            choosers,
            settings.rebalance_day,
            *(file.read_bytes() for p in allocations for file in p.files),
        )
        spy = loaders[place].benchmark(end)
        seen = settings.regime_window + SPAN + len(spy) - len(loaders[place].benchmark(start)) + 1
        public = settings.public()
        key = _digest(family, json.dumps(material(public)), start, end, spy[-seen:].tobytes(), code_hash())
        varied = {name: _typed(name, settings, allocations, value) for name, value in change.items()}
        trials.setdefault(key, Trial(varied, without_secrets(settings), allocations, place, family, key))
    return list(trials.values()), loaders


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
    bars = [sha256(np.ascontiguousarray(getattr(market, name)).data).digest() for name in FIELDS]
    return _digest(market.dates.tobytes(), bars, facts, sorted(market.failed), tables)


def _typed(name: str, settings: Settings, allocations: list[Allocation], given: Any) -> Any:
    """The value as the settings read it: 0.5, not "0.5"."""
    owner = next(
        (s for s in (settings, *(p.strategy.settings for p in allocations)) if name in type(s).model_fields),
        None,
    )
    value = getattr(owner, name) if owner else given
    if isinstance(value, Decimal):
        return float(value)
    return value if value is None or isinstance(value, int | float) else str(value)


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
    summary = result.summary()
    return {name: summary[name] for name in FIGURES} | {
        "caveats": caveats(summary),
        "days": [row.day.isoformat() for row in result.journal.equity],
        "returns": result.returns.tolist(),
    }
