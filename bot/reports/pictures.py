"""Draws the pictures that strategies offer of their selections."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from bot.blend import selection_of
from bot.reports.page import BLANK_AXES, Figure, colour, dots, plain_text, segments
from bot.research.backtest import Backtest
from storage.market.market import BENCHMARK, Market
from strategies.pictures import ExemplarMap, Fan, Point, Scatter
from strategies.series import forward_fill

FAN_POINTS = 260  # per line, so that the page does not grow with the square of the years


def strategy_figures(result: Backtest) -> dict[str, Figure]:
    """Figures by title, for `page.chart`. Most strategies have none."""
    figures = {}
    for place, allocation in enumerate(result.decider.allocations):
        selections = [(d.as_of, selection_of(d.parts[place])) for _, d in result.rebalances]
        for picture in allocation.strategy.pictures(selections):
            match picture:
                case ExemplarMap():
                    figures[picture.title] = _exemplar_map(picture)
                case Fan():
                    figures[picture.title] = _fan(picture, result.market, result.end)
                case Scatter():
                    figures[picture.title] = _scatter(picture)
    return figures


def _dots(points: Sequence[Point]) -> Figure:
    symbols, notes = [point.symbol for point in points], [point.note for point in points]
    return dots(_places(points), symbols, notes, [colour(point.group) for point in points])


def _places(points: Sequence[Point]) -> np.ndarray:
    return np.array([(point.x, point.y) for point in points]).reshape(-1, 2)


def _exemplar_map(picture: ExemplarMap) -> Figure:
    exemplars = _dots(picture.exemplars)
    exemplars["marker"] |= {"size": 18, "symbol": "star", "line": {"color": "#0f172a", "width": 1}}
    exemplars |= {
        "mode": "markers+text",
        "text": [f"<b>{plain_text(point.symbol)}</b>" for point in picture.exemplars],
        "textposition": "top center",
        "textfont": {"color": "#0f172a", "shadow": "0 0 3px white, 0 0 3px white"},
    }
    centres = _places([picture.exemplars[point.group] for point in picture.members])
    return {
        "data": [segments(centres, _places(picture.members)), _dots(picture.members), exemplars],
        "layout": {"height": 600, "showlegend": False, "hovermode": "closest", **BLANK_AXES},
    }


def _scatter(picture: Scatter) -> Figure:
    """A slider moves through the days, and opens on the last."""
    days = {
        day: [
            _dots(points) | {"name": plain_text(name), "marker": {"color": colour(group), "size": 8}}
            for group, (name, points) in enumerate(groups)
        ]
        for day, groups in picture.days.items()
    }
    keys = ("x", "y", "hovertext", "name")
    steps = [
        {"label": str(day), "method": "restyle", "args": [{key: [t[key] for t in traces] for key in keys}]}
        for day, traces in days.items()
    ]
    layout = {
        "height": 520,
        "hovermode": "closest",
        "xaxis": {"title": {"text": plain_text(picture.x_title)}},
        "yaxis": {"title": {"text": plain_text(picture.y_title)}, "range": list(picture.y_range)},
        "sliders": [{"active": len(steps) - 1, "steps": steps, "pad": {"t": 45}, "minorticklen": 0}],
    }
    return {"data": days[max(days)], "layout": layout}


def _fan(picture: Fan, market: Market, end: date) -> Figure:
    """Each portfolio sets out from SPY's level on its day. The synthetic index chains their first weeks."""
    # A stock whose bars stop stays at its last price.
    prices = forward_fill(market.adj_close[: market.rows_through(end)])
    starts = [market.rows_through(day) - 1 for day in picture.portfolios]
    first, last = starts[0], len(prices) - 1
    spy = prices[:, market.columns[BENCHMARK]]
    index = spy / spy[first] - 1
    step = -(-(last - first) // FAN_POINTS)

    def line(rows: np.ndarray, returns: np.ndarray, name: str, shade: str, width: float) -> Figure:
        return {
            "type": "scatter",
            "mode": "lines",
            "x": market.dates[rows].astype(str).tolist(),
            "y": returns.round(4).tolist(),
            "name": name,
            "line": {"color": shade, "width": width},
            "hovertemplate": f"{name}<br>%{{x|%Y-%m-%d}}: %{{y:+.1%}}<extra></extra>",
        }

    traces: list[Figure] = []
    chained = [1.0]
    for (day, weights), start, stop in zip(
        picture.portfolios.items(), starts, [*starts[1:], last], strict=True
    ):
        held = prices[start:, [market.columns[symbol] for symbol in weights]]
        value = held / held[0] @ np.array(list(weights.values()))
        chained += (chained[-1] * value[1 : stop - start + 1]).tolist()
        rows = np.append(np.arange(start, last, step), last)
        largest = plain_text(" ".join(sorted(weights, key=lambda symbol: -weights[symbol])[:5]))
        returns = value[rows - start] * (1 + index[start]) - 1
        trace = line(rows, returns, f"{day}: {largest}", "rgba(37, 99, 235, 0.25)", 1)
        traces.append(trace | {"name": "weekly portfolios", "legendgroup": "fan", "showlegend": not traces})
    rows = np.arange(first, last + 1)
    traces.append(line(rows, np.array(chained) - 1, "synthetic index", colour(2), 2.5))
    traces.append(line(rows, index[rows], BENCHMARK, "#0f172a", 2.5))
    return {
        "data": traces,
        "layout": {"height": 440, "hovermode": "closest", "yaxis": {"tickformat": "+.0%"}},
    }
