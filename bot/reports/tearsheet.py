"""The tear sheet: one or more backtests beside their controls, with how far each can be trusted."""

from pathlib import Path
from typing import Any

import pandas as pd

from bot.reports import tearsheet_charts as charts
from bot.reports.page import REGIME_COLOURS, write_page
from bot.reports.pictures import strategy_figures
from bot.reports.pictures_parts import colour
from bot.research import metrics
from bot.research.backtest import Backtest
from bot.research.caveats import caveats_of_all
from bot.research.chance import edge_over, sharpe_interval
from bot.research.controls import at_exposure
from bot.research.factors import MIN_MONTHS, fit_factors
from bot.research.forecasts import judge_forecasts
from bot.research.lineup import EQUAL, FULLY_INVESTED, MATCHED, Lineup, number
from bot.research.variants import material
from bot.research.verdict import describe_edge
from bot.settings import Settings

DASHES = ("solid", "dashdot", "longdash")


def write_tearsheet(path: Path, lineup: Lineup, factors: pd.DataFrame | None) -> None:
    first = next(iter(lineup.results.values()))
    returns, styles = _curves(lineup)
    growth = {name: (1 + daily).cumprod() - 1 for name, daily in returns.items()}
    falls = {name: metrics.drawdowns(returns[name]) for name in (*lineup.results, "SPY")}
    write_page(
        path,
        "tearsheet.html",
        title=", ".join(lineup.results),
        first=first,
        caveats=caveats_of_all(lineup.summaries),
        table=lineup.table(),
        regimes=REGIME_COLOURS,
        equity=charts.lines(growth, styles, shapes=charts.regime_bands(first), height=440),
        drawdowns=charts.lines(falls, styles, height=280),
        sheets=[_sheet(name, lineup, factors) for name in lineup.results],
        has_factors=factors is not None,
        min_months=MIN_MONTHS,
        number=number,
    )


def _curves(lineup: Lineup) -> tuple[dict[str, pd.Series], dict[str, dict[str, Any]]]:
    curves: dict[str, tuple[pd.Series, dict[str, Any]]] = {}
    for place, (name, result) in enumerate(lineup.results.items()):
        shade = colour(place + bool(place))  # the second colour is grey, like the controls
        curves[name] = result.returns, {"color": shade, "width": 2.2}
        if 0 < lineup.summaries[name]["exposure"] < FULLY_INVESTED:
            matched = at_exposure(lineup.controls[name], result)
            curves[
                f"{EQUAL} at the exposure of {name}" if len(lineup.results) > 1 else f"{EQUAL} {MATCHED}"
            ] = matched, {"color": shade, "width": 1.2, "dash": "dot"}
    for place, (name, control) in enumerate(lineup.control_names.items()):
        curves[name] = (
            control.returns,
            {"color": charts.GREY, "width": 1.5, "dash": DASHES[place % len(DASHES)]},
        )
    spy = next(iter(lineup.results.values())).equity["benchmark_returns"]
    curves["SPY"] = spy, {"color": charts.INK, "width": 1.2}
    return {name: curve[0] for name, curve in curves.items()}, {
        name: curve[1] for name, curve in curves.items()
    }


def _sheet(name: str, lineup: Lineup, factors: pd.DataFrame | None) -> dict[str, Any]:
    result, control = lineup.results[name], lineup.controls[name]
    return {
        "name": name,
        "summary": lineup.summaries[name],
        "settings": _changed(result),
        "edge": describe_edge(edge_over(result.returns, at_exposure(control, result)), len(result.returns)),
        "sharpe": sharpe_interval(result.returns),
        "factors": fit_factors(result.returns, factors),
        "months": charts.monthly_table(result.returns),
        "exposure": charts.exposure(result),
        "trading": charts.trading(result) if result.fills else None,
        "holdings": charts.holdings(result) if result.fills else None,
        "held": f"{min(charts.HOLDINGS, result.targets.shape[1])} largest of {result.targets.shape[1]}",
        "forecasts": [
            {
                "part": part,
                "judged": judged,
                "correlations": charts.correlations(judged),
                "calibration": charts.calibration(judged),
                "importances": charts.importances(judged) if len(judged.importances) else None,
            }
            for part, judged in judge_forecasts(result).items()
        ],
        "pictures": strategy_figures(result.settings.strategy, result),
    }


def _changed(result: Backtest) -> dict[str, Any]:
    return {
        name: value
        for name, value in material(result.settings.public()).items()
        if name != "strategy" and getattr(result.settings, name) != Settings.model_fields[name].default
    }
