"""The tear sheet: one or more backtests beside their controls, with how far each can be trusted."""

from calendar import month_abbr
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from bot.formats import number
from bot.reports.page import REGIME_COLOURS, Figure, colour, plain_text, write_page
from bot.reports.pictures import strategy_drawings
from bot.research import metrics
from bot.research.audit.audit import describe_edge
from bot.research.backtest import Backtest
from bot.research.caveats import caveats_of_all
from bot.research.controls import at_exposure
from bot.research.factors import MIN_MONTHS, fit_factors
from bot.research.forecasts import Forecasts, judge_forecasts
from bot.research.lineup import EQUAL, FULLY_INVESTED, MATCHED, Lineup
from bot.research.significance import edge_over, sharpe_interval
from bot.research.variants import material
from bot.settings import Settings

DASHES = ("solid", "dashdot", "longdash")
HOLDINGS = 30
GREY, INK = "#94a3b8", "#0f172a"
PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}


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
        equity=lines(growth, styles, shapes=regime_bands(first), height=440),
        drawdowns=lines(falls, styles, height=280),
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
            {"color": GREY, "width": 1.5, "dash": DASHES[place % len(DASHES)]},
        )
    spy = next(iter(lineup.results.values())).equity["benchmark_returns"]
    curves["SPY"] = spy, {"color": INK, "width": 1.2}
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
        "months": monthly_table(result.returns),
        "exposure": exposure(result),
        "trading": trading(result) if result.fills else None,
        "holdings": holdings(result) if result.fills else None,
        "held": f"{min(HOLDINGS, result.targets.shape[1])} largest of {result.targets.shape[1]}",
        "forecasts": [
            {
                "part": part,
                "judged": judged,
                "correlations": correlations(judged),
                "calibration": calibration(judged),
                "importances": importances(judged) if len(judged.importances) else None,
            }
            for part, judged in judge_forecasts(result).items()
        ],
        "pictures": strategy_drawings(result),
    }


def _changed(result: Backtest) -> dict[str, Any]:
    return {
        name: value
        for name, value in material(result.settings.public()).items()
        if name != "strategy" and getattr(result.settings, name) != Settings.model_fields[name].default
    }


def lines(series: Mapping[str, pd.Series], styles: Mapping[str, dict[str, Any]], **layout: Any) -> Figure:
    traces = [_trace(values, name, mode="lines", line=styles[name]) for name, values in series.items()]
    return {"data": traces, "layout": {"hovermode": "x unified", "yaxis": PERCENT, **layout}}


def regime_bands(result: Backtest) -> list[dict[str, Any]]:
    """A band from each rebalance that found a new regime to the next."""
    rebalances = [(run.started_at.date(), decision.regime) for run, decision in result.rebalances]
    firsts = [next(spell) for _, spell in groupby(rebalances, key=lambda rebalance: rebalance[1])]
    ends = [*(day for day, _ in firsts[1:]), result.end]
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "opacity": 0.1, "layer": "below"}
    return [
        band | {"x0": str(day), "x1": str(end), "fillcolor": REGIME_COLOURS[regime], "line": {"width": 0}}
        for (day, regime), end in zip(firsts, ends, strict=True)
        if regime
    ]


def monthly_table(returns: pd.Series) -> dict[str, Any]:
    """For the template: each year's twelve returns (None outside the backtest), then the year's."""
    years = {}
    for year, months in metrics.monthly_returns(returns).groupby(lambda day: day.year):
        by_month = dict(zip(months.index.month, months, strict=True))
        years[year] = [*(by_month.get(month) for month in range(1, 13)), (1 + months).prod() - 1]
    return {"header": [*month_abbr[1:], "Year"], "years": years}


def exposure(result: Backtest) -> Figure:
    trace = _trace(result.equity["exposure"], "invested", mode="lines", fill="tozeroy", line={"width": 1})
    return {"data": [trace], "layout": {"height": 260, "yaxis": PERCENT | {"range": [0, 1.02]}}}


def trading(result: Backtest) -> Figure:
    days = result.trades.groupby("date")[["value", "fee"]].sum()
    share = days["value"] / result.equity["equity"].reindex(days.index)
    costs = _trace(days["fee"].cumsum(), "costs so far", mode="lines", yaxis="y2")
    dollars = {"overlaying": "y", "side": "right", "tickprefix": "$", "showgrid": False, "automargin": True}
    return {
        "data": [
            _trace(share, "bought and sold, of equity", type="bar", marker={"color": GREY}),
            costs | {"line": {"color": colour(2), "shape": "hv"}},
        ],
        "layout": {
            "height": 260,
            "yaxis": PERCENT,
            "yaxis2": dollars | {"rangemode": "tozero", "tickmode": "auto"},
        },
    }


def holdings(result: Backtest) -> Figure:
    """The largest on average, at the top."""
    targets = result.targets[result.targets.mean().nlargest(HOLDINGS).index[::-1]]
    trace = {
        "type": "heatmap",
        "x": [*_days(targets), str(result.end + pd.Timedelta(days=1))],  # the edges of the cells
        "y": [plain_text(symbol) for symbol in targets],
        "z": targets.T.round(4).to_numpy().tolist(),
        "zmin": 0,
        "colorscale": [[0, "#ffffff"], [1, "#1d4ed8"]],
        "colorbar": {"tickformat": ".1~%", "thickness": 10, "outlinewidth": 0},
        "ygap": 1,
        "hovertemplate": "%{y}: %{z:.1%}<extra></extra>",
    }
    axis = {"type": "category", "dtick": 1, "showgrid": False}
    return {"data": [trace], "layout": {"height": 110 + 16 * targets.shape[1], "yaxis": axis}}


def correlations(forecasts: Forecasts) -> Figure:
    return {
        "data": [_trace(forecasts.correlations, "rank correlation", type="bar")],
        "layout": {"height": 280},
    }


def calibration(forecasts: Forecasts) -> Figure:
    said, won = (forecasts.calibration[name].round(4).tolist() for name in ("probability", "won"))
    ideal = {"x": said, "y": said, "mode": "lines", "name": "ideal", "line": {"color": GREY, "dash": "dash"}}
    axes = {
        "xaxis": PERCENT | {"title": {"text": "probability given"}},
        "yaxis": PERCENT | {"title": {"text": "beat the median"}},
    }
    seen = {"x": said, "y": won, "mode": "lines+markers", "name": "seen"}
    return {"data": [seen, ideal], "layout": {"height": 280, **axes}}


def importances(forecasts: Forecasts) -> Figure:
    names = [plain_text(str(name)) for name in forecasts.importances.index]
    trace = {"type": "bar", "orientation": "h", "x": forecasts.importances.round(4).tolist(), "y": names}
    return {"data": [trace], "layout": {"height": 60 + 22 * len(names), "xaxis": PERCENT}}


def _trace(series: pd.Series, name: str, **style: Any) -> Figure:
    return {"x": _days(series), "y": series.round(4).tolist(), "name": plain_text(name), **style}


def _days(table: pd.Series | pd.DataFrame) -> list[str]:
    return table.index.to_numpy().astype("datetime64[D]").astype(str).tolist()
