"""An account's record in the ledger, in the shape that a comparison needs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pandas as pd

from bot.errors import UsageError
from bot.ledger import find_portfolio
from bot.research import metrics
from bot.research.variants import material, vary
from bot.settings import Settings, setting_name
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.records import Equity, Fill, OrderRecord, Run
from storage.market.calendar import local_day


@dataclass(frozen=True)
class Step:
    """A rebalance, or a flatten, which has no decision."""

    run: Run
    decision: Decision | None
    orders: list[OrderRecord]

    @property
    def day(self) -> date:
        if self.decision:
            return local_day(self.run.started_at)
        return local_day(self.orders[0].sent_at)  # a flatten may be asked for while the market is closed


@dataclass(frozen=True)
class LiveRecord:
    account: str
    closes: list[Equity]
    steps: list[Step]
    fills: list[Fill]

    @cached_property
    def equity(self) -> pd.DataFrame:
        """As a backtest's, with each day's `flow`, and the `paid` returns that leave unpaid dividends out."""
        frame = metrics.equity_frame(self.closes)
        paid = metrics.daily_returns(pd.Series([row.growth for row in self.closes], frame.index))
        return frame.assign(flow=[float(row.flow) for row in self.closes], paid=paid)

    def backtest_settings(self, present: Settings, keep: Collection[str]) -> Settings:
        """The last rebalance's settings, but for those named in `keep`, which stay as they are now."""
        first, last = self.steps[0].run, [step.run for step in self.steps if step.decision][-1]
        recorded = material(last.settings) | {"data": last.settings["data"]}
        # The simulator's own figure, as a capital limit may leave some of it in reserve.
        simulated = first.settings["broker"] == "simulated"
        recorded["starting_cash"] = (
            first.settings["starting_cash"] if simulated else max(first.capital or 1, 1)
        )
        kept = set(map(setting_name, keep))
        # A plug-in's own settings belong to its strategy, and go if another is named.
        known = (Settings.model_fields.keys() if "strategy" in kept else recorded.keys()) - kept
        return vary(
            present, **{k: v for k, v in recorded.items() if k in known}, broker="simulated", dry_run=False
        )


def read_record(ledger: Ledger, account: str | None, name: str | None = None) -> LiveRecord:
    portfolio = find_portfolio(ledger, name, account)
    key, account = (portfolio.id, portfolio.account) if portfolio else ("", "")
    closes = ledger.closes(key)
    runs = [run for run in ledger.runs(key) if not run.dry_run and run.kind != "split"]
    steps = [Step(run, ledger.decision(run.id, scores=False), ledger.orders(run.id)) for run in runs]
    steps = [
        step for step in steps if closes and (step.decision or step.orders) and step.day <= closes[-1].day
    ]
    if not any(step.decision for step in steps):
        raise UsageError(
            "There is nothing to compare yet: that takes a rebalance, and a close recorded after it. "
            "Let `kellybot run` trade, or try `kellybot replay`."
        )
    return LiveRecord(
        account, closes, steps, [f for f in ledger.fills(key) if local_day(f.at) <= closes[-1].day]
    )
