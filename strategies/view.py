"""The market as it was known at one close."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from strategies.errors import StrategyError

if TYPE_CHECKING:  # notices explain selections without loading pandas
    import numpy as np
    import pandas as pd


class Unbuilt(NamedTuple):
    """A table of bars that has not been read yet."""

    symbols: Sequence[str]
    frame: Callable[[], pd.DataFrame]
    columns: Callable[[np.ndarray], np.ndarray]  # the values of the stocks at these places alone

    def __call__(self) -> pd.DataFrame:
        return self.frame()


class OnDemand:
    """A field that is given its value, or a function that builds the value when it is first read."""

    def __init__(self, absent: str = "The data lacks a field of the view.") -> None:
        self.absent = absent  # what to say if it was given neither

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, view: MarketView, value: Any) -> None:
        vars(view)[self.name] = value

    def __get__(self, view: MarketView | None, owner: type) -> Any:
        if view is None:
            raise AttributeError(self.name)  # tells `dataclass` that the field has no default
        values = vars(view)
        if self.name not in values:
            raise StrategyError(self.absent)
        if callable(value := values[self.name]):
            value = values[self.name] = value()
        return value


@dataclass(frozen=True)
class MarketView:
    """Copies that hold nothing after `as_of`, so that not even a base array reaches the future.

    Each is made when it is first read.
    The six price frames have a row per session (the strategy's `history`, or all there are) and a column
    per member of the universe whose data is sound on `as_of`. A missing bar is NaN. Prices and volume are
    split-adjusted; `adj_close` is also dividend-adjusted, and is the one to take returns from.
    """

    as_of: date  # the last completed session
    trade_date: date  # the session in which the selection will be traded
    open: OnDemand = OnDemand()
    high: OnDemand = OnDemand()
    low: OnDemand = OnDemand()
    close: OnDemand = OnDemand()
    adj_close: OnDemand = OnDemand()
    volume: OnDemand = OnDemand()
    benchmark: OnDemand = OnDemand()  # a Series: SPY's adj_close on the same rows
    caps: OnDemand = OnDemand()  # a Series of dollars: the last snapshot moved by price, or NaN
    sectors: OnDemand = OnDemand()  # a Series of today's GICS names, NaN if unknown
    factors: OnDemand = (
        OnDemand()
    )  # Mkt-RF, SMB, HML, RMW, CMA, RF by month end, as fractions, once published

    # A Series of what the portfolio holds, by its real weight at the last close.
    weights = OnDemand("view.weights needs `uses_previous = True` in the strategy's class.")
    # A frame of the rows of the user's signals that were available by `as_of`, oldest first.
    signals = OnDemand("view.signals needs a table: set KELLYBOT_SIGNALS or --set signals=FILE.")

    @property
    def symbols(self) -> list[str]:
        table = vars(self)["close"]
        return list(table.symbols) if isinstance(table, Unbuilt) else table.columns.tolist()

    def take(self, name: str, places: np.ndarray) -> np.ndarray:
        """A new array of one of the six frames' columns at `places`. It builds no others."""
        table = vars(self)[name]
        return table.columns(places) if isinstance(table, Unbuilt) else table.to_numpy().take(places, axis=1)

    def provide(self, name: str, build: Callable[[], pd.Series | pd.DataFrame]) -> None:
        """Give the view its `weights` or `signals`, which do not come from the market."""
        vars(self)[name] = build

    def was_read(self, name: str) -> bool:
        return name in vars(self) and not callable(vars(self)[name])

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or a pickle for another process, takes values and not the means to build them."""
        values = {}
        for name in list(vars(self)):
            with suppress(StrategyError):  # the data has no benchmark
                values[name] = getattr(self, name)
        return values
