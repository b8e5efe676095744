"""One self-contained HTML page: its styles, charts and Plotly are all inside the file."""

from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from bot import formats
from storage.atomic import replacing

COLOURS = [
    "#2563eb",
    "#64748b",
    "#d97706",
    "#059669",
    "#dc2626",
    "#7c3aed",
    "#0891b2",
    "#be185d",
    "#65a30d",
    "#92400e",
    "#0f172a",
]
REGIME_COLOURS = {"bull": "#16a34a", "neutral": "#eab308", "bear": "#dc2626"}
AXIS = {"gridcolor": "#e2e8f0", "zerolinecolor": "#cbd5e1", "automargin": True}
THEME = {
    "layout": {
        "colorway": COLOURS,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#334155"},
        "height": 340,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.01, "x": 0},
        "xaxis": AXIS,
        "yaxis": AXIS,
    }
}
Figure = dict[str, Any]
BLANK_AXES = {"xaxis": {"visible": False}, "yaxis": {"visible": False}}


def chart(figure: Any) -> Markup:
    """A Plotly figure, or the dict of one, as an element that base.html draws in the house style."""
    spec = figure if isinstance(figure, dict) else figure.to_plotly_json()
    spec = {"data": spec["data"], "layout": {**spec.get("layout", {}), "template": THEME}}
    # Plotly's encoder escapes angle brackets, so no text can close the script.
    return Markup(f'<div class="chart"><script type="application/json">{to_json_plotly(spec)}</script></div>')


def render(template: str, **context: Any) -> str:
    """Templates extend base.html, and have the filters chart, money, percent and shares."""
    return _environment().get_template(template).render(plotly=lambda: Markup(get_plotlyjs()), **context)


def write_page(path: Path, template: str, **context: Any) -> None:
    """Replaces `path` only once the page is whole."""
    page = render(template, **context).encode(errors="replace")  # a file's name may be no valid text
    with replacing(path) as file:
        file.write(page)


@cache
def _environment() -> Environment:
    environment = Environment(loader=PackageLoader("bot.reports"), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(
        chart=chart, money=formats.money, percent=formats.percent, shares=formats.shares
    )
    return environment


def plain_text(text: str) -> str:
    """Plotly reads tags in labels, so a user's symbol or sector must be escaped."""
    return escape(text, quote=False)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def dots(places: np.ndarray, symbols: Iterable[str], notes: Iterable[str], fill: Any) -> Figure:
    """A dot per row of x and y, with its ticker and note on hover."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": places[:, 0].round(2).tolist(),
        "y": places[:, 1].round(2).tolist(),
        "hovertext": [
            f"<b>{plain_text(s)}</b><br>{plain_text(n)}" for s, n in zip(symbols, notes, strict=True)
        ],
        "hoverinfo": "text",
        "marker": {"color": fill, "size": 8, "line": {"color": "white", "width": 0.5}},
    }


def segments(starts: np.ndarray, ends: np.ndarray) -> Figure:
    """Faint lines between rows of x and y, as one trace."""
    x, y = (
        [value for pair in np.column_stack([a, b]).round(2).tolist() for value in (*pair, None)]
        for a, b in zip(starts.T, ends.T, strict=True)
    )
    line = {"color": "#cbd5e1", "width": 0.6}
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "line": line,
        "hoverinfo": "skip",
        "showlegend": False,
    }
