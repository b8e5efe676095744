"""The data of the pictures that a strategy may offer. The tear sheet draws each kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple


class Point(NamedTuple):
    symbol: str
    x: float
    y: float
    group: int
    note: str  # shown on hover, with the stock's target weight if it has one


@dataclass(frozen=True)
class ExemplarMap:
    """Stocks on a plane, each joined to the exemplar of its group."""

    title: str
    day: date
    members: list[Point]
    exemplars: list[str]  # in the order of their groups


@dataclass(frozen=True)
class Fan:
    """Portfolios by the day of their data, each held from then to the end."""

    title: str
    portfolios: dict[date, Mapping[str, float]]


@dataclass(frozen=True)
class Scatter:
    """Groups of stocks on two axes, for each day."""

    title: str
    caption: str
    x_title: str
    y_title: str
    y_range: tuple[float, float]
    days: dict[date, list[tuple[str, list[Point]]]]  # each group's name and points


Picture = ExemplarMap | Fan | Scatter
