"""The pictures that belong to one strategy, drawn from a backtest's stored decisions."""

from collections.abc import Callable
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from bot.reports.pictures_parts import BLANK_AXES, Figure, colour, dots, plain_text, segments
from bot.trading.parts import parse_blend
from storage.ledger.records import PartDecision
from storage.market.market import BENCHMARK, Market
from strategies.series import bridged

if TYPE_CHECKING:
    from bot.research.backtest import Backtest

Decisions = list[tuple[date, PartDecision]]  # by the day of the data, oldest first
FAN_POINTS = 260  # per line, so that the page does not grow with the square of the years
RSI_MONTHS = 120  # the latest, on the slider


def strategy_figures(name: str, result: "Backtest") -> dict[str, Figure]:
    """Figures by title, for `page.chart`. `name` is a strategy or a blend; most strategies have none."""
    figures: dict[str, Figure] = {}
    for strategy in parse_blend(name):
        decisions = [
            (d.as_of, part) for _, d in result.rebalances for part in d.parts if part.name == strategy
        ]
        if decisions and strategy in PICTURES:
            figures |= PICTURES[strategy](decisions, result)
    return figures


def _replicate(decisions: Decisions, result: "Backtest") -> dict[str, Figure]:
    day, last = decisions[-1]
    return {
        f"t-SNE map and exemplars, week to {day}": _exemplar_map(last),
        "Each week's portfolio held to the end, before costs": _fan(
            decisions, result.market, result.equity.index[-1].date()
        ),
    }


def _exemplar_map(part: PartDecision) -> Figure:
    chart, weights = part.details["map"], part.weights or {}
    symbols, labels, places = chart["symbols"], chart["cluster"], np.column_stack([chart["x"], chart["y"]])
    picks = sorted(weights, key=lambda symbol: part.reasons[symbol]["cluster"])
    centres = places[[symbols.index(pick) for pick in picks]]
    notes = [f"follows {picks[label]}" for label in labels]
    members = dots(places, symbols, notes, [colour(label) for label in labels])
    notes = [f"{weights[pick]:.1%}, for {part.reasons[pick]['stands_for']} stocks" for pick in picks]
    exemplars = dots(centres, picks, notes, [colour(label) for label in range(len(picks))])
    exemplars["marker"] |= {"size": 18, "symbol": "star", "line": {"color": "#0f172a", "width": 1}}
    exemplars |= {
        "mode": "markers+text",
        "text": [f"<b>{plain_text(pick)}</b>" for pick in picks],
        "textposition": "top center",
        "textfont": {"color": "#0f172a", "shadow": "0 0 3px white, 0 0 3px white"},
    }
    return {
        "data": [segments(centres[labels], places), members, exemplars],
        "layout": {"height": 600, "showlegend": False, "hovermode": "closest", **BLANK_AXES},
    }


def _fan(decisions: Decisions, market: Market, end: date) -> Figure:
    """Each portfolio sets out from SPY's level on its day. The synthetic index chains their first weeks."""
    # A stock whose bars stop stays at its last price.
    prices = bridged(market.adj_close[: market.rows_through(end)], limit=None)
    starts = [market.rows_through(day) - 1 for day, _ in decisions]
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
    for (day, part), start, stop in zip(decisions, starts, [*starts[1:], last], strict=True):
        weights = part.weights or {}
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


def _kmeans(decisions: Decisions, result: "Backtest") -> dict[str, Figure]:
    """A slider moves through the months, and opens on the last."""
    months = [(day, _rsi_clusters(part)) for day, part in decisions[-RSI_MONTHS:]]
    keys = ("x", "y", "hovertext", "name")
    steps = [
        {"label": str(day), "method": "restyle", "args": [{key: [t[key] for t in traces] for key in keys}]}
        for day, traces in months
    ]
    layout = {
        "height": 520,
        "hovermode": "closest",
        "xaxis": {"title": {"text": "ATR, in deviations from the stock's own past"}},
        "yaxis": {"title": {"text": "RSI (20)"}, "range": [0, 100]},
        "sliders": [{"active": len(steps) - 1, "steps": steps, "pad": {"t": 45}, "minorticklen": 0}],
    }
    return {"K-Means clusters by RSI": {"data": months[-1][1], "layout": layout}}


def _rsi_clusters(part: PartDecision) -> list[Figure]:
    traces, weights = [], part.weights or {}
    for label, mean in enumerate(part.details["cluster_rsi"]):
        members = {symbol: why["features"] for symbol, why in part.reasons.items() if why["cluster"] == label}
        places = np.array([[features["atr"], features["rsi"]] for features in members.values()]).reshape(
            -1, 2
        )
        notes = [
            f"RSI {features['rsi']:.0f}" + (f", weight {weights[symbol]:.1%}" if symbol in weights else "")
            for symbol, features in members.items()
        ]
        held = ", held" if members.keys() & weights.keys() else ""
        traces.append(dots(places, members, notes, colour(label)) | {"name": f"mean RSI {mean:.0f}{held}"})
    return traces


PICTURES: dict[str, Callable[[Decisions, "Backtest"], dict[str, Figure]]] = {
    "replicate": _replicate,
    "kmeans": _kmeans,
}
