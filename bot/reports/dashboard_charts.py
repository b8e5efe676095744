"""The dashboard's charts, as plain Plotly specifications."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from bot.reports.page import REGIME_COLOURS
from storage.ledger.records import Decision, Equity

FEW_DAYS = 8  # fewer get markers, and a tick a day rather than hours


def growth_chart(rows: Sequence[Equity]) -> dict[str, Any]:
    """Returns rather than dollars, so that a deposit makes no step."""
    lines = {name: [level - 1 for level in levels] for name, levels in _levels(rows).items()}
    return _lines(rows, lines, height=280)


def drawdown_chart(rows: Sequence[Equity]) -> dict[str, Any]:
    falls = {
        name: [level / max(peak, 1) - 1 for level, peak in zip(levels, accumulate(levels, max), strict=True)]
        for name, levels in _levels(rows).items()
    }
    figure = _lines(rows, falls, height=220)
    figure["data"][0]["fill"] = "tozeroy"
    return figure


def regime_chart(decisions: Sequence[Decision]) -> dict[str, Any]:
    days = [decision.as_of.isoformat() for decision in decisions]
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": days,
            "y": [round(decision.regime_probabilities.get(name, 0), 4) for decision in decisions],
            "marker": {"color": colour},
        }
        for name, colour in REGIME_COLOURS.items()
    ]
    layout = _layout(len(days), height=220) | {"barmode": "stack", "legend": {"traceorder": "normal"}}
    return {"data": bars, "layout": layout}


def _levels(rows: Sequence[Equity]) -> dict[str, list[float]]:
    return {"Kellybot": [row.total_growth for row in rows], "SPY": [row.benchmark for row in rows]}


def _lines(rows: Sequence[Equity], series: dict[str, list[float]], height: int) -> dict[str, Any]:
    days, mode = [row.day.isoformat() for row in rows], "lines+markers" if len(rows) < FEW_DAYS else "lines"
    data = [
        {"name": name, "mode": mode, "x": days, "y": [round(v, 5) for v in values], "line": {"width": 1.6}}
        for name, values in series.items()
    ]
    return {"data": data, "layout": _layout(len(days), height)}


def _layout(days: int, height: int) -> dict[str, Any]:
    """Fixed ranges leave a finger free to scroll the page."""
    return {
        "height": height,
        "hovermode": "x unified",
        "dragmode": False,
        "xaxis": {"fixedrange": True, "type": "category" if days < FEW_DAYS else "date"},
        "yaxis": {"fixedrange": True, "tickformat": ".1~%", "hoverformat": ".1%"},
    }
