"""From market data to target weights: the gate, the view, each selection, sizing, and the stages."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from hashlib import sha256
from time import perf_counter
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import pandas as pd

from bot.decision import stages
from bot.decision.allocations import Allocation, cadence_of, load_allocations
from bot.decision.loader import MarketLoader
from bot.decision.selections import as_previous, select, unjudged
from bot.decision.sources import data_path, open_source
from bot.decision.views import build_view
from bot.errors import UsageError
from bot.settings import Settings, public_values
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision, PartDecision, dump_json
from storage.market import calendar, quality
from storage.market.market import BENCHMARK, Market, Source
from storage.market.symbols import KNOWN
from strategies.base import Selection
from strategies.errors import StrategyError
from strategies.regime import Regime, detect_regime
from strategies.sizing import size
from strategies.weights import Weights

HINDSIGHT = timedelta(days=45)  # loaded past a run's end, to tell a gap in the bars from a delisting
QUICK = 0.02  # seconds: so short a choice is mostly Python, which threads only slow down
HOLDING = "its strategy asked for no trade"


@dataclass(frozen=True)
class Choice:
    """A part's selection, and the data that it was made on. No sizing setting affects it."""

    selection: Selection
    bad: dict[str, str]
    unjudged: dict[str, str]
    warnings: dict[str, str]
    members: list[str]
    priced: list[str]
    read_weights: bool  # then it holds for one portfolio only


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
        self.cadence = cadence_of(allocations, settings)
        self.memory = settings.tranches  # how many earlier decisions `decide` needs
        # The days of a weights schedule, which are traded as well as the cadence's.
        schedules = [a.strategy.dates for a in allocations if isinstance(a.strategy, Weights)]
        self.dates: list[date] = sorted(set().union(*schedules))
        self._banned = {name for symbol in settings.excluded_symbols for name in KNOWN.names(symbol)}
        self.reads_weights = bool(self._banned) or any(a.strategy.uses_previous for a in allocations)
        self._memo = {} if memo is None else memo
        self._keys = {
            a.name: (
                a.name,
                a.code_hash,
                a.strategy.settings.model_dump_json(fallback=repr),
                a.universe,
                settings.exclude,
            )
            for a in allocations
        }

    def decide(self, as_of: date, trade_date: date, past: Past = NO_PAST) -> Decision:
        """Raises DataUnavailable if the data through `as_of` does not pass the gate."""
        turn = stages.next_turn(past.decisions, self.settings.tranches, self._keys.keys())
        own, latest = _by_name(turn.own), _by_name(turn.last)
        choices = [
            self._choice(a, as_of, trade_date, own.get(a.name), past.weights) for a in self.allocations
        ]
        parts = [
            _carried(a, choice.selection, own.get(a.name) or latest.get(a.name))
            if choice.selection.holding
            else self._sized(a, choice.selection, as_of)
            for a, choice in zip(self.allocations, choices, strict=True)
        ]
        banned = self._banned.union(self.loader.market(as_of).resolve(self._banned))
        if all(part.hold for part in parts):
            targets, steps = stages.standing(turn, banned)
            hold = banned.isdisjoint(past.weights)  # if not, what is excluded is sold, and the rest frozen
            frozen = {} if hold else dict.fromkeys([*past.weights, *targets], HOLDING)
        else:
            selected, hold = stages.blend(parts), False
            frozen = _doubtful(parts, choices, latest, selected)
            targets, steps = stages.run_stages(selected, self.settings, turn, frozen, banned)
            frozen |= dict.fromkeys(_held_alone(parts), HOLDING)
        data_hash: Any = partial(self._data_hash, as_of, trade_date, choices)
        if not self.loader.span:  # a live run meets any fault now, and may have loaded anew by its commit
            self.regime(as_of)
            data_hash = data_hash()
        return Decision(
            as_of=as_of,
            regime=cast(Any, partial(self._regime_name, as_of)),
            regime_probabilities=cast(Any, partial(self._regime_probabilities, as_of)),
            parts=parts,
            targets=targets,
            excluded={symbol: why for symbol, why in frozen.items() if symbol not in banned},
            warnings={symbol: why for choice in choices for symbol, why in choice.warnings.items()},
            members=len(set().union(*(choice.members for choice in choices))),
            priced=len(set().union(*(choice.priced for choice in choices))),
            data_hash=data_hash,
            hold=hold,
            tranche=turn.tranche,
            stages=steps,
        )

    def journalled(self) -> dict[str, Any]:
        """What tells this version of the strategy from another: its name, its settings and its code."""
        return dict(self._version)

    @cached_property
    def _version(self) -> dict[str, Any]:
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
        ahead = {
            a.name: a for a in self.allocations if a.strategy.history > 1 and not a.strategy.uses_previous
        }

        def choose(pair: tuple[date, date], fit: bool = True) -> bool:
            """Whether it fitted the regime too."""
            fitted = False
            for name, allocation in list(ahead.items()):
                with suppress(DataUnavailable):  # the trading path meets it again, and defers
                    selection = self._choice(allocation, *pair, None, {}).selection
                    if selection.state is not None:
                        ahead.pop(name, None)
                    if fit and self._is_scaled(allocation, selection):
                        fitted = bool(self.regime(pair[0]))
            return fitted

        # The first shows whether the strategy keeps a state and how long it takes, and loads SPY's history.
        started, fit = perf_counter(), False
        for pair in dates[:1]:
            fit = choose(pair)
            done()
        pool, is_quick = ThreadPoolExecutor(workers), perf_counter() - started < QUICK
        try:
            for _ in (map if is_quick else pool.map)(partial(choose, fit=fit), dates[1:]):
                done()
        finally:
            pool.shutdown(cancel_futures=True)

    def regime(self, as_of: date) -> Regime | None:
        """None if the data has too little of SPY."""
        try:
            return self._fitted_regime(as_of)
        except StrategyError:
            return None

    def _regime_name(self, as_of: date) -> str | None:
        return regime.name if (regime := self.regime(as_of)) else None

    def _regime_probabilities(self, as_of: date) -> dict[str, float]:
        return regime.probabilities if (regime := self.regime(as_of)) else {}

    def _fitted_regime(self, as_of: date) -> Regime:
        key = ("regime", self.settings.regime_window, as_of)
        if key not in self._memo:
            if not len(prices := self.loader.benchmark(as_of)):
                raise StrategyError(
                    f"The regime scales this strategy, and the data has no prices for {BENCHMARK} by "
                    f"{as_of} to fit it on. Add them, or set regime_scaling=false."
                )
            self._memo[key] = detect_regime(prices, self.settings.regime_window)
        return self._memo[key]

    def _choice(
        self,
        allocation: Allocation,
        as_of: date,
        trade_date: date,
        before: PartDecision | None,
        weights: Mapping[str, float],
    ) -> Choice:
        remembers = before and (allocation.strategy.uses_previous or before.state is not None)
        previous = as_previous(before) if before and remembers else None
        key = (self._keys[allocation.name], as_of, trade_date, previous and _digest(previous))
        choice = self._memo.get(key) or self._choose(allocation, as_of, trade_date, previous, weights)
        if not choice.read_weights:
            self._memo[key] = choice
        return choice

    def _choose(
        self,
        allocation: Allocation,
        as_of: date,
        trade_date: date,
        previous: Selection | None,
        weights: Mapping[str, float],
    ) -> Choice:
        market, signals, strategy = self.loader.market(as_of), self.loader.signals, allocation.strategy
        members = allocation.members(market, as_of, trade_date)
        report = self._gate(allocation, market, members, as_of)
        view = build_view(market, report.sound, as_of, trade_date, strategy.history, strategy.lookback)
        if signals:
            view.provide("signals", partial(signals.known, as_of, market))
        if strategy.uses_previous:
            view.provide("weights", partial(_held, weights, market))
        selection = select(allocation, view, previous, {*members, *report.sound})
        return Choice(
            selection,
            report.bad,
            unjudged(view, selection, strategy.history),
            report.warnings,
            members,
            report.sound,
            view.was_read("weights"),
        )

    def _data_hash(self, as_of: date, trade_date: date, choices: Sequence[Choice]) -> str:
        """Of the prices and signals that the strategies were shown."""
        market, signals, digests = self.loader.market(as_of), self.loader.signals, []
        for allocation, choice in zip(self.allocations, choices, strict=True):
            strategy, digest = allocation.strategy, sha256(" ".join(choice.priced).encode())
            view = build_view(market, choice.priced, as_of, trade_date, strategy.history, strategy.lookback)
            digest.update(view.adj_close.to_numpy().tobytes())
            digest.update(signals.digest(as_of) if signals else b"")
            digests.append(digest.digest())
        return sha256(b"".join(digests)).hexdigest()[:16]

    def _gate(
        self, allocation: Allocation, market: Market, members: list[str], as_of: date
    ) -> quality.Quality:
        """A stock in `exclude` is to be sold whatever its data, so it can hold nothing up."""
        wanted = [symbol for symbol in members if symbol not in self._banned]
        allocation.universe.refuse_typos(market, wanted)
        report = quality.check(market, members, as_of)
        if report.defer and (why := quality.check(market, wanted, as_of).defer):
            raise DataUnavailable(f"No decision can be made: {why}.")
        return report

    def _is_scaled(self, allocation: Allocation, selection: Selection) -> bool:
        scaled = allocation.strategy.regime_scaled
        return self.settings.regime_scaling and (
            selection.probabilities is not None if scaled is None else scaled
        )

    def _sized(self, allocation: Allocation, selection: Selection, as_of: date) -> PartDecision:
        settings = self.settings
        scale = self._fitted_regime(as_of).scale if self._is_scaled(allocation, selection) else 1.0
        stakes = size(
            selection.probabilities or {},
            top_n=settings.top_n,
            fraction=settings.kelly_fraction,
            cap=settings.max_weight,
            fully_invested=settings.fully_invested,
            scale=scale,
        )
        targets = {symbol: stake.weight for symbol, stake in stakes.items()}
        targets |= {symbol: weight * scale for symbol, weight in (selection.weights or {}).items() if weight}
        return PartDecision(
            allocation.name,
            allocation.share,
            scale,
            targets,
            None if selection.probabilities is None else dict(selection.probabilities),
            None if selection.weights is None else dict(selection.weights),
            {symbol: vars(stake) for symbol, stake in stakes.items()},
            **_account_of(selection),
        )


def _carried(allocation: Allocation, hold: Selection, before: PartDecision | None) -> PartDecision:
    """A hold, with the part's last targets and, unless it gives a new one, its last state."""
    before = before or PartDecision(allocation.name, allocation.share, 1.0, {}, weights={})
    part = replace(before, share=allocation.share, hold=True, **_account_of(hold))
    return replace(part, state=before.state) if hold.state is None else part


def _account_of(selection: Selection) -> dict[str, Any]:
    """What a strategy says beside its choice."""
    return {name: getattr(selection, name) for name in ("reasons", "details", "fallback", "state")}


def _by_name(decision: Decision | None) -> dict[str, PartDecision]:
    return {part.name: part for part in decision.parts} if decision else {}


def _doubtful(
    parts: Sequence[PartDecision],
    choices: Sequence[Choice],
    before: Mapping[str, PartDecision],
    selected: Collection[str],
) -> dict[str, str]:
    """Stocks to leave alone for want of data. What one part cannot judge is still another part's to buy."""
    doubts: dict[str, str] = {}
    for part, choice in zip(parts, choices, strict=True):
        held = before[part.name].targets if part.name in before else {}
        doubts |= {
            s: why for s, why in choice.unjudged.items() if s in held or s not in selected
        } | choice.bad
    return doubts


def _held_alone(parts: Sequence[PartDecision]) -> list[str]:
    """The stocks of a blend's parts that hold, unless a part that trades has them too."""
    traded = {symbol for part in parts if not part.hold for symbol in part.targets}
    return [symbol for part in parts if part.hold for symbol in part.targets if symbol not in traded]


def _held(weights: Mapping[str, float], market: Market) -> pd.Series:
    """Under the market's tickers, which may not be the broker's."""
    held = sorted((market.spelling(symbol), weight) for symbol, weight in weights.items() if weight)
    return pd.Series([w for _, w in held], pd.Index([s for s, _ in held], dtype=object), dtype=float)


def _digest(previous: Selection) -> bytes:
    return sha256(dump_json(previous).encode()).digest()


def build_decider(
    settings: Settings,
    source: Source | None = None,
    dates: tuple[date, date] | None = None,
    memo: dict[Any, Any] | None = None,
) -> Decider:
    """With `dates`, loads the data for a run over them at once, and refuses dates that it does not cover."""
    allocations = load_allocations(settings)
    loader = build_loader(source or open_source(settings), allocations, [settings], dates)
    return Decider(allocations, loader, settings, memo)


def build_loader(
    source: Source,
    allocations: Sequence[Allocation],
    served: Sequence[Settings],
    dates: tuple[date, date] | None,
) -> MarketLoader:
    """One loader for the `served` portfolios, which have the same data and signals."""
    settings = served[0]
    if not dates:
        return MarketLoader(source, allocations, settings, others=served[1:])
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
    loader = MarketLoader(source, allocations, settings, (start - calendar.LONGEST_CLOSURE, last), served[1:])
    _check_range(loader, start, end, settings.dry_run and start == end)
    if not data_path(settings):  # a download that fails must end the run now, and not defer each rebalance
        loader.benchmark(start)
    for each in served:
        _check_benchmark(loader.market(start), each)
    return loader


def _check_range(loader: MarketLoader, start: date, end: date, dry_run: bool) -> None:
    market = loader.market(start)
    # A dry run can plan on the last close alone.
    needed = calendar.sessions(start - calendar.LONGEST_CLOSURE, end - timedelta(days=dry_run))
    if not (market.days and needed and market.days[0] < start and market.days[-1] >= needed[-1][0]):
        symbols = None if BENCHMARK in market.unknown else [BENCHMARK]
        days = loader.source.load(
            symbols, calendar.FIRST_DAY, calendar.last_completed(datetime.now(UTC))
        ).days
        covered = f"runs from {days[0]} to {days[-1]}" if days else "has no bars"
        wanted = f"{start} to {end}" if start < end else start
        raise UsageError(
            f"{wanted} is out of range: the data {covered}, and a decision needs the close before it."
        )


def _check_benchmark(market: Market, settings: Settings) -> None:
    """Data without SPY needs no benchmark, but one that the user has chosen must be there."""
    if settings.benchmark != BENCHMARK and (
        absent := sorted(settings.benchmark_mix.keys() - market.columns.keys())
    ):
        raise UsageError(f"The data has no prices for {', '.join(absent)}, which `benchmark` names.")
