"""Loads the market data that the strategies and the holdings need, once and only when asked."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from bot.decision.allocations import Allocation, extras_read
from bot.decision.renames import join_renamed, with_other_names
from bot.decision.signals import Signals, open_signals
from bot.settings import Settings
from storage.market.market import BENCHMARK, Market, Source
from storage.market.symbols import Rename
from strategies.regime import SPAN

RECENT_SESSIONS = 70  # what the quality gate and the guards look at


def days_for(sessions: int) -> timedelta:
    """Enough calendar days to hold that many sessions."""
    return timedelta(days=int(sessions * 1.47) + 15)


class MarketLoader:
    """With a `span`, one load serves every day in it; otherwise each new day brings a new load."""

    def __init__(
        self,
        source: Source,
        allocations: Sequence[Allocation],
        settings: Settings,
        span: tuple[date, date] | None = None,
        others: Sequence[Settings] = (),
    ) -> None:
        self.source, self.span, served = source, span, [settings, *others]
        self._signals_setting = settings.signals
        self._always = {BENCHMARK}.union(*(each.benchmark_mix for each in served))
        self._extras = extras_read(allocations)
        if span or any(each.cash_yield == "tbills" for each in served):  # a backtest's figures need bills too
            self._extras.add("factors")
        self._allocations = allocations
        self._history = days_for(
            max([RECENT_SESSIONS, *(allocation.strategy.history for allocation in allocations)])
        )
        self._regime_history = days_for(max(each.regime_window for each in served) + SPAN)
        self._market: Market | None = None
        self._benchmark: Market | None = None
        self._renames: tuple[Rename, ...] = ()
        self._asked: set[str] = set()
        self._first, self._last = date.max, date.min
        if span and settings.signals:  # they go with the loader to a sweep's workers
            self.signals = open_signals(settings.signals)

    def market(self, day: date, symbols: Collection[str] = (), since: date | None = None) -> Market:
        """Bars up to `day` at least, for the universes and `symbols`, with history before `since` too."""
        first = min(day, since or day)
        covered = (
            self._first <= first + self._history and day <= self._last and self._asked.issuperset(symbols)
        )
        if self._market is None or not covered or (since is None and day < self._first):
            low, high = self.span or (first, day)
            self._market = self._load(
                min(first, low, self._first), max(day, high, self._last), self._asked.union(symbols)
            )
        return self._market

    def follow(self, renames: tuple[Rename, ...]) -> None:
        """Join the histories of tickers that the broker has renamed."""
        if renames != self._renames:
            self._renames, self._market = renames, None

    @cached_property
    def signals(self) -> Signals | None:
        """Read when first needed. Each live job has a loader of its own, and so reads them afresh."""
        return open_signals(self._signals_setting) if self._signals_setting else None

    @property
    def notes(self) -> tuple[str, ...]:
        return self._market.notes if self._market else ()

    def benchmark(self, as_of: date) -> np.ndarray:
        """SPY's total-return closes through `as_of`, for the regime: it looks further back than any stock."""
        self.market(as_of)
        spy = self._benchmark = self._benchmark or self.source.load(
            [BENCHMARK], self._first - self._regime_history, self._last
        )
        if BENCHMARK not in spy.columns:
            return np.empty(0)
        return spy.adj_close[: spy.rows_through(as_of), spy.columns[BENCHMARK]]

    def _load(self, first: date, last: date, extra: set[str]) -> Market:
        self._benchmark = None
        universes = [
            allocation.universe.symbols(self.source, first, last) for allocation in self._allocations
        ]
        asked = extra.union(self._always, *(symbols or () for symbols in universes))
        asked = with_other_names(asked, self._renames)
        market = self.source.load(
            None if None in universes else sorted(asked), first - self._history, last, self._extras
        )
        market = join_renamed(market, self._renames)
        if "caps" in self._extras:
            market = self._with_snapshot_day(market, first)
        self._first, self._last, self._asked = first, last, asked | market.columns.keys()
        return market

    def _with_snapshot_day(self, market: Market, first: date) -> Market:
        """Caps move by price since their snapshot, which may be older than any bar that is loaded."""
        if market.caps is None or not market.days:
            return market
        taken = [day for day in market.caps.index.date if day <= first]
        if not taken or taken[-1] >= market.days[0]:
            return market
        then = self.source.load(market.symbols, taken[-1] - timedelta(days=5), taken[-1])
        row = np.full(len(market.symbols), np.nan)
        if then.days:
            row[:] = [
                then.close[-1, then.columns[s]] if s in then.columns else np.nan for s in market.symbols
            ]
        blank = np.full_like(row, np.nan)
        return market.with_tables(
            lambda name: np.vstack([row if name == "close" else blank, getattr(market, name)]),
            dates=np.append(np.datetime64(taken[-1]), market.dates),
        )
