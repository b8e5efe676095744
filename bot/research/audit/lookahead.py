"""The look-ahead test: a decision must stay the same when all that came after it is changed, or removed."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from bot.decision.allocations import load_allocations
from bot.decision.decider import Decider, Past, build_decider
from bot.decision.loader import MarketLoader
from bot.errors import UsageError
from bot.research.audit.watch import Reads, watching
from bot.settings import Settings
from bot.trading import schedule
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision
from storage.market import calendar
from storage.market.market import Market, Membership, Source, Split
from strategies.errors import StrategyError

DATES = 3
Dates = tuple[date, date]  # a decision's last close, and the session that trades it
# Stated apart from the view's own lag, so that shortening that one fails the test.
FACTORS_UNPUBLISHED = timedelta(weeks=7)
DAY = timedelta(days=1)


@dataclass(frozen=True)
class LookAhead:
    dates: list[date]  # the last closes of the decisions tested
    failures: list[str]
    warnings: list[str] = field(default_factory=list)  # what a plug-in did that the test cannot judge

    @property
    def passed(self) -> bool:
        return not self.failures


def check_lookahead(
    settings: Settings,
    source: Source,
    start: date,
    end: date,
    count: int = DATES,
    done: Callable[[], None] = lambda: None,
) -> LookAhead:
    """Tests `count` rebalances, spread from `start` to `end`."""
    reads = Reads(settings)
    with watching(reads):
        cadence = load_allocations(settings)[0].strategy.cadence
    last = build_decider(settings, source, (start, end)).loader.market(start).days[-1]
    rebalances, tested, failures = _rebalances(start, end, cadence), [], []
    for index in _spread(len(rebalances), count):
        steps = rebalances[max(index - 1, 0) : index + 1]
        try:
            failures += _differences(settings, source, steps, last, reads)
            tested.append(steps[-1][0])
        except DataUnavailable:  # the bot would have deferred: there is no decision to test
            pass
        done()
    if not tested:
        raise UsageError(f"No decision could be made from {start} to {end}. Choose other dates.")
    failures += [f"The strategy reads {path} itself, and so can see every date." for path in reads.inside]
    unseen = [f"The strategy reads {what}, which the test cannot check." for what in reads.outside]
    return LookAhead(tested, failures, unseen)


def _differences(
    settings: Settings, source: Source, steps: list[Dates], last: date, reads: Reads
) -> list[str]:
    as_of, truth = steps[-1][0], _decide(settings, source, steps, last, reads)
    for how in ("changed", "removed"):
        try:
            if _decide(settings, AlteredFuture(source, as_of, how == "removed"), steps, last, reads) == truth:
                continue
        except (StrategyError, DataUnavailable):  # it did decide while the future was there
            pass
        if _decide(settings, source, steps, last, reads) != truth:
            return [f"Two decisions on the same data to {as_of} differ: seed the strategy's random numbers."]
        return [f"The decision on data to {as_of} differs when later data is {how}."]
    return []


def _decide(settings: Settings, source: Source, steps: list[Dates], last: date, reads: Reads) -> str:
    """The last step's decision as text, in which NaN equals itself. Nothing is kept from another call."""
    allocations = load_allocations(settings)
    if not any(allocation.strategy.uses_previous for allocation in allocations):
        steps = steps[-1:]
    loader = MarketLoader(source, allocations, settings, (steps[0][0], last))
    loader.benchmark(steps[0][0])  # loads all, so that any later reading is the strategy's own
    decider = Decider(allocations, loader, settings)
    decision: Decision | None = None
    with watching(reads):
        for as_of, trade_date in steps:
            decision = decider.decide(as_of, trade_date, Past([decision] if decision else []))
    assert decision
    return repr((decision.regime_probabilities, decision.data_hash, [asdict(p) for p in decision.parts]))


def _rebalances(start: date, end: date, cadence: str) -> list[Dates]:
    days = [day for day, _, _ in calendar.sessions(start - calendar.LONGEST_CLOSURE, end)]
    firsts: dict[tuple[date, date], Dates] = {}
    for before, day in pairwise(days):
        if day >= start:
            firsts.setdefault(schedule.period_of(day, cadence), (before, day))
    return list(firsts.values())


def _spread(length: int, count: int) -> Collection[int]:
    """The middles of equal stretches: the very last date has the least future to leak."""
    return sorted({length * (2 * i + 1) // (2 * count) for i in range(count)}) if length else []


@dataclass(frozen=True)
class AlteredFuture:
    """A Source in which all that was unknown at the close of `as_of` is scrambled or, with `remove`, gone."""

    source: Source
    as_of: date
    remove: bool

    def membership(self) -> Membership:
        return self._members(self.source.membership())

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        market, rng = self.source.load(symbols, start, end, extras), np.random.default_rng(0)
        known = market.rows_through(self.as_of)
        rows = known if self.remove else len(market.dates)
        shock = np.ones((rows, len(market.symbols)))
        shock[known:] = rng.lognormal(0, 0.5, shock[known:].shape)
        splits = [split for split in market.splits if split.day <= self.as_of]
        if not self.remove:
            splits += [Split(symbol, self.as_of + DAY, 3.0) for symbol in market.symbols[::2]]
        return market.with_tables(
            lambda name: getattr(market, name)[:rows] * shock,
            dates=market.dates[:rows],
            splits=tuple(splits),
            membership=self._members(market.membership),
            caps=self._table(market.caps, self.as_of, rng),
            factors=self._table(market.factors, self.as_of - FACTORS_UNPUBLISHED, rng),
        )

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        return self.source.latest_prices(symbols, day) if day <= self.as_of else {}

    def _members(self, membership: Membership) -> Membership:
        """Removed, nobody ever leaves or joins. Changed, half leave tomorrow, and all to come join then."""
        spans, tomorrow = [], self.as_of + DAY
        for number, (symbol, start, end) in enumerate(membership.spans):
            if end <= self.as_of:
                spans.append((symbol, start, end))
            elif start <= self.as_of:
                spans.append((symbol, start, date.max if self.remove or number % 2 else tomorrow))
            elif not self.remove:
                spans.append((symbol, tomorrow, date.max))
        return Membership(tuple(spans))

    def _table(
        self, table: pd.DataFrame | None, known: date, rng: np.random.Generator
    ) -> pd.DataFrame | None:
        if table is None:
            return None
        later = table.index > pd.Timestamp(known)
        if self.remove:
            return table[~later]
        return table * np.where(later[:, None], rng.lognormal(0, 1, table.shape), 1.0)
