"""The tear sheet: one or more backtests beside their controls, with how far each can be trusted."""

from calendar import month_abbr
from collections.abc import Container
from datetime import date
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from bot.reports import charts
from bot.reports.charts import Curve
from bot.reports.page import GREY, INK, REGIME_COLOURS, colour, write_page
from bot.reports.pictures import strategy_drawings
from bot.reports.sources import describe_run
from bot.research import metrics
from bot.research.backtest import Backtest
from bot.research.factors import MIN_MONTHS, fit_factors
from bot.research.forecasts import judge_forecasts
from bot.research.lineup import EQUAL, MATCHED, Lineup, shown
from bot.research.significance import sharpe_interval
from storage.market import calendar
from storage.market.market import SYNTHETIC

if TYPE_CHECKING:  # it loads joblib
    from bot.research.sweep.walk_forward import WalkForward

DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")


class Cell(NamedTuple):
    """A month's or a year's return."""

    value: float
    partial: bool  # the backtest lacks some of its sessions


def write_tearsheet(path: Path, lineup: Lineup, *, walk_forward: WalkForward | None = None) -> None:
    colours = {name: colour(place) for place, name in enumerate(lineup.results)}
    sheets = [_sheet(name, lineup, shade) for name, shade in colours.items()]
    ours = {sheet["name"]: sheet["curve"] for sheet in sheets}
    benchmarks = {
        _apart(name, ours): _benchmark_curve(result, dash)
        for (name, result), dash in zip(lineup.benchmarks.items(), cycle(DASHES))
    }
    controls = {
        name: Curve(control.returns, {"color": GREY, "width": 1.4, "dash": dash})
        for (name, control), dash in zip(lineup.control_names.items(), cycle(DASHES))
    }
    folds = []
    if walk_forward:
        folds = [charts.day_mark(fold.start) for fold in walk_forward.folds[1:]]
        sheets[0]["facts"]["Settings"] = "chosen for each fold"
    write_page(
        path,
        "tearsheet.html",
        synthetic=any(SYNTHETIC in result.market.notes for result in lineup.results.values()),
        notes=[note for note in lineup.notes if note != SYNTHETIC],
        lineup=lineup,
        walk_forward=walk_forward,
        sheets=sheets,
        colours=colours,
        shared=_shared([sheet["facts"] for sheet in sheets]),
        growth=charts.growth(ours | controls | benchmarks, folds),
        drawdowns=charts.drawdowns(ours | benchmarks),
        is_long=charts.is_long(ours),
        regimes=REGIME_COLOURS,
        min_months=MIN_MONTHS,
    )


def _benchmark_curve(result: Backtest, dash: str = "solid") -> Curve:
    return Curve(result.equity["benchmark_returns"], {"color": INK, "width": 1.2, "dash": dash})


def _apart(benchmark: str, taken: Container[str]) -> str:
    return f"{benchmark} (benchmark)" if benchmark in taken else benchmark


def _shared(facts: list[dict[str, str]]) -> dict[str, str]:
    return {name: fact for name, fact in facts[0].items() if all(other.get(name) == fact for other in facts)}


def _sheet(name: str, lineup: Lineup, shade: str) -> dict[str, Any]:
    """All that the page says of one strategy."""
    result, control = lineup.results[name], lineup.controls[name]
    curves = {
        name: Curve(result.returns, {"color": shade, "width": 2.2}),
        EQUAL: Curve(control.returns, {"color": GREY, "width": 1.4}),
    }
    if name in lineup.matched:
        curves[MATCHED] = Curve(lineup.matched[name]["returns"], {"color": GREY, "width": 1.4, "dash": "dot"})
    if result.has_benchmark:
        curves[_apart(result.benchmark, curves)] = _benchmark_curve(result)
    bands = charts.regime_bands(result)
    factors, months = result.market.factors, sorted(set(result.equity.index.month))
    return {
        "name": name,
        "colour": shade,
        "benchmark": result.benchmark if result.has_benchmark else None,
        "summary": shown(lineup.summaries[name] | {"sessions": len(result.returns)}),
        "control": metrics.performance(control.returns, control.excess_returns),
        "verdict": lineup.verdicts[name],
        "facts": describe_run(result),
        "curve": curves[name],
        "growth": charts.growth(curves, bands),
        "is_long": charts.is_long(curves),
        "has_regimes": any(band["type"] == "rect" for band in bands),
        "sharpe": sharpe_interval(result.excess_returns),
        "has_factors": factors is not None,
        "factors": fit_factors(result.excess_returns, factors),
        "months": [month_abbr[month] for month in months],
        "years": calendar_returns(result, months),
        "exposure": charts.exposure(result, shade),
        "trading": charts.trading(result, shade) if result.fills else None,
        "holdings": charts.holdings(result, shade) if result.fills else None,
        "ever_held": result.targets.shape[1],
        "most_shown": charts.HOLDINGS,
        "forecasts": [
            {
                "part": part,
                "judged": judged,
                "correlations": charts.correlations(judged, shade),
                "calibration": charts.calibration(judged, shade),
                "importances": charts.by_feature(judged.importances, shade, ".1~%"),
                "logistic_weights": charts.by_feature(judged.logistic_weights, shade, ".2~f"),
            }
            for part, judged in judge_forecasts(result).items()
        ],
        "drawings": strategy_drawings(result),
    }


def calendar_returns(result: Backtest, months: list[int]) -> dict[int, list[Cell | None]]:
    """By year: its return, any benchmark's, and that of each of `months` (None outside the backtest)."""
    sessions = calendar.sessions(date(result.start.year, 1, 1), date(result.end.year, 12, 31))
    missed = pd.DatetimeIndex([day for day, _, _ in sessions]).difference(result.equity.index)
    partial = set(zip(missed.year, missed.month, strict=True))
    years: dict[int, list[Cell | None]] = {}
    columns = ["returns", "benchmark_returns"] if result.has_benchmark else ["returns"]
    for year, days in result.equity[columns].groupby(result.equity.index.year):
        by_month = {
            end.month: Cell(value, (year, end.month) in partial)
            for end, value in metrics.monthly_returns(days["returns"]).items()
        }
        whole = [Cell(value, year in missed.year) for value in (1 + days).prod() - 1]
        years[year] = [*whole, *map(by_month.get, months)]
    return years
