"""The look-ahead test: a decision must stay the same when all that came after it is changed, or removed."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from itertools import pairwise

from bot.decision.allocations import load_allocations
from bot.decision.decider import Decider, Past, build_decider
from bot.decision.loader import MarketLoader
from bot.decision.signals import Signals
from bot.errors import UsageError
from bot.research.audit.altered import AlteredFuture, LoadedOnce, OtherLevels, altered_signals
from bot.research.audit.watch import Reads, watching
from bot.settings import Settings
from bot.trading import schedule
from storage.errors import DataUnavailable
from storage.ledger.decisions import Decision
from storage.market import calendar
from storage.market.market import Source
from storage.wording import some
from strategies.errors import StrategyError

DATES = 3
Dates = tuple[date, date]  # a decision's last close, and the session that trades it
SAME = 1e-6  # the share of equity by which rounding may move a target


@dataclass(frozen=True)
class LookAhead:
    dates: list[date]  # the last closes of the decisions tested
    failures: list[str]
    warnings: list[str] = field(default_factory=list)  # what the test cannot vouch for
    uses_levels: bool = False  # the picks depend on the level of prices or of share volumes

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
        allocations = load_allocations(settings)
    reads.note_kept(allocations)
    decider = build_decider(settings, source, (start, end))
    market, rebalances = decider.loader.market(start), _rebalances(start, end, decider.cadence)
    remembers = any(allocation.strategy.uses_previous for allocation in allocations)
    tested, failures, uses_levels, members = [], [], False, set()
    for index in _spread(len(rebalances), count):
        probe = Probe(
            settings, LoadedOnce(source), decider.loader.signals, [rebalances[index]], market.days[-1], reads
        )
        with_memory = replace(probe, steps=rebalances[max(index - 1, 0) : index + 1])
        try:
            truth = [] if remembers else probe.decide()
            if remembers or any(part.state is not None for part in truth[0].parts):
                probe, truth = with_memory, with_memory.decide()
        except DataUnavailable:  # the bot would have deferred: there is no decision to test
            continue
        finally:
            done()
        tested.append(probe.as_of)
        failures += probe.leaks(truth)
        uses_levels = uses_levels or (not failures and probe.uses_levels(truth))
        members |= {s for part in allocations for s in market.resolve(part.members(market, *probe.steps[-1]))}
    if not tested:
        raise UsageError(f"No decision could be made from {start} to {end}. Choose other dates.")
    failures += [f"The strategy reads {path} itself, and so can see every date." for path in reads.inside]
    warnings = []
    if reads.outside:
        warnings.append(f"The strategy reads {some(reads.outside, 3)}, which the test cannot check.")
    if uses_levels and (unlisted := sorted(members & market.splits_unlisted)):
        warnings.append(
            f"Its picks depend on price or volume levels, and the data lists no splits for "
            f"{some(unlisted, 3)}. Adjusted prices are low where a stock later soared."
        )
    return LookAhead(tested, failures, warnings, uses_levels)


@dataclass(frozen=True)
class Probe:
    """One rebalance, decided again on altered data. A strategy with a memory makes the one before it too."""

    settings: Settings
    source: Source
    signals: Signals | None
    steps: list[Dates]
    last: date  # of the data
    reads: Reads

    @property
    def as_of(self) -> date:
        return self.steps[-1][0]

    def leaks(self, truth: list[Decision]) -> list[str]:
        for how in ("changed", "removed"):
            with suppress(StrategyError, DataUnavailable):  # it did decide while the future was there
                if _text(self.decide_with_future(removed=how == "removed")) == _text(truth):
                    continue
            if _text(self.decide()) != _text(truth):
                return [
                    f"Two decisions on the same data to {self.as_of} differ: "
                    "seed the strategy's random numbers."
                ]
            return [f"The decision on data to {self.as_of} differs when later data is {how}."]
        return []

    def uses_levels(self, truth: list[Decision]) -> bool:
        try:
            rescaled = replace(self, source=OtherLevels(self.source, self.as_of.toordinal())).decide()
        except StrategyError, DataUnavailable:
            return True
        return any(
            abs(one.targets.get(symbol, 0) - other.targets.get(symbol, 0)) > SAME
            for one, other in zip(truth, rescaled, strict=True)
            for symbol in {*one.targets, *other.targets}
        )

    def decide_with_future(self, *, removed: bool) -> list[Decision]:
        signals = self.signals and altered_signals(self.signals, self.as_of, removed)
        return replace(self, source=AlteredFuture(self.source, self.as_of, removed), signals=signals).decide()

    def decide(self) -> list[Decision]:
        """Nothing but the loaded data is kept from another call."""
        allocations, first = load_allocations(self.settings), self.steps[0][0]
        loader = MarketLoader(self.source, allocations, self.settings, (first, self.last))
        loader.signals = self.signals
        loader.benchmark(first)  # loads all, so that any later reading is the strategy's own
        decider, decisions = Decider(allocations, loader, self.settings), list[Decision]()
        with watching(self.reads):
            for as_of, trade_date in self.steps:
                past = Past(decisions[:], decisions[-1].targets if decisions else {})
                decisions.append(decider.decide(as_of, trade_date, past))
        return decisions


def _text(decisions: list[Decision]) -> str:
    """As text, NaN equals itself."""
    return repr(
        [(d.regime_probabilities, d.data_hash, [asdict(part) for part in d.parts]) for d in decisions]
    )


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
