"""Draws the pictures that strategies offer of their selections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from bot.formats import count, percent
from bot.reports.page import (
    BLANK_AXES,
    GREY,
    INK,
    LINE,
    Figure,
    colour,
    date_axis,
    dots,
    labels,
    plain_text,
    segments,
)
from bot.reports.why import selection_of
from bot.research.backtest import Backtest
from storage.market.market import BENCHMARK, Market
from strategies.pictures import ExemplarMap, Fan, Point, Scatter
from strategies.series import forward_fill

FAN_POINTS = 260  # per line, so that the page does not grow with the square of the years
FAN_LINES = {True: ("ends above", "rgba(5, 150, 105, 0.45)"), False: ("ends below", "rgba(220, 38, 38, 0.4)")}
Targets = Mapping[str, float]


@dataclass(frozen=True)
class Drawing:
    title: str
    caption: str
    figure: Figure
    is_map: bool  # its dots are stocks, which a reader can search


def strategy_drawings(result: Backtest) -> list[Drawing]:
    """Most strategies have none. The weights shown are the account's targets, after any scaling."""
    targets = {decision.as_of: decision.targets for _, decision in result.rebalances}
    drawings = []
    for allocation in result.decider.allocations:
        selections = [
            (decision.as_of, selection_of(part))
            for _, decision in result.rebalances
            for part in decision.parts
            if part.name == allocation.name
        ]
        for picture in allocation.strategy.pictures(selections) if selections else ():
            match picture:
                case ExemplarMap():
                    drawings.append(_exemplar_map(picture, targets[picture.day]))
                case Fan() if BENCHMARK in result.market.columns:
                    drawings.append(_fan(picture, result.market, result.end))
                case Scatter():
                    drawings.append(_scatter(picture, targets))
    return drawings


def _dots(points: Sequence[Point], targets: Targets) -> Figure:
    notes = [
        p.note + (f", target {percent(targets[p.symbol])}" if p.symbol in targets else "") for p in points
    ]
    return dots(_places(points), [p.symbol for p in points], notes, [colour(p.group) for p in points])


def _places(points: Sequence[Point]) -> np.ndarray:
    return np.array([(point.x, point.y) for point in points]).reshape(-1, 2)


def _exemplar_map(picture: ExemplarMap, targets: Targets) -> Drawing:
    others = {point.symbol: point for point in picture.members}
    exemplars = [others.pop(symbol) for symbol in picture.exemplars]
    members = list(others.values())
    stars = _dots(exemplars, targets)
    stars["marker"] |= {"size": 16, "symbol": "star", "line": {"color": INK, "width": 1}}
    spokes = segments(_places([exemplars[point.group] for point in members]), _places(members))
    layout = {
        "height": 560,
        "showlegend": False,
        "hovermode": "closest",
        "annotations": labels(_places(exemplars), picture.exemplars),
    }
    caption = (
        "Stocks that moved alike lie close together; the axes mean nothing. Each star is the exemplar "
        "that is held for the stocks joined to it."
    )
    figure = {"data": [spokes, _dots(members, targets), stars], "layout": layout | BLANK_AXES}
    return Drawing(picture.title, caption, figure, is_map=True)


def _scatter(picture: Scatter, targets: Mapping[date, Targets]) -> Drawing:
    """A slider moves through the days, and opens on the last."""
    days = {
        day: [
            _dots(points, targets[day])
            | {"name": plain_text(name), "marker": {"color": colour(group), "size": 8}}
            for group, (name, points) in enumerate(groups)
        ]
        for day, groups in picture.days.items()
    }
    keys = ("x", "y", "customdata", "hovertext", "name")
    steps = [
        {"label": str(day), "method": "restyle", "args": [{key: [t[key] for t in traces] for key in keys}]}
        for day, traces in days.items()
    ]
    slider = {"active": len(steps) - 1, "steps": steps, "pad": {"t": 65, "r": 30}, "minorticklen": 0}
    layout = {
        "height": 520,
        "hovermode": "closest",
        "xaxis": {"title": {"text": plain_text(picture.x_title)}},
        "yaxis": {"title": {"text": plain_text(picture.y_title)}, "range": list(picture.y_range)},
        "sliders": [slider | {"bgcolor": LINE, "bordercolor": GREY, "tickcolor": GREY}],
    }
    return Drawing(picture.title, picture.caption, {"data": days[max(days)], "layout": layout}, is_map=True)


def _fan(picture: Fan, market: Market, end: date) -> Drawing:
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
    chained, ends_above = [1.0], []
    for (day, weights), start, stop in zip(
        picture.portfolios.items(), starts, [*starts[1:], last], strict=True
    ):
        held = prices[start:, [market.columns[symbol] for symbol in weights]]
        value = held / held[0] @ np.array(list(weights.values()))
        chained += (chained[-1] * value[1 : stop - start + 1]).tolist()
        rows = np.append(np.arange(start, last, step), last)
        largest = plain_text(" ".join(sorted(weights, key=lambda symbol: -weights[symbol])[:5]))
        returns = value[rows - start] * (1 + index[start]) - 1
        above = bool(returns[-1] > index[last])
        name, shade = FAN_LINES[above]
        legend = {"name": name, "legendgroup": name, "showlegend": above not in ends_above}
        traces.append(line(rows, returns, f"{day}: {largest}", shade, 1) | legend)
        ends_above.append(above)
    rows = np.arange(first, last + 1)
    traces.append(line(rows, np.array(chained) - 1, "synthetic index", colour(0), 2.5))
    traces.append(line(rows, index[rows], BENCHMARK, INK, 2.5))
    caption = (
        f"{sum(ends_above):,} of {count(len(ends_above), 'portfolio')} ended above {BENCHMARK}. Each thin "
        f"line is one portfolio, bought at {BENCHMARK}'s level on its day and never traded again: the "
        "wider the fan, the more the result owes to the day chosen. The synthetic index holds each until "
        "the next. All are before costs."
    )
    axes = {"xaxis": date_axis(traces[-1]["x"]), "yaxis": {"tickformat": "+,.1~%"}}
    figure = {"data": traces, "layout": {"height": 440, "hovermode": "closest", **axes}}
    return Drawing(picture.title, caption, figure, is_map=False)
