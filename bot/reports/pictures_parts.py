"""The parts that maps of stocks share, as Plotly dicts."""

from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

from bot.reports.page import COLOURS

Figure = dict[str, Any]
BLANK_AXES = {"xaxis": {"visible": False}, "yaxis": {"visible": False}}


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
