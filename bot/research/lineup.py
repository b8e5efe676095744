"""Backtests beside their controls, as the one table that the terminal and the page both show."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bot.formats import MISSING, money, number, percent
from bot.research import caveats, metrics
from bot.research.audit.lookahead import LookAhead, check_lookahead
from bot.research.backtest import Backtest
from bot.research.controls import control_key, diluted, equal_weight
from bot.research.edge import MIN_SESSIONS
from bot.research.verdict import Verdict, judge

CHEAP = 6000  # orders: a control with no more than these adds a moment to a backtest
FULLY_INVESTED = 0.97
EQUAL, MATCHED = "equal weight", "at same exposure"
YEARLY_RATES = ("volatility", "sharpe", "sortino", "turnover", "tracking_error")
COLUMNS = {
    "total_return": ("Return", lambda value: percent(value, signed=True)),
    "cagr": ("A year", lambda value: percent(value, signed=True)),
    "volatility": ("Volatility", percent),
    "sharpe": ("Sharpe", number),
    "sortino": ("Sortino", number),
    "max_drawdown": ("Drawdown", percent),
    "exposure": ("Invested", lambda value: MISSING if value is None else f"{value:z.0%}"),
    "turnover": ("Turnover", lambda value: MISSING if value is None else f"{value:.0%}"),
    "costs": ("Costs", lambda value: MISSING if value is None else money(round(value))[:-3]),
    "tracking_error": ("Tracking error", percent),
    "correlation": ("Correlation", number),
}


@dataclass(frozen=True)
class Lineup:
    results: Mapping[str, Backtest]
    controls: Mapping[str, Backtest]  # by the same names; strategies of one universe share one

    @cached_property
    def summaries(self) -> dict[str, dict[str, Any]]:
        return {name: result.figures() for name, result in self.results.items()}

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """For each strategy that has a control."""
        return {name: _verdict(self.results[name], control) for name, control in self.controls.items()}

    @property
    def warnings(self) -> list[str]:
        return caveats.caveats_of_all(self.summaries, caveats.warnings)

    @property
    def notes(self) -> list[str]:
        return caveats.caveats_of_all(self.summaries, caveats.notes)

    @property
    def same_dates(self) -> bool:
        return len({(result.start, result.end) for result in self.results.values()}) == 1

    @cached_property
    def control_names(self) -> dict[str, Backtest]:
        """Each control once. Among several, a name begins with what tells it apart."""
        return {label: self.controls[owner] for label, owner in self._control_owners.items()}

    @cached_property
    def matched(self) -> dict[str, pd.DataFrame]:
        """By strategy that held cash: the daily `returns` and `excess` of equal weight at its exposure."""
        return {
            name: diluted(control, self.results[name])
            for name, control in self.controls.items()
            if 0 < self.summaries[name]["exposure"] < FULLY_INVESTED
        }

    @cached_property
    def benchmarks(self) -> dict[str, Backtest]:
        """Each benchmark once for each span of dates, with a backtest that holds its returns."""
        firsts = _firsts(self.results, lambda result: (result.benchmark, result.start, result.end))
        return {
            r.benchmark if self.same_dates else f"{r.benchmark}, {r.start} to {r.end}": r
            for r in firsts.values()
            if r.has_benchmark
        }

    def figures(self) -> dict[str, dict[str, Any]]:
        """By row of the table. Each has its own `start`, `end` and `sessions`."""
        rows = {name: self.summaries[name] | _span(result) for name, result in self.results.items()}
        for label, owner in self._control_owners.items():
            control, cash = self.controls[owner], self.results[owner].settings.starting_cash
            rows[label] = metrics.summarise(control.equity, control.fills) | _span(control)
            rows[label]["costs"] *= float(cash / control.settings.starting_cash)
        for name, matched in self.matched.items() if len(self.results) == 1 else ():
            own = {"exposure": rows[name]["exposure"]} | _span(self.results[name])
            rows[MATCHED] = metrics.performance(matched["returns"], matched["excess"]) | own
        for label, result in self.benchmarks.items():
            figures = metrics.performance(
                result.equity["benchmark_returns"], result.equity["benchmark_excess_returns"]
            )
            rows[f"{label} (benchmark)" if label in rows else label] = (
                figures | {"exposure": 1.0} | _span(result)
            )
        return rows

    def table(self, keys: Sequence[str] = tuple(COLUMNS)) -> list[list[str]]:
        """A header, then a row for each strategy and control. A column with nothing to show is left out."""
        rows = {name: shown(row) for name, row in self.figures().items()}
        keys = [key for key in keys if any(row.get(key) is not None for row in rows.values())]
        cells = [[name, *(COLUMNS[key][1](row.get(key)) for key in keys)] for name, row in rows.items()]
        return [["", *(COLUMNS[key][0] for key in keys)], *cells]

    @cached_property
    def _control_owners(self) -> dict[str, str]:
        """By each control's name, the first strategy that has it."""
        firsts = _firsts(self.controls, id)
        if len(firsts) == 1 and len(self.controls) == len(self.results):
            return {EQUAL: next(iter(firsts))}
        universes = {
            " + ".join(allocation.universe.name for allocation in control.decider.allocations): owner
            for owner, control in firsts.items()
        }
        if len(universes) == len(firsts) and not {"list", "all"} & universes.keys():
            return {f"{universe}: {EQUAL}": owner for universe, owner in universes.items()}
        return {f"{owner}: {EQUAL}": owner for owner in firsts}


def shown(figures: dict[str, Any]) -> dict[str, Any]:
    """A row of `Lineup.figures` without the yearly rates that a few weeks cannot support."""
    return figures | dict.fromkeys(YEARLY_RATES if figures["sessions"] < MIN_SESSIONS else ())


def line_up(results: Sequence[Backtest] | Mapping[str, Backtest], *, only_cheap: bool = False) -> Lineup:
    """Runs equal weight once for each universe; with `only_cheap`, only where that takes a moment."""
    named = dict(results) if isinstance(results, Mapping) else _named(results)
    controls, done = {}, {}
    for name, result in named.items():
        months = (result.end - result.start).days / 30 + 1
        if only_cheap and months * result.rebalances[-1][1].priced > CHEAP:
            continue
        if (key := control_key(result)) not in done:
            done[key] = equal_weight(result)
        controls[name] = done[key]
    return Lineup(named, controls)


def _verdict(result: Backtest, control: Backtest) -> Verdict:
    """No page or table says `edge` before the look-ahead test has had its say."""
    verdict = judge(result, control)
    if verdict.key != "edge":
        return verdict
    if result.tuned:
        return replace(
            verdict, lookahead=LookAhead([], [], ["Its settings were chosen on these same dates."])
        )
    test = check_lookahead(result.settings, result.decider.loader.source, result.start, result.end)
    return replace(verdict, lookahead=test)


def _firsts(results: Mapping[str, Backtest], key: Callable[[Backtest], Hashable]) -> dict[str, Backtest]:
    """The first of each kind."""
    names: dict[Hashable, str] = {}
    for name, result in results.items():
        names.setdefault(key(result), name)
    return {name: results[name] for name in names.values()}


def _span(result: Backtest) -> dict[str, Any]:
    return {"start": result.start, "end": result.end, "sessions": len(result.returns)}


def _named(results: Sequence[Backtest]) -> dict[str, Backtest]:
    names = [result.name for result in results]
    return {
        f"{result.name} {place}" if names.count(result.name) > 1 else result.name: result
        for place, result in enumerate(results, 1)
    }
