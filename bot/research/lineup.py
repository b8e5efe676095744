"""Backtests beside their controls, as the one table that the terminal and the page both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bot.formats import MISSING, money, number, percent
from bot.research import metrics
from bot.research.backtest import Backtest
from bot.research.controls import at_exposure, equal_weight

CHEAP = 6000  # orders: a control with no more than these adds a moment to a backtest
FULLY_INVESTED = 0.97
EQUAL, MATCHED = "equal weight", "at same exposure"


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
        return {name: result.summary() for name, result in self.results.items()}

    @cached_property
    def control_names(self) -> dict[str, Backtest]:
        """Each control once, under a name that says whose it is if there are several."""
        owners = {id(control): name for name, control in reversed(list(self.controls.items()))}
        whose = len(owners) > 1 or len(self.controls) < len(self.results)
        return {f"{EQUAL} for {n}" if whose else EQUAL: self.controls[n] for n in reversed(owners.values())}

    def figures(self) -> dict[str, dict[str, Any]]:
        rows = dict(self.summaries)
        for name, control in self.control_names.items():
            rows[name] = metrics.summarise(control.equity, control.fills)
            rows[name]["costs"] *= float(self._first.settings.starting_cash / control.settings.starting_cash)
        (name, first), *others = self.summaries.items()
        if not others and self.controls and 0 < first["exposure"] < FULLY_INVESTED:
            matched = at_exposure(self.controls[name], self._first)
            rows[MATCHED] = metrics.performance(matched) | {"exposure": first["exposure"]}
        return rows | {"SPY": first["benchmark"] | {"exposure": 1.0}}

    def table(self, keys: Sequence[str] = tuple(COLUMNS)) -> list[list[str]]:
        """A header, then a row for each strategy and control."""
        rows = [[name, *(COLUMNS[k][1](row.get(k)) for k in keys)] for name, row in self.figures().items()]
        return [["", *(COLUMNS[key][0] for key in keys)], *rows]

    @property
    def _first(self) -> Backtest:
        return next(iter(self.results.values()))


def line_up(results: Sequence[Backtest] | Mapping[str, Backtest], *, only_cheap: bool = False) -> Lineup:
    """Runs equal weight once for each universe; with `only_cheap`, only where that takes a moment."""
    named = dict(results) if isinstance(results, Mapping) else _named(results)
    controls, done = {}, {}
    for name, result in named.items():
        months = (result.end - result.start).days / 30 + 1
        if only_cheap and months * result.rebalances[-1][1].priced > CHEAP:
            continue
        settings, universes = (
            result.settings,
            tuple((p.universe, p.share) for p in result.decider.allocations),
        )
        key = (universes, result.start, result.end, settings.data, settings.cost_bps, settings.rebalance_day)
        if key not in done:
            done[key] = equal_weight(result)
        controls[name] = done[key]
    return Lineup(named, controls)


def _named(results: Sequence[Backtest]) -> dict[str, Backtest]:
    names = [result.name for result in results]
    return {
        f"{result.name} {place}" if names.count(result.name) > 1 else result.name: result
        for place, result in enumerate(results, 1)
    }
