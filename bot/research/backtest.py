"""A backtest: the live trading path on the twin, with its journal in memory."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import pandas as pd

from bot.errors import UsageError
from bot.research import metrics
from bot.research.history import run_history
from bot.settings import Settings
from bot.trading.decide import Decider
from bot.trading.tape import MarketTape
from bot.trading.trader import Trader
from bot.wiring import SimulatedClock, build_decider, build_twin, trading_time
from storage.ledger.journal import MemoryJournal
from storage.ledger.records import Book, Decision, Fill, Run
from storage.market.market import Market, Progress, Source

ACCOUNT = "backtest"


@dataclass(frozen=True)
class Backtest:
    settings: Settings
    market: Market
    journal: MemoryJournal
    book: Book
    deferred: list[date]  # sessions on which a due rebalance had to wait for sound data
    delisted: list[str]  # holdings whose bars stopped for good, and became cash

    @cached_property
    def rebalances(self) -> list[tuple[Run, Decision]]:
        return [(self.journal.runs[run_id], decision) for run_id, decision in self.journal.decisions.items()]

    @cached_property
    def equity(self) -> pd.DataFrame:
        return metrics.equity_frame(self.journal.equity)

    @property
    def fills(self) -> list[Fill]:
        return self.journal.fills

    def summary(self) -> dict[str, Any]:
        """The figures that `backtest --json` prints."""
        decisions = [decision for _, decision in self.rebalances]
        return {
            "strategy": self.settings.strategy,
            "start": self.journal.equity[0].day,
            "end": self.journal.equity[-1].day,
            **metrics.summarise(self.equity, self.fills),
            "parts": self.book.profits,
            "members_priced": sum(d.priced for d in decisions) / max(sum(d.members for d in decisions), 1),
            "delisted": self.delisted,
            "deferred": self.deferred,
            "fallbacks": sum(bool(part.fallback) for d in decisions for part in d.parts),
            "halted": pause.reason if (pause := self.journal.pause()) else None,
            "notes": list(self.market.notes),
            "rebalances": [
                {"date": run.started_at.date(), "as_of": d.as_of, "regime": d.regime, "targets": run.targets}
                for run, d in self.rebalances
            ],
        }


def run_backtest(
    settings: Settings,
    start: date,
    end: date,
    *,
    source: Source | None = None,
    decider: Decider | None = None,
    progress: Progress | None = None,
    workers: int | None = None,
) -> Backtest:
    """Trades at the first open on or after `start`, and ends at the last close on or before `end`.

    Hand in a `decider` to share loaded data and decisions between runs.
    """
    decider = decider or build_decider(settings, source, (start, end))
    clock, journal = SimulatedClock(trading_time(start, settings)), MemoryJournal()
    twin = build_twin(settings, MarketTape(decider.feed, hindsight=True), clock, ACCOUNT)
    trader = Trader(twin, journal, decider, settings)
    outcomes = run_history(trader, clock, start, end, daily=False, progress=progress, workers=workers)
    book = journal.book(ACCOUNT)
    if not book or not journal.equity:
        cause = next(iter(journal.alerts().values()), None)
        raise UsageError(f"Nothing could be traded from {start} to {end}. {cause.text if cause else ''}")
    return Backtest(
        settings,
        decider.feed.market(start),
        journal,
        book,
        [day for day, outcome in outcomes.items() if outcome.status == "deferred"],
        [str(payment.symbol) for payment in twin.payments(start) if payment.kind == "delisting"],
    )
