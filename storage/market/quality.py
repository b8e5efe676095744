"""The quality gate that data passes before each decision, and a survey of its whole history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from storage.market import calendar
from storage.market.market import BENCHMARK, Market
from storage.wording import some

WEEK, MONTH, YEAR = 5, 23, 252  # sessions; MONTH covers the time since a monthly decision
JUMP = 0.3
MOST_FAILING = 0.1
SCREENED_AT_ONCE = 64  # rows, to keep scratch memory small
_SCREENED = WeakKeyDictionary[Market, np.ndarray]()


@dataclass(frozen=True)
class Quality:
    sound: list[str]  # in the market's spelling and the order asked for
    bad: dict[str, str]  # the rest, with why: neither bought nor sold
    warnings: dict[str, str]  # sound, but worth a look, such as a jump
    defer: str | None  # why no decision should be made on this data


def check(market: Market, symbols: Sequence[str], as_of: date) -> Quality:
    """Judge `symbols`, and SPY unless the source has none, on bars up to `as_of`: never on later ones."""
    stop, columns = market.rows_through(as_of), market.columns
    lost = BENCHMARK not in columns and BENCHMARK in market.failed
    if not stop or market.days[stop - 1] != as_of or lost:
        ends = f" (its last is on {market.days[stop - 1]})" if stop and not lost else ""
        whose = "" if BENCHMARK in market.unknown else f" for {BENCHMARK}"
        why = f"the data has no bar{whose} on {as_of}{ends}"
        return Quality([], dict.fromkeys(symbols, f"no bar on {as_of}"), {}, why)

    eventful = set(np.flatnonzero(_eventful(market)[max(stop - MONTH - 1, 0) : stop].any(axis=0)).tolist())
    doubtful = [columns[s] for s in (*symbols, BENCHMARK) if columns.get(s) in eventful]
    recent = _Recent(market, as_of, doubtful) if doubtful else None
    (faults, fresh), oddities = (recent.faults(), recent.oddities()) if recent else (({}, set()), {})
    bad, failing = {}, []
    for symbol in symbols:
        column = columns.get(symbol)
        if column is None or column in faults:
            if failed := symbol in market.failed:
                bad[symbol] = "its download failed"
            else:
                bad[symbol] = "no prices" if column is None else faults[column]
            if failed or column in fresh:
                failing.append(symbol)
    sound = market.resolve(symbol for symbol in symbols if symbol not in bad)
    warnings = {market.symbols[c]: why for c, why in oddities.items() if c not in faults}

    # Symbols that have long had no prices are a gap in coverage, which waiting will not close.
    defer, live = None, len(sound) + len(failing)
    if columns.get(BENCHMARK) in faults:
        defer = f"{BENCHMARK}, the benchmark, has bad data: {faults[columns[BENCHMARK]]}"
    elif len(failing) > MOST_FAILING * live:
        defer = f"{len(failing)} of {live} symbols failed to download or went bad this week: {some(failing)}"
    elif symbols and not sound:
        defer = f"none of the symbols has sound prices on {as_of}"
    return Quality(sound, bad, warnings, defer)


def _eventful(market: Market) -> np.ndarray:
    """By row and column, whether the bar could give `_Recent` anything to find. Few do."""
    if market not in _SCREENED:
        close, adjusted, found = market.close, market.adj_close, np.ones(market.close.shape, bool)
        for first in range(WEEK, len(found), SCREENED_AT_ONCE):
            stop = min(first + SCREENED_AT_ONCE, len(found))
            now, before, week_ago = (slice(first - back, stop - back) for back in (0, 1, WEEK))
            with np.errstate(divide="ignore", invalid="ignore"):
                calm = np.abs(adjusted[now] / adjusted[before] - 1) <= JUMP
            moving = (close[now] != close[before]) | (close[now] != close[week_ago])
            found[now] = ~(calm & moving & _is_priced(close[now], adjusted[now]))
        for bar in market.unconfirmed:  # it looked otherwise then
            if bar.symbol in market.columns:
                found[market.rows_through(bar.day) - 1, market.columns[bar.symbol]] = True
        _SCREENED[market] = found
    return _SCREENED[market]


def _is_priced(close: np.ndarray, adjusted: np.ndarray) -> np.ndarray:
    return (close > 0) & (adjusted > 0) & np.isfinite(close + adjusted)


class _Recent:
    """The last month of some columns. Findings are keyed by the market's column."""

    def __init__(self, market: Market, as_of: date, columns: list[int]) -> None:
        picked = np.array(columns, dtype=int)
        self.market, self.columns = market, columns
        self.days = market.days[: market.rows_through(as_of)][-MONTH - 1 :]
        self.close = market.as_seen("close", as_of, MONTH + 1, picked)
        self.adjusted = market.as_seen("adj_close", as_of, MONTH + 1, picked)
        self.priced = _is_priced(self.close, self.adjusted)
        week = self.close[-WEEK - 1 :]
        self.flat = (week == week[-1]).all(axis=0) & (len(week) > WEEK)
        self.untraded = (market.as_seen("volume", as_of, WEEK, picked) == 0).all(axis=0)
        # A mutual fund never reports a trade.
        self.untraded[self.untraded] = (market.as_seen("volume", as_of, YEAR, picked[self.untraded]) > 0).any(
            axis=0
        )

    def faults(self) -> tuple[dict[int, str], set[int]]:
        """Why each bad column is bad, and which of them went bad within the last week."""
        days, faults, fresh = self.days, {}, set()
        for i in np.flatnonzero(self.flat & self.untraded).tolist():
            faults[self.columns[i]] = "stale: no trade and no change in price for a week"
        last = len(days) - 1 - self.priced[::-1].argmax(axis=0)
        for i in np.flatnonzero(~self.priced[-1]).tolist():
            ever = self.priced[last[i], i]
            faults[self.columns[i]] = f"no bar since {days[last[i]]}" if ever else f"no bar on {days[-1]}"
            if ever and last[i] >= len(days) - 1 - WEEK:
                fresh.add(self.columns[i])
        columns = self.market.columns
        for fault in self.market.faults:
            if (
                fault.outcome == "missing"
                and fault.day <= days[-1] <= fault.last
                and columns.get(fault.symbol) in faults
            ):
                faults[columns[fault.symbol]] = f"a bad bar on {fault.day}"
        return faults, fresh

    def oddities(self) -> dict[int, str]:
        """Real prices do these things too, so they block nothing."""
        found = {self.columns[i]: "its price has not changed for a week" for i in np.flatnonzero(self.flat)}
        prices = self.adjusted
        if not self.priced.all():
            prices = pd.DataFrame(np.where(self.priced, prices, np.nan)).ffill().to_numpy()
        gaps = (~self.priced & (prices > 0)).sum(axis=0)
        for i in np.flatnonzero(gaps).tolist():
            found[self.columns[i]] = f"{gaps[i]} of its last {len(self.days)} bars are missing"
        moves = prices[1:] / prices[:-1] - 1
        for row, i in np.argwhere(np.abs(moves) > JUMP).tolist():
            found[self.columns[i]] = f"moved {moves[row, i]:+.0%} on {self.days[row + 1]}"
        return found


@dataclass(frozen=True)
class Survey:
    jumps: list[tuple[str, date, float]]  # the largest first
    gaps: dict[str, int]  # sessions without a bar, between a symbol's first and last; the most first


def survey(market: Market) -> Survey:
    days = [day for day, _, _ in calendar.sessions(market.days[0], market.days[-1])]
    session = np.searchsorted(np.array(days, dtype="datetime64[D]"), market.dates)
    jumps, gaps = [], {}
    for column, symbol in enumerate(market.symbols):
        rows = np.flatnonzero(market.adj_close[:, column] > 0)
        prices = market.adj_close[rows, column]
        moves = prices[1:] / prices[:-1] - 1
        jumps += [
            (symbol, market.days[rows[i + 1]], moves.item(i)) for i in np.flatnonzero(abs(moves) > JUMP)
        ]
        if missing := int((np.diff(session[rows]) - 1).clip(min=0).sum()):
            gaps[symbol] = missing
    return Survey(
        sorted(jumps, key=lambda jump: -abs(np.log1p(jump[2]))),
        dict(sorted(gaps.items(), key=lambda g: -g[1])),
    )
