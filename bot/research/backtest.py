"""A backtest: the live trading path on the simulator, with its journal in memory."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any

import pandas as pd

from bot.decision.decider import Decider, build_decider
from bot.research import metrics
from bot.research.unheld import unheld
from bot.settings import Settings
from bot.simulation.history import simulate
from storage.ledger.decisions import Decision
from storage.ledger.journal import MemoryJournal
from storage.ledger.records import Fill, Run
from storage.market.market import SYNTHETIC, Market, Progress, Source
from strategies.series import YEAR

# A fund of a whole market owes nothing to having been picked among survivors.
FUNDS = "SPY VOO IVV VTI VT RSP QQQ DIA IWM EFA EEM VEA VWO VXUS AGG BND TLT IEF SHY TIP LQD BIL GLD VNQ"
INDEX_FUNDS = frozenset(FUNDS.split())


@dataclass(frozen=True, repr=False)
class Backtest:
    settings: Settings
    decider: Decider
    market: Market
    journal: MemoryJournal
    profits: dict[str, float]  # by part of a blend
    deferred: list[date]  # sessions on which a due rebalance had to wait for sound data
    delisted: list[str]  # holdings whose bars stopped for good, and became cash
    tuned: bool = False  # its settings were chosen for how they did on these same dates

    def __repr__(self) -> str:
        return f"<Backtest of {self.name}, {self.start} to {self.end}>"

    @property
    def name(self) -> str:
        """The strategy, with a plug-in's name in place of its path."""
        return " + ".join(
            p.name if p.share == 1 else f"{p.name} {p.share * 100:g}%" for p in self.decider.allocations
        )

    @property
    def start(self) -> date:
        return self.journal.equity[0].day

    @property
    def end(self) -> date:
        return self.journal.equity[-1].day

    @cached_property
    def rebalances(self) -> list[tuple[Run, Decision]]:
        return [(self.journal.runs[run_id], decision) for run_id, decision in self.journal.decisions.items()]

    @cached_property
    def equity(self) -> pd.DataFrame:
        frame = metrics.equity_frame(self.journal.equity)
        return metrics.with_excess(frame, self.market.factors, self.settings.cash_yield)

    @property
    def returns(self) -> pd.Series:
        return self.equity["returns"]

    @property
    def excess_returns(self) -> pd.Series:
        return self.equity["excess_returns"]

    @property
    def benchmark(self) -> str:
        return self.settings.benchmark

    @property
    def has_benchmark(self) -> bool:
        return bool(self.equity["benchmark"].notna().all())

    @property
    def hindsight(self) -> str | None:
        """The kind of universe, if its stocks may have been chosen after the start: large50, or list."""
        if SYNTHETIC in self.market.notes:
            return None
        universes = [allocation.universe for allocation in self.decider.allocations]
        if any(universe.name == "large50" for universe in universes):
            return "large50"
        return "list" if any(u.name == "all" or set(u.fixed) - INDEX_FUNDS for u in universes) else None

    @property
    def fills(self) -> list[Fill]:
        return self.journal.fills

    @cached_property
    def targets(self) -> pd.DataFrame:
        """A row per rebalance and a column per symbol."""
        days = pd.DatetimeIndex([run.started_at.date() for run, _ in self.rebalances], name="date")
        return pd.DataFrame([run.targets for run, _ in self.rebalances], days, dtype=float).fillna(0.0)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """A row per fill."""
        rows = [(f.at.date(), f.symbol, f.side, f.quantity, f.value, f.fee) for f in self.fills]
        frame = pd.DataFrame(rows, columns=["date", "symbol", "side", "quantity", "value", "fee"])
        return frame.astype({"date": "datetime64[s]", "quantity": float, "value": float, "fee": float})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each probability that a scoring strategy gave, held or not."""
        rows = [
            (decision.as_of, part.name, symbol, probability, part.targets.get(symbol, 0.0))
            for _, decision in self.rebalances
            for part in decision.parts
            if not part.hold
            for symbol, probability in (part.probabilities or {}).items()
        ]
        frame = pd.DataFrame(rows, columns=["as_of", "part", "symbol", "probability", "target"])
        return frame.astype({"as_of": "datetime64[s]"})

    def summary(self) -> dict[str, Any]:
        """What `backtest --json` prints."""
        # To fit a regime for every session, only to print it, would take as long as the backtest.
        shown = self.decider.cadence != "daily" or any(
            p.scale < 1 for _, d in self.rebalances for p in d.parts
        )
        rebalances = [
            {
                "date": run.started_at.date(),
                "as_of": d.as_of,
                "regime": d.regime if shown else None,
                "targets": run.targets,
            }
            for run, d in self.rebalances
        ]
        return self.figures() | {"rebalances": rebalances}

    def figures(self) -> dict[str, Any]:
        """The summary without its list of rebalances."""
        decisions = [decision for _, decision in self.rebalances]
        fallbacks = Counter(part.fallback for d in decisions for part in d.parts if part.fallback)
        return {
            "strategy": self.settings.strategy,
            "start": self.start,
            "end": self.end,
            **metrics.summarise(self.equity, self.fills),
            "parts": self.profits,
            "members_priced": sum(d.priced for d in decisions) / max(sum(d.members for d in decisions), 1),
            "fixed_universe": not all(part.universe.is_dated for part in self.decider.allocations),
            "hindsight": self.hindsight,
            "bill_rate": None if self.market.factors is None else float(self.equity["bills"].mean() * YEAR),
            "regime_scaled": sum(
                any(p.scale < 1 and p.targets and not p.hold for p in d.parts) for d in decisions
            ),
            "unheld": unheld(self.rebalances, self.decider.allocations),
            "faults": [fault.listed() for fault in self.market.faults],
            "delisted": self.delisted,
            "deferred": self.deferred,
            "fallbacks": fallbacks.total(),
            "fallback_reasons": dict(fallbacks),
            "halted": pause.reason if (pause := self.journal.pause()) else None,
            "notes": list(self.market.notes),
            "warnings": {
                symbol: why
                for before, decision in pairwise(decisions)
                for symbol, why in decision.warnings.items()
                if symbol in before.targets
            },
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
    days: Mapping[date, Settings] | None = None,
) -> Backtest:
    """Trades at the first open on or after `start`, and ends at the last close on or before `end`.

    Hand in a `decider` to share loaded data and decisions between runs. With `days`, it rebalances on just
    those sessions, and plans each one's orders under the settings given for it.
    """
    decider = decider or build_decider(settings, source, (start, end))
    done = simulate(settings, decider, start, end, progress=progress, workers=workers, days=days)
    return Backtest(settings, decider, decider.loader.market(start), *done)
