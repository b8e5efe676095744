"""One self-contained HTML page: its styles, charts and Plotly are all inside the file."""

from collections.abc import Iterable, Sequence
from colorsys import hls_to_rgb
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

# They read on white and on black. What must change with the theme is a variable of style.css.
COLOURS = (
    "#3b82f6",
    "#ea580c",
    "#059669",
    "#a855f7",
    "#ca8a04",
    "#ec4899",
    "#06b6d4",
    "#84cc16",
    "#dc2626",
    "#a8714b",
    "#7c8aa5",
)
INK, GREY, LINE, PAPER = "var(--ink)", "var(--grey)", "var(--line)", "var(--paper)"
REGIME_COLOURS = {"bull": "#16a34a", "neutral": "#eab308", "bear": "#dc2626"}
AXIS = {"gridcolor": LINE, "zerolinecolor": GREY}
THEME = {
    "layout": {
        "colorway": [COLOURS[0], GREY, *COLOURS[1:]],
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": PAPER,
        "hoverlabel": {"bgcolor": PAPER, "font": {"color": INK}, "namelength": -1},
        "height": 340,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.01, "x": 0},
        # Each pushes one way only: otherwise a tick in a corner can come and go without end.
        "xaxis": AXIS | {"automargin": "height"},
        "yaxis": AXIS | {"automargin": "width"},
    }
}
Figure = dict[str, Any]
BLANK_AXES = {"xaxis": {"visible": False}, "yaxis": {"visible": False}}
FEW_DAYS = 15  # over fewer, Plotly's own ticks would fall on hours and weekends
GOLDEN_TURN = 0.382  # of the colour wheel: its multiples stay as far apart as any can


def chart(figure: Figure) -> Markup:
    """A Plotly figure as an element that charts.js draws in the house style."""
    spec = {"data": figure["data"], "layout": {**figure.get("layout", {}), "template": THEME}}
    # Plotly's encoder escapes angle brackets, so no text can close the script.
    return Markup(f'<div class="chart"><script type="application/json">{to_json_plotly(spec)}</script></div>')


def render(template: str, **context: Any) -> str:
    """Templates extend base.html, and have the filters chart, count, money, number, percent and shares."""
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
        chart=chart,
        count=formats.count,
        money=formats.money,
        number=formats.number,
        percent=formats.percent,
        shares=formats.shares,
    )
    return environment


def plain_text(text: str) -> str:
    """Plotly reads tags in labels, so a user's symbol or sector must be escaped."""
    return escape(text, quote=False)


def colour(index: int) -> str:
    """A hex colour of its own for each strategy or cluster, however many there are."""
    if index < len(COLOURS):
        return COLOURS[index]
    channels = hls_to_rgb(index * GOLDEN_TURN % 1, (0.42, 0.62)[index % 2], 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def date_axis(days: Sequence[str]) -> Figure:
    """An x axis for sessions in ISO form, whose ticks are never finer than a day."""
    axis: Figure = {"type": "date", "hoverformat": "%Y-%m-%d"}
    if len(days) < FEW_DAYS:
        axis |= {"tickvals": list(days[:: len(days) // 6 + 1]), "tickformat": "%b %-d<br>%Y"}
    return axis


def dots(places: np.ndarray, symbols: Sequence[str], notes: Iterable[str], fill: Any) -> Figure:
    """A dot per row of x and y, with its ticker and note on hover. The `stock_map` macro can find each."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": places[:, 0].round(2).tolist(),
        "y": places[:, 1].round(2).tolist(),
        "customdata": list(symbols),
        "hovertext": [
            f"<b>{plain_text(s)}</b><br>{plain_text(n)}" for s, n in zip(symbols, notes, strict=True)
        ],
        "hoverinfo": "text",
        "marker": {"color": fill, "size": 8, "line": {"color": PAPER, "width": 0.5}},
    }


def labels(places: np.ndarray, texts: Iterable[str]) -> list[Figure]:
    """Annotations that stay legible over a map's dots."""
    style = {"showarrow": False, "bgcolor": "var(--veil)", "borderpad": 1, "yshift": 15}
    return [
        style | {"x": x, "y": y, "text": f"<b>{plain_text(text)}</b>"}
        for (x, y), text in zip(places.round(2).tolist(), texts, strict=True)
    ]


def segments(starts: np.ndarray, ends: np.ndarray) -> Figure:
    """Faint lines between rows of x and y, as one trace."""
    x, y = (
        [value for pair in np.column_stack([a, b]).round(2).tolist() for value in (*pair, None)]
        for a, b in zip(starts.T, ends.T, strict=True)
    )
    line = {"color": "var(--link)", "width": 0.6}
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "line": line,
        "hoverinfo": "skip",
        "showlegend": False,
    }
