"""Runs a strategy, and checks what it hands back."""

import traceback

import numpy as np

from bot.trading.parts import Part
from strategies.base import Selection
from strategies.errors import StrategyError
from strategies.view import MarketView

MAX_MISSING_BARS, GAP_WINDOW = 5, 260


def select(part: Part, view: MarketView, previous: Selection | None, allowed: set[str]) -> Selection:
    """Run a strategy, which may be a user's, and hold it to the rules: long only, no margin."""
    try:
        selection = part.strategy.select(view, previous)
    except StrategyError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = frames[:2][-1]  # the line in the strategy's own `select`
        raise StrategyError(
            f"The strategy {part.name} failed on {view.as_of}, at {place.filename} line {place.lineno}: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not isinstance(selection, Selection) or (selection.probabilities is None) == (
        selection.weights is None
    ):
        raise StrategyError(
            f"The strategy {part.name} must return a Selection with probabilities or weights."
        )
    values = _values(selection)
    for symbol, value in values.items():
        if not 0 <= value <= 1 + 1e-6:
            raise StrategyError(f"The strategy {part.name} gave {symbol} {value}, which is not from 0 to 1.")
        if value and symbol not in allowed:
            raise StrategyError(f"The strategy {part.name} chose {symbol}, which is not in its universe.")
    if selection.probabilities is None and (total := sum(values.values())) > 1.001:
        raise StrategyError(f"The weights of {part.name} sum to {total:.4f}. Kellybot uses no margin.")
    return selection


def unjudged(view: MarketView, selection: Selection) -> dict[str, str]:
    """Stocks passed over with gaps in their history: dropping one would be a sale for want of data."""
    if len(view.adj_close) <= MAX_MISSING_BARS:
        return {}
    missing = np.isnan(view.adj_close.to_numpy()[-GAP_WINDOW:]).sum(axis=0)
    scored = selection.probabilities is not None
    if scored:
        volume = np.isnan(view.volume.to_numpy()[-GAP_WINDOW:])
        missing = np.maximum(missing, 0 if volume.all() else volume.sum(axis=0))
    judged = {*_values(selection), *selection.reasons}
    return {
        symbol: f"{count} of its last {GAP_WINDOW} bars are missing"
        for symbol, count in zip(view.symbols, missing.tolist(), strict=True)
        if count > MAX_MISSING_BARS and symbol not in judged
    }


def _values(selection: Selection) -> dict[str, float]:
    """As a dict, since a plug-in may hand back a Series."""
    return next(dict(v) for v in (selection.probabilities, selection.weights) if v is not None)
