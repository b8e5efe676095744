"""The look-ahead test: a decision must stay the same when all that came after it is changed, or removed."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from datetime import date
from itertools import pairwise

from bot.errors import UsageError
from bot.research.futures import AlteredFuture
from bot.research.watch import Reads, watching
from bot.settings import Settings
from bot.trading import schedule
from bot.trading.decide import Decider
from bot.trading.feed import Feed
from bot.trading.parts import load_parts
from bot.wiring import build_decider
from storage.errors import DataUnavailable
from storage.ledger.records import Decision
from storage.market import calendar
from storage.market.market import Source
from strategies.errors import StrategyError

DATES = 3
Dates = tuple[date, date]  # a decision's last close, and the session that trades it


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
        cadence = load_parts(settings)[0].strategy.cadence
    last = build_decider(settings, source, (start, end)).feed.market(start).days[-1]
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
    parts = load_parts(settings)
    if not any(part.strategy.uses_previous for part in parts):
        steps = steps[-1:]
    feed = Feed(source, parts, settings.regime_window, (steps[0][0], last))
    feed.benchmark(steps[0][0])  # loads all, so that any later reading is the strategy's own
    decider = Decider(parts, feed, settings)
    decision: Decision | None = None
    with watching(reads):
        for as_of, trade_date in steps:
            decision = decider.decide(as_of, trade_date, decision)
    assert decision
    return repr((decision.regime_probabilities, decision.data_hash, [asdict(p) for p in decision.parts]))


def _rebalances(start: date, end: date, cadence: str) -> list[Dates]:
    days = [day for day, _, _ in calendar.sessions(start - schedule.REACH, end)]
    firsts: dict[str, Dates] = {}
    for before, day in pairwise(days):
        if day >= start:
            firsts.setdefault(schedule.period_of(day, cadence), (before, day))
    return list(firsts.values())


def _spread(length: int, count: int) -> Collection[int]:
    """The middles of equal stretches: the very last date has the least future to leak."""
    return sorted({length * (2 * i + 1) // (2 * count) for i in range(count)}) if length else []
