"""The tear sheet's charts of one backtest or several, as figures for `page.chart`."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from bot.reports.page import FEW_DAYS, GREY, INK, REGIME_COLOURS, Figure, date_axis, plain_text
from bot.research import metrics
from bot.research.backtest import Backtest
from bot.research.forecasts import Forecasts
from strategies.series import YEAR

PERCENT = {"tickformat": ",.2~%", "hoverformat": ",.1%"}
LONG_RUN = 5 * YEAR  # sessions; beyond, a linear axis flattens the early years
HOLDINGS = 30
LABELLED_CELLS = 5  # rebalances whose weights fit in their cells on a phone
LEGEND_ROW = 14  # pixels that a chart grows for each line, as a phone lists them one under another


class Curve(NamedTuple):
    returns: pd.Series  # daily
    line: dict[str, Any]  # Plotly's style


def is_long(curves: Mapping[str, Curve]) -> bool:
    return any(len(curve.returns) > LONG_RUN for curve in curves.values())


def growth(curves: Mapping[str, Curve], shapes: Sequence[Figure] = ()) -> Figure:
    """Returns since each curve's start, or over a long run the growth of a dollar on a log axis."""
    levels = {name: (1 + curve.returns).cumprod() for name, curve in curves.items()}
    if is_long(curves):
        axis = {"type": "log", "tickformat": "$,.2f"}
        if max(level.max() for level in levels.values()) > 5 * min(level.min() for level in levels.values()):
            axis |= {"dtick": "D2"}  # 1, 2, 5, 10: Plotly's own choice would crowd in every digit
        return _lines(levels, curves, 380, yaxis=axis, shapes=list(shapes))
    returns = {name: level - 1 for name, level in levels.items()}
    return _lines(returns, curves, 380, yaxis=PERCENT, shapes=list(shapes))


def drawdowns(curves: Mapping[str, Curve]) -> Figure:
    falls = {name: metrics.drawdowns(curve.returns) for name, curve in curves.items()}
    return _lines(falls, curves, 240, yaxis=PERCENT)


def _lines(
    series: Mapping[str, pd.Series], curves: Mapping[str, Curve], height: int, **layout: Any
) -> Figure:
    traces = [_line(values, name, line=curves[name].line) for name, values in series.items()]
    days = sorted({day for trace in traces for day in trace["x"]})
    layout |= {
        "height": height + LEGEND_ROW * len(traces),
        "hovermode": "x unified",
        "xaxis": date_axis(days),
    }
    return {"data": traces, "layout": layout}


def regime_bands(result: Backtest) -> list[Figure]:
    """A band from each rebalance that found a new regime to the next. A halt ends the last."""
    decisions = [(run.started_at.date(), decision) for run, decision in result.rebalances]
    if all(part.scale == 1 for _, decision in decisions for part in decision.parts):
        # The regime changed nothing and has yet to be fitted, so once a month will do.
        decisions = [next(month) for _, month in groupby(decisions, key=lambda pair: f"{pair[0]:%Y-%m}")]
    regimes = [(day, decision.regime) for day, decision in decisions]
    firsts = [next(spell) for _, spell in groupby(regimes, key=lambda pair: pair[1])]
    halted = _halt_day(result)
    last = halted or result.end
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "opacity": 0.1, "layer": "below"}
    bands = [
        band | {"x0": str(day), "x1": str(end), "fillcolor": REGIME_COLOURS[regime], "line": {"width": 0}}
        for (day, regime), end in zip(firsts, [*(day for day, _ in firsts[1:]), last], strict=True)
        if regime
    ]
    return [*bands, day_mark(last, "halted")] if halted else bands


def _halt_day(result: Backtest) -> date | None:
    if not (result.settings.drawdown_halt and result.journal.pause()):
        return None
    return (metrics.drawdowns(result.returns) <= -result.settings.drawdown_halt).idxmax().date()


def day_mark(day: date, text: str = "") -> Figure:
    """A shape: an upright line through one day."""
    place = {"type": "line", "x0": str(day), "x1": str(day), "yref": "paper", "y0": 0, "y1": 1}
    label = {"text": text, "textposition": "end", "textangle": 0, "xanchor": "right", "yanchor": "top"}
    return place | {"line": {"color": GREY, "width": 1, "dash": "dot"}, "label": label}


def exposure(result: Backtest, colour: str) -> Figure:
    trace = _line(result.equity["exposure"], "invested", fill="tozeroy", line={"width": 1, "color": colour})
    axes = {"xaxis": date_axis(trace["x"]), "yaxis": PERCENT | {"range": [0, 1.02]}}
    return {"data": [trace], "layout": {"height": 240, **axes}}


def trading(result: Backtest, colour: str) -> Figure:
    """What was traded in each month, or on each day of a run under a quarter; and the costs so far."""
    days = result.trades.groupby("date")[["value", "fee"]].sum().reindex(result.equity.index, fill_value=0.0)
    share, period = days["value"] / result.equity["equity"], "day"
    if len(days) > YEAR / 4:
        share, period = share.resample("MS").sum(), "month"
    bars = _trace(share, f"traded in a {period}", type="bar", marker={"color": GREY, "opacity": 0.5})
    if period == "month":
        bars |= {"xperiod": "M1", "xhoverformat": "%b %Y"}
    costs = _line(days["fee"].cumsum(), "costs so far", yaxis="y2", line={"color": colour, "shape": "hv"})
    dollars = {
        "overlaying": "y",
        "side": "right",
        "tickprefix": "$",
        "showgrid": False,
        "automargin": "width",
    }
    layout = {
        "height": 240,
        "xaxis": date_axis(costs["x"]),
        "yaxis": PERCENT,
        "yaxis2": dollars | {"rangemode": "tozero", "tickmode": "auto"},
    }
    return {"data": [bars, costs], "layout": layout}


def holdings(result: Backtest, colour: str) -> Figure:
    """A column per rebalance, and the largest on average at the top. Only what is not held is blank."""
    targets = result.targets[result.targets.mean().nlargest(HOLDINGS).index[::-1]]
    trace = {
        "type": "heatmap",
        "x": _days(targets),
        "y": [plain_text(symbol) for symbol in targets],
        "z": targets.round(4).astype(object).where(targets > 0, None).T.to_numpy().tolist(),
        "zmin": 0,
        "zmax": targets.max(axis=None),
        "colorscale": [[0, f"{colour}33"], [1, colour]],
        "colorbar": {"tickformat": ".1~%", "thickness": 10, "outlinewidth": 0},
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": "%{y} on %{x}: %{z:.1%}<extra></extra>",
    }
    if len(targets) <= LABELLED_CELLS:
        trace |= {"texttemplate": "%{z:.1%}", "textfont": {"color": INK}, "xgap": 1, "showscale": False}
    axis = {"type": "category", "showgrid": False}
    axes = {"xaxis": axis | {"nticks": 6}, "yaxis": axis | {"dtick": 1}}
    return {"data": [trace], "layout": {"height": 120 + 15 * targets.shape[1], **axes}}


def correlations(forecasts: Forecasts, colour: str) -> Figure:
    trace = _trace(forecasts.correlations, "rank correlation", type="bar", marker={"color": colour})
    return {"data": [trace], "layout": {"height": 260, "xaxis": date_axis(trace["x"])}}


def calibration(forecasts: Forecasts, colour: str) -> Figure:
    said, won = (forecasts.calibration[name].round(4).tolist() for name in ("probability", "won"))
    seen = {"x": said, "y": won, "mode": "lines+markers", "name": "seen", "line": {"color": colour}}
    ideal = {"x": said, "y": said, "mode": "lines", "name": "as sizing assumes"}
    axes = {
        "xaxis": PERCENT | {"title": {"text": "score"}},
        "yaxis": PERCENT | {"title": {"text": "beat the median"}},
    }
    return {
        "data": [seen, ideal | {"line": {"color": GREY, "dash": "dash"}}],
        "layout": {"height": 260, **axes},
    }


def by_feature(values: pd.Series, colour: str, tickformat: str) -> Figure:
    names = [plain_text(str(name)) for name in values.index]
    trace = {"type": "bar", "orientation": "h", "x": values.round(4).tolist(), "y": names}
    axes = {"xaxis": {"tickformat": tickformat}, "yaxis": {"type": "category", "ticklabelstandoff": 4}}
    return {
        "data": [trace | {"marker": {"color": colour}}],
        "layout": {"height": 50 + 20 * len(names), **axes},
    }


def _line(series: pd.Series, name: str, **style: Any) -> Figure:
    return _trace(series, name, mode="lines+markers" if len(series) < FEW_DAYS else "lines", **style)


def _trace(series: pd.Series, name: str, **style: Any) -> Figure:
    return {"x": _days(series), "y": series.round(4).tolist(), "name": plain_text(name), **style}


def _days(table: pd.Series | pd.DataFrame) -> list[str]:
    return table.index.to_numpy().astype("datetime64[D]").astype(str).tolist()
