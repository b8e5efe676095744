"""From market data to target weights: the gate, the view, the regime, each selection, and sizing."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from hashlib import sha256
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from bot.blend import selection_of
from bot.decision.allocations import Allocation, load_allocations
from bot.decision.loader import MarketLoader
from bot.decision.sources import data_path, open_source
from bot.decision.views import build_view
from bot.errors import UsageError
from bot.settings import Settings, public_values
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision, PartDecision
from storage.market import calendar, quality
from storage.market.market import BENCHMARK, Source
from strategies.base import Selection
from strategies.errors import StrategyError
from strategies.regime import Regime, detect_regime
from strategies.sizing import size
from strategies.view import MarketView

MAX_MISSING_BARS, GAP_WINDOW = 5, 260
HINDSIGHT = timedelta(days=45)  # loaded past a run's end, to tell a gap in the bars from a delisting


@dataclass(frozen=True)
class Choice:
    """A part's selection, and the data that it was made on. No sizing setting affects it."""

    selection: Selection
    bad: dict[str, str]
    unjudged: dict[str, str]
    warnings: dict[str, str]
    members: frozenset[str]
    priced: frozenset[str]
    data_hash: bytes


class Past(NamedTuple):
    """What a portfolio brings to a decision."""

    decisions: Sequence[Decision] = ()  # its last `Decider.memory`, oldest first
    weights: Mapping[str, float] = MappingProxyType({})  # its real ones at the last close


NO_PAST = Past()


class Decider:
    """`memo` keeps choices and regimes under all that they depend on, so runs on one loader may share it."""

    def __init__(
        self,
        allocations: Sequence[Allocation],
        loader: MarketLoader,
        settings: Settings,
        memo: dict[Any, Any] | None = None,
    ) -> None:
        self.allocations, self.loader, self.settings = allocations, loader, settings
        self.cadence = allocations[0].strategy.cadence
        self.memory = 1  # how many earlier decisions `decide` needs
        self._memo = {} if memo is None else memo
        self._keys = {
            p.name: (p.name, p.strategy.settings.model_dump_json(), p.universe) for p in allocations
        }

    def decide(self, as_of: date, trade_date: date, past: Past = NO_PAST) -> Decision:
        """Raises DataUnavailable if the data through `as_of` does not pass the gate."""
        before = {part.name: part for part in past.decisions[-1].parts} if past.decisions else {}
        choices = [
            self._choice(allocation, as_of, trade_date, before.get(allocation.name))
            for allocation in self.allocations
        ]
        regime = self._regime(as_of)
        parts = [self._size(p, c.selection, regime) for p, c in zip(self.allocations, choices, strict=True)]
        targets: dict[str, float] = {}
        for part in parts:
            for symbol, weight in part.targets.items():
                targets[symbol] = targets.get(symbol, 0.0) + part.share * weight
        excluded: dict[str, str] = {}
        for part, choice in zip(parts, choices, strict=True):
            # A stock that one part cannot judge is kept if that part held it, but is another part's to buy.
            held = before[part.name].targets if part.name in before else {}
            excluded |= {
                s: why for s, why in choice.unjudged.items() if s in held or s not in targets
            } | choice.bad
        return Decision(
            as_of=as_of,
            regime=regime.name if regime else None,
            regime_probabilities=regime.probabilities if regime else {},
            parts=parts,
            targets=targets,
            excluded=excluded,
            warnings={symbol: why for choice in choices for symbol, why in choice.warnings.items()},
            members=len(frozenset().union(*(choice.members for choice in choices))),
            priced=len(frozenset().union(*(choice.priced for choice in choices))),
            data_hash=sha256(b"".join(choice.data_hash for choice in choices)).hexdigest()[:16],
        )

    def journalled(self) -> dict[str, Any]:
        """What tells this version of the strategy from another: its name, its settings and its code."""
        settings = self.settings.public()
        for allocation in self.allocations:
            for name, value in public_values(allocation.strategy.settings).items():
                if name not in Settings.model_fields:
                    settings[name] = value
                elif settings.get(name) != value:  # one name with two defaults: neither speaks for both
                    settings.pop(name, None)
        hashes = "".join(allocation.code_hash for allocation in self.allocations)
        return {
            "strategy": ",".join(
                a.name if a.share == 1 else f"{a.name}:{a.share:g}" for a in self.allocations
            ),
            "settings": settings,
            "code_hash": hashes and sha256(hashes.encode()).hexdigest()[:16],
        }

    def prepare(self, dates: Sequence[tuple[date, date]], workers: int, done: Callable[[], None]) -> None:
        """Choose ahead on threads, for each (as_of, trade_date), where no choice needs the one before."""

        def choose(pair: tuple[date, date]) -> None:
            for allocation in self.allocations:
                if allocation.strategy.history > 1 and not allocation.strategy.uses_previous:
                    with suppress(DataUnavailable):  # the trading path meets it again, and defers
                        self._choice(allocation, *pair, None)

        pool = ThreadPoolExecutor(workers)
        try:
            for _ in pool.map(choose, dates):
                done()
        finally:
            pool.shutdown(cancel_futures=True)

    def _regime(self, as_of: date) -> Regime | None:
        key = ("regime", self.settings.regime_window, as_of)
        if key not in self._memo:
            try:
                self._memo[key] = detect_regime(self.loader.benchmark(as_of), self.settings.regime_window)
            except StrategyError:
                if any(map(self._is_scaled, self.allocations)):
                    raise
        return self._memo.get(key)

    def _is_scaled(self, allocation: Allocation) -> bool:
        return self.settings.regime_scaling and allocation.strategy.regime_scaled

    def _choice(
        self, allocation: Allocation, as_of: date, trade_date: date, before: PartDecision | None
    ) -> Choice:
        previous, held = None, None
        if before and allocation.strategy.uses_previous:
            previous = selection_of(before)
            held = repr(previous)
        key = (self._keys[allocation.name], as_of, trade_date, held)
        if key not in self._memo:
            self._memo[key] = self._choose(allocation, as_of, trade_date, previous)
        return self._memo[key]

    def _choose(
        self, allocation: Allocation, as_of: date, trade_date: date, previous: Selection | None
    ) -> Choice:
        market = self.loader.market(as_of)
        members = allocation.members(market, as_of, trade_date)
        if allocation.universe.name == "list" and (unknown := sorted(market.unknown.intersection(members))):
            raise UsageError(f"The data has no prices for {', '.join(unknown[:10])}. Check the spelling.")
        report = quality.check(market, members, as_of)
        if report.defer:
            raise DataUnavailable(f"No decision can be made: {report.defer}.")
        view = build_view(
            market, report.sound, as_of, trade_date, allocation.strategy.history, allocation.strategy.lookback
        )
        digest = sha256(" ".join(report.sound).encode())
        digest.update(view.adj_close.to_numpy().tobytes())
        selection = select(allocation, view, previous, {*members, *report.sound})
        return Choice(
            selection,
            report.bad,
            unjudged(view, selection),
            report.warnings,
            frozenset(members),
            frozenset(report.sound),
            digest.digest(),
        )

    def _size(self, allocation: Allocation, selection: Selection, regime: Regime | None) -> PartDecision:
        settings, scale = self.settings, regime.scale if regime and self._is_scaled(allocation) else 1.0
        probabilities = None if selection.probabilities is None else dict(selection.probabilities)
        weights = None if selection.weights is None else dict(selection.weights)
        stakes = size(
            probabilities or {},
            top_n=settings.top_n,
            fraction=settings.kelly_fraction,
            cap=settings.max_weight,
            fully_invested=settings.fully_invested,
            scale=scale,
        )
        targets = {symbol: stake.weight for symbol, stake in stakes.items()}
        targets |= {symbol: float(weight) * scale for symbol, weight in (weights or {}).items() if weight}
        return PartDecision(
            allocation.name,
            allocation.share,
            scale,
            targets,
            probabilities,
            weights,
            {symbol: vars(stake) for symbol, stake in stakes.items()},
            {symbol: dict(reasons) for symbol, reasons in selection.reasons.items()},
            dict(selection.details),
            selection.fallback,
        )


def select(
    allocation: Allocation, view: MarketView, previous: Selection | None, allowed: set[str]
) -> Selection:
    """Run a strategy, which may be a user's, and hold it to the rules: long only, no margin."""
    try:
        selection = allocation.strategy.select(view, previous)
    except StrategyError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = frames[:2][-1]  # the line in the strategy's own `select`
        raise StrategyError(
            f"The strategy {allocation.name} failed on {view.as_of}, at {place.filename} "
            f"line {place.lineno}: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(selection, Selection) or (selection.probabilities is None) == (
        selection.weights is None
    ):
        raise StrategyError(
            f"The strategy {allocation.name} must return a Selection with probabilities or weights."
        )
    values = _values(selection)
    for symbol, value in values.items():
        if not 0 <= value <= 1 + 1e-6:
            raise StrategyError(
                f"The strategy {allocation.name} gave {symbol} {value}, which is not from 0 to 1."
            )
        if value and symbol not in allowed:
            raise StrategyError(
                f"The strategy {allocation.name} chose {symbol}, which is not in its universe."
            )
    if selection.probabilities is None and (total := sum(values.values())) > 1.001:
        raise StrategyError(f"The weights of {allocation.name} sum to {total:.4f}. Kellybot uses no margin.")
    return selection


def unjudged(view: MarketView, selection: Selection) -> dict[str, str]:
    """Stocks passed over with gaps in their history: dropping one would be a sale for want of data."""
    if len(view.adj_close) <= MAX_MISSING_BARS:
        return {}
    missing = np.isnan(view.adj_close.to_numpy()[-GAP_WINDOW:]).sum(axis=0)
    scored = selection.probabilities is not None
    if scored:
        volume = np.isnan(view.volume.to_numpy()[-GAP_WINDOW:])
        missing = np.maximum(missing, 0 if volume.all() else volume.sum(axis=0))
    judged = {*_values(selection), *selection.reasons}
    return {
        symbol: f"{count} of its last {GAP_WINDOW} bars are missing"
        for symbol, count in zip(view.symbols, missing.tolist(), strict=True)
        if count > MAX_MISSING_BARS and symbol not in judged
    }


def _values(selection: Selection) -> dict[str, float]:
    """As a dict, since a plug-in may hand back a Series."""
    return next(dict(v) for v in (selection.probabilities, selection.weights) if v is not None)


def build_decider(
    settings: Settings,
    source: Source | None = None,
    dates: tuple[date, date] | None = None,
    memo: dict[Any, Any] | None = None,
) -> Decider:
    """With `dates`, loads the data for a run over them at once, and refuses dates that it does not cover."""
    allocations, source = load_allocations(settings), source or open_source(settings)
    if not dates:
        return Decider(allocations, MarketLoader(source, allocations, settings), settings)
    start, end = dates
    last = min(end, calendar.last_day()) + HINDSIGHT
    if not data_path(settings):
        last = min(last, calendar.last_completed(datetime.now(UTC)))
    if start > end:
        raise UsageError(f"The start, {start}, is after the end, {end}.")
    if start < calendar.FIRST_DAY + timedelta(days=31) or start > min(last, calendar.last_day() - HINDSIGHT):
        raise UsageError(
            f"{start} is out of range: dates run from February 1990 to the last completed session."
        )
    loader = MarketLoader(source, allocations, settings, (start - calendar.LONGEST_CLOSURE, last))
    _check_range(loader, start, end, settings.dry_run and start == end)
    return Decider(allocations, loader, settings, memo)


def _check_range(loader: MarketLoader, start: date, end: date, dry_run: bool) -> None:
    market = loader.market(start)
    # A dry run can plan on the last close alone.
    needed = calendar.sessions(start - calendar.LONGEST_CLOSURE, end - timedelta(days=dry_run))
    if not (market.days and needed and market.days[0] < start and market.days[-1] >= needed[-1][0]):
        days = loader.source.load(
            [BENCHMARK], calendar.FIRST_DAY, calendar.last_completed(datetime.now(UTC))
        ).days
        covered = f"runs from {days[0]} to {days[-1]}" if days else f"has no bars for {BENCHMARK}"
        wanted = f"{start} to {end}" if start < end else start
        raise UsageError(
            f"{wanted} is out of range: the data {covered}, and a decision needs the close before it."
        )
    if BENCHMARK not in market.columns:
        raise UsageError(f"The data has no prices for {BENCHMARK}, which the regime and the benchmark need.")
