"""A sweep's grid: from what the user typed to every combination of settings."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import product
from math import prod
from typing import Any

from bot.errors import UsageError
from bot.settings import affects_results, setting_name

MAX_TRIALS = 2000
RANGE = re.compile(r"\s*(-?\d*\.?\d+):(-?\d*\.?\d+):(-?\d*\.?\d+)\s*")
TOO_LARGE = f"The grid has over {MAX_TRIALS:,} combinations. Use fewer values, or wider steps."


def parse_grid(texts: Iterable[str]) -> dict[str, list[str]]:
    """Each text is NAME=A,B,C or NAME=FIRST:LAST:STEP. Semicolons separate values that hold commas."""
    grid: dict[str, list[str]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise UsageError("--grid takes NAME=VALUES, such as kelly_fraction=0.1,0.25 or top_n=5:30:5.")
        items = (item.strip() for item in values.split(";" if ";" in values else ","))
        grid.setdefault(setting_name(name), []).extend(v for item in items if item for v in _expand(item))
    return grid


def combinations(grid: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    axes = {
        setting_name(name): list(values)
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [values]
        for name, values in grid.items()
    }
    if not axes:
        raise UsageError("Name a setting to vary, such as --grid kelly_fraction=0.1,0.25,0.5.")
    for name, values in axes.items():
        if not affects_results(name):
            raise UsageError(f"The setting {name} changes no backtest. Take it out of the grid.")
        if not values:
            raise UsageError(f"The grid has no values for {name}. Give some, such as {name}=A,B.")
    if prod(map(len, axes.values())) > MAX_TRIALS:
        raise UsageError(TOO_LARGE)
    return [dict(zip(axes, map(_plain, values), strict=True)) for values in product(*axes.values())]


def describe(varied: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in varied.items())


def _expand(item: str) -> list[str]:
    if not (match := RANGE.fullmatch(item)):
        return [item]
    first, last, step = map(Decimal, match.groups())
    if step <= 0 or last < first:
        raise UsageError(f"The range {item} is empty. Write FIRST:LAST:STEP, rising, such as 5:30:5.")
    if (last - first) / step > MAX_TRIALS:
        raise UsageError(TOO_LARGE)
    return [f"{first + step * i:f}" for i in range(int((last - first) / step) + 1)]


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's."""
    return value.item() if hasattr(value, "item") else value
