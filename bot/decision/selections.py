"""Runs a strategy, which may be a user's, and holds what it returns to the rules."""

import json
import traceback
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pydantic_core import from_json

from bot.decision.allocations import Allocation
from storage.ledger.decisions import PartDecision, dump_json
from strategies.base import Selection
from strategies.errors import StrategyError
from strategies.view import MarketView

MAX_MISSING_BARS, GAP_WINDOW = 5, 260
STATE_LIMIT_MB = 1


def as_previous(part: PartDecision) -> Selection:
    """A copy that is the same whether the part comes from memory or from the ledger, which sorts it."""
    by_symbol = [v and dict(sorted(v.items())) for v in (part.probabilities, part.weights, part.reasons)]
    values = from_json(dump_json([*by_symbol, part.details, part.fallback, part.state, part.hold]))
    return Selection(*values)


def select(
    allocation: Allocation, view: MarketView, previous: Selection | None, allowed: Collection[str]
) -> Selection:
    """The selection of a new instance, in plain values: long only, no margin, within the universe."""
    name, strategy = allocation.name, allocation.instance()
    try:
        selection = strategy.select(view, previous)
    except StrategyError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = frames[:2][-1]  # the line in the strategy's own `select`
        raise StrategyError(
            f"The strategy {name} failed on {view.as_of}, at {place.filename} "
            f"line {place.lineno}: {type(error).__name__}: {error}"
        ) from error
    kinds = isinstance(selection, Selection) and (
        (selection.probabilities is not None) + (selection.weights is not None) + selection.holding
    )
    if kinds != 1:
        raise StrategyError(
            f"The strategy {name} must return a Selection with probabilities or weights, or Selection.hold()."
        )
    weights = _fractions(name, "weights", selection.weights, allowed)
    if weights and (total := sum(weights.values())) > 1.001:
        raise StrategyError(f"The weights of {name} sum to {total:.4f}. Kellybot uses no margin.")
    return Selection(
        _fractions(name, "probabilities", selection.probabilities, allowed),
        weights,
        {symbol: _reasons(given) for symbol, given in _items(name, "reasons", selection.reasons)},
        dict(_items(name, "details", selection.details)),
        selection.fallback,
        _json_copy(name, selection.state),
        selection.holding,
    )


def unjudged(view: MarketView, selection: Selection, history: int) -> dict[str, str]:
    """Stocks passed over with gaps in their history: dropping one would be a sale for want of data."""
    if selection.holding or history <= MAX_MISSING_BARS or len(view.adj_close) <= MAX_MISSING_BARS:
        return {}
    missing = np.isnan(view.adj_close.to_numpy()[-GAP_WINDOW:]).sum(axis=0)
    if selection.probabilities is not None:
        volume = np.isnan(view.volume.to_numpy()[-GAP_WINDOW:])
        missing = np.maximum(missing, 0 if volume.all() else volume.sum(axis=0))
    judged = {*(selection.probabilities or selection.weights or ()), *selection.reasons}
    return {
        symbol: f"{count} of its last {GAP_WINDOW} bars are missing"
        for symbol, count in zip(view.adj_close.columns.tolist(), missing.tolist(), strict=True)
        if count > MAX_MISSING_BARS and symbol not in judged
    }


def _items(name: str, field: str, given: Any) -> list[tuple[str, Any]]:
    if not hasattr(given, "items") or getattr(given, "ndim", 1) != 1:
        raise StrategyError(
            f"The {field} of {name} should be a dict or a Series, but are a {type(given).__name__}."
        )
    return [(str(key), value) for key, value in given.items()]


def _fractions(name: str, field: str, given: Any, allowed: Collection[str]) -> dict[str, float] | None:
    if given is None:
        return None
    fractions = {}
    for symbol, value in _items(name, field, given):
        try:
            in_range = bool(0 <= value <= 1 + 1e-6)
        except TypeError, ValueError:
            in_range = False
        if not in_range:
            raise StrategyError(f"The strategy {name} gave {symbol} {value}, which is not from 0 to 1.")
        if symbol in fractions:
            raise StrategyError(f"The strategy {name} names {symbol} twice in its {field}.")
        if value and symbol not in allowed:
            raise StrategyError(
                f"The strategy {name} chose {symbol}, which is not in its universe. "
                "Choose among view.symbols, or name it in `universe`."
            )
        fractions[symbol] = float(value)
    return fractions


def _reasons(given: Any) -> dict[str, Any]:
    if hasattr(given, "items"):
        return dict(given.items())
    return {"why" if isinstance(given, str) else "value": given}


def _json_copy(name: str, state: Any) -> Any:
    """Refuses what would not come back from the ledger as it went in, apart from a tuple as a list."""
    if state is None:
        return None
    try:
        text = json.dumps(state, allow_nan=False, separators=(",", ":"), default=_plain_number)
        if len(text) > STATE_LIMIT_MB * 10**6:
            raise StrategyError(
                f"The state of {name} is {len(text):,} bytes as JSON, over the limit of {STATE_LIMIT_MB} MB. "
                "Keep what was learned, not the data that it was learned from."
            )
        _refuse_other_keys(state)
        return from_json(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise StrategyError(
            f"The state of {name} is not JSON: {error}. Use dicts with text keys, lists, text and finite "
            "numbers; `.tolist()` turns an array into a list."
        ) from None


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.integer | np.floating | np.bool_):
        return value.item()
    raise TypeError(f"it holds a {type(value).__name__}")


def _refuse_other_keys(value: Any) -> None:
    """`json` would quietly turn the key 2024 into "2024"."""
    if isinstance(value, Mapping):
        if others := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the key {others[0]!r} is not text")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        _refuse_other_keys(item)
