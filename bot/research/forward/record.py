"""The live record of a portfolio's present version, and the data for backtests of other dates."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from msgspec.structs import replace

from bot.decision.decider import Decider
from bot.decision.loader import MarketLoader
from bot.research.judgement import present_version
from storage.ledger.database import Ledger
from storage.ledger.records import Equity, Fill, Portfolio, Run
from storage.market import calendar

Shared = dict[Any, Any]  # what one job keeps from one portfolio to the next


@dataclass(frozen=True)
class VersionRecord:
    start: date  # the session of its first rebalance
    runs: list[Run]  # its rebalances
    before: Equity | None  # the close from which a later version carries on
    closes: list[Equity]  # their growth and benchmark start from 1
    fills: list[Fill]


def read_version(ledger: Ledger, portfolio: Portfolio) -> VersionRecord | None:
    """None until the version has rebalanced. The day of a change belongs to the version before."""
    real = [run for run in ledger.runs(portfolio.id, kind="rebalance") if not run.dry_run]
    if not (runs := [run for run in real if run.version == present_version(portfolio)]):
        return None
    start, closes, before = calendar.local_day(runs[0].started_at), ledger.closes(portfolio.id), None
    if runs[0] is not real[0] and (earlier := [close for close in closes if close.day <= start]):
        before = earlier[-1]
        closes = [_from(before, close) for close in closes[len(earlier) :]]
    last = closes[-1].day if closes else date.min
    fills = [fill for fill in ledger.fills(portfolio.id) if start <= calendar.local_day(fill.at) <= last]
    return VersionRecord(start, runs, before, closes, fills)


def _from(base: Equity, close: Equity) -> Equity:
    return replace(
        close,
        total_growth=close.total_growth / base.total_growth,
        benchmark=close.benchmark and close.benchmark / (base.benchmark or 1.0),
    )


def over_dates(decider: Decider, start: date, end: date, shared: Shared, purpose: str) -> Decider:
    """The same strategy on data of its own, which ends at `end`.

    Portfolios that follow one another and differ only in sizing share that data and their selections.
    """
    settings, span = decider.settings, (start - calendar.LONGEST_CLOSURE, end)
    parts = [(a.name, a.code_hash, a.universe, a.strategy.history) for a in decider.allocations]
    key = (span, parts, settings.data, settings.signals, settings.benchmark, settings.regime_window)
    if purpose not in shared or shared[purpose][0] != key:
        shared[purpose] = key, MarketLoader(decider.loader.source, decider.allocations, settings, span), {}
    _, loader, memo = shared[purpose]
    return Decider(decider.allocations, loader, settings, memo)
