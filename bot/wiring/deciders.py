"""A decider for each portfolio. They share one load of the data, and any choice that they have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

from bot.decision.allocations import Allocation, extras_read, load_allocations
from bot.decision.decider import Decider, build_decider, build_loader
from bot.decision.loader import MarketLoader
from bot.decision.sources import open_source
from bot.errors import USER_ERRORS, UsageError
from bot.ledger import open_ledger
from bot.settings import Settings
from bot.trading.trader import NoStrategy
from bot.wiring.watchdog import Watchdog
from storage.errors import DataError
from storage.ledger.records import MAIN
from storage.market import calendar
from storage.market.market import Progress, Source

Dates = tuple[date, date] | None  # those of a run in the past


def only_decider(settings: Settings, progress: Progress | None, dates: Dates) -> Decider | NoStrategy:
    """A strategy that has traded, and whose file has since gone, stops only the next rebalance."""
    source = open_source(settings, progress)
    try:
        return build_decider(settings, source, dates)
    except UsageError, DataError:
        if not (error := lost_strategy(settings)):
            raise
    return no_strategy(settings, source, dates, error)


def no_strategy(
    settings: Settings, source: Source, dates: Dates, error: Exception | None = None
) -> NoStrategy:
    loader = MarketLoader(source, (), settings, dates and (dates[0] - calendar.LONGEST_CLOSURE, dates[1]))
    if dates and not loader.market(dates[0]).rows_through(dates[0]):
        raise UsageError(f"{dates[0]} is out of range: the data has no prices by then.")
    return NoStrategy(loader, error)


def lost_strategy(settings: Settings) -> Exception | None:
    """Why the strategy of the last rebalance no longer loads. None if it does, or another is set."""
    try:
        load_allocations(settings)
    except (UsageError, DataError) as error:
        with open_ledger(settings) as ledger:
            main, named = ledger.named().get(MAIN), settings.public()
            last = main and ledger.last_run(main.id, "rebalance")
        is_same = last and all(last.settings.get(k) == named[k] for k in ("strategy", "weights", "universe"))
        # A plug-in's setting that has changed since may itself be the fault.
        extra = (settings.model_extra or {}).items()
        if last and is_same and all(str(last.settings.get(k)).lower() == str(v).lower() for k, v in extra):
            return error
    return None


def shared_deciders(
    portfolios: Mapping[str, Settings], progress: Progress | None, dates: Dates
) -> dict[str, Decider | NoStrategy | Exception]:
    """One whose strategy does not load is still valued. One whose data does not open gets the error."""
    found: dict[str, Decider | NoStrategy | Exception] = {}
    sources: dict[str, Source] = {}
    groups: dict[Any, dict[str, list[Allocation]]] = defaultdict(dict)
    for name, settings in portfolios.items():
        try:
            source = sources[settings.data] = sources.get(settings.data) or open_source(settings, progress)
            try:
                with Watchdog(settings).watch(name, "load"):
                    allocations = load_allocations(settings)
            except USER_ERRORS as error:
                found[name] = no_strategy(settings, source, dates, error)
            else:
                groups[_load_key(name, settings, allocations, source, dates)][name] = allocations
        except USER_ERRORS as error:
            found[name] = error
    waiting = list(groups.values())
    while waiting:
        group, memo = waiting.pop(), dict[Any, Any]()
        served = [portfolios[name] for name in group]
        try:
            loader = build_loader(
                sources[served[0].data], [a for own in group.values() for a in own], served, dates
            )
        except USER_ERRORS as error:
            found |= dict.fromkeys(group, error)
            waiting += [{name: own} for name, own in group.items() if len(group) > 1]  # whose fault is it?
        else:
            found |= {name: Decider(own, loader, portfolios[name], memo) for name, own in group.items()}
    return {name: found[name] for name in portfolios}


def _load_key(
    name: str, settings: Settings, allocations: Sequence[Allocation], source: Source, dates: Dates
) -> Any:
    """Equal for portfolios that can share a load without the needs of one failing another."""
    day = dates[0] if dates else calendar.last_completed(datetime.now(UTC))
    try:
        wants_all = any(a.universe.symbols(source, day, day) is None for a in allocations)
    except USER_ERRORS:
        return name
    return settings.data, settings.signals, wants_all, "caps" in extras_read(allocations)
