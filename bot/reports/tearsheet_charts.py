"""The tear sheet's charts, as Plotly dicts: plotly.graph_objects would take longer than a backtest."""

from calendar import month_abbr
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import pandas as pd

from bot.reports.page import REGIME_COLOURS
from bot.reports.pictures_parts import Figure, colour, plain_text
from bot.research import metrics
from bot.research.backtest import Backtest
from bot.research.forecasts import Forecasts

HOLDINGS = 30
GREY, INK = "#94a3b8", "#0f172a"
PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}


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
