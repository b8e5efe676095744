"""The dashboard's charts, as figures for `page.chart`. They plot returns, so that a deposit makes no step."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import accumulate
from typing import Any, NamedTuple

from bot.reports.page import FEW_DAYS, GREY, REGIME_COLOURS, Figure, date_axis, plain_text
from bot.research.judgement import ConePoint
from storage.ledger.records import Equity

LEGEND_ROW = 14  # pixels that a chart grows for each line, as a phone lists them one under another
BENCHMARK = {"color": GREY, "width": 1.4, "dash": "dot"}


class Record(NamedTuple):
    """A portfolio's closes, and how to draw them."""

    name: str
    colour: str
    benchmark: str
    closes: Sequence[Equity]
    versions: Sequence[dict[str, Any]]


def comparison(records: Sequence[Record]) -> Figure:
    """Each portfolio since its own start, beside the benchmark of the one that started first."""
    oldest = min(records, key=lambda record: record.closes[0].day)
    traces = [_line(record.name, _own(record), color=record.colour) for record in records]
    if levels := _benchmark(oldest):
        traces.append(_line(f"{oldest.benchmark} from {oldest.closes[0].day}", levels, **BENCHMARK))
    return _figure([*traces, *filter(None, map(_version_dots, records))], 320)


def growth(record: Record, cone: Sequence[ConePoint]) -> Figure:
    figure = _figure(
        [*_cone(cone, record), *_against_benchmark(record, _own(record), _benchmark(record))], 300
    )
    figure["layout"]["shapes"] = [_version_mark(version) for version in record.versions[1:]]
    return figure


def drawdown(record: Record) -> Figure:
    traces = _against_benchmark(record, _falls(_own(record)), _falls(_benchmark(record)))
    traces[0] |= {"fill": "tozeroy", "fillcolor": f"{record.colour}33"}
    return _figure(traces, 200)


def regimes(probabilities: Mapping[date, Mapping[str, float]]) -> Figure:
    days = [day.isoformat() for day in probabilities]
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": days,
            "y": [round(found.get(name, 0), 4) for found in probabilities.values()],
            "marker": {"color": colour, "line": {"width": 0}},
        }
        for name, colour in REGIME_COLOURS.items()
    ]
    figure = _figure(bars, 186)
    figure["layout"]["barmode"] = "stack"
    if len(days) < FEW_DAYS:
        figure["layout"]["xaxis"] = {"type": "category", "nticks": 3}
    return figure


def _own(record: Record) -> dict[date, float]:
    return {close.day: close.total_growth for close in record.closes}


def _benchmark(record: Record) -> dict[date, float]:
    return {close.day: close.benchmark for close in record.closes if close.benchmark is not None}


def _falls(levels: Mapping[date, float]) -> dict[date, float]:
    """Each level over the highest so far, which is never below the start's 1."""
    peaks = accumulate(levels.values(), max)
    return {day: level / max(peak, 1) for (day, level), peak in zip(levels.items(), peaks, strict=True)}


def _against_benchmark(
    record: Record, own: Mapping[date, float], theirs: Mapping[date, float]
) -> list[Figure]:
    benchmark = [_line(record.benchmark, theirs, **BENCHMARK)] if theirs else []
    return [_line(record.name, own, color=record.colour), *benchmark]


def _cone(cone: Sequence[ConePoint], record: Record) -> list[Figure]:
    if not cone:
        return []
    low, high = (
        _line(name, {point.day: 1 + getattr(point, edge) for point in cone}, width=0)
        | {"mode": "lines", "hoverinfo": "skip", "legendgroup": "cone", "legendrank": 2000}
        for name, edge in (("", "low"), ("its backtest's 90% band", "high"))
    )
    return [low | {"showlegend": False}, high | {"fill": "tonexty", "fillcolor": f"{record.colour}26"}]


def _version_mark(version: dict[str, Any]) -> Figure:
    day = version["since"].isoformat()
    label = {"text": f"v{version['number']}", "textposition": "end", "textangle": 0, "yanchor": "top"}
    place = {"type": "line", "x0": day, "x1": day, "yref": "paper", "y0": 0, "y1": 1}
    return place | {
        "line": {"color": GREY, "width": 1, "dash": "dash"},
        "label": label | {"xanchor": "right"},
    }


def _version_dots(record: Record) -> Figure | None:
    """A labelled dot on the portfolio's own line, at the first close of each later version."""
    levels = _own(record)
    firsts = {
        day: f"v{version['number']}"
        for version in record.versions[1:]
        if (day := next((day for day in levels if day >= version["since"]), None))
    }
    if not firsts:
        return None
    return _line("", {day: levels[day] for day in firsts}, color=record.colour) | {
        "mode": "markers+text",
        "text": list(firsts.values()),
        "textposition": "top center",
        "marker": {"size": 9, "symbol": "diamond"},
        "showlegend": False,
        "hoverinfo": "skip",
    }


def _line(name: str, levels: Mapping[date, float], **style: Any) -> Figure:
    return {
        "name": plain_text(name),
        "mode": "lines+markers" if len(levels) < FEW_DAYS else "lines",
        "x": [day.isoformat() for day in levels],
        "y": [round(level - 1, 5) for level in levels.values()],
        "line": {"width": 1.8} | style,
    }


def _figure(traces: Sequence[Figure], height: int) -> Figure:
    layout = {
        "height": height + LEGEND_ROW * len(traces),
        "hovermode": "x unified",
        "showlegend": True,
        "legend": {"traceorder": "normal"},
        "xaxis": date_axis(sorted({day for trace in traces for day in trace["x"]})),
        "yaxis": {"tickformat": ",.2~%", "hoverformat": ",.1%"},
    }
    return {"data": list(traces), "layout": layout}
