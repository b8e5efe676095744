"""Bars and latest trades from Alpaca."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from storage.errors import DataUnavailable
from storage.market.calendar import local_day
from storage.market.online.vendor import Answers, History

IEX_SHARE = 0.03  # of all trading; it varies from 2% to 4%
IEX_NOTE = (
    "These Alpaca keys get only IEX's trades, about 3% of all, so volumes are estimates scaled up from those."
)
SMALLEST_SPLIT = 0.015  # less is the rounding of adjusted prices

Bars = dict[str, list[dict[str, Any]]]


class Client(Protocol):
    """Alpaca's data host, in Yahoo's spelling. Calls raise DataError or DataUnavailable."""

    def bars(self, symbols: Collection[str], start: date, adjustment: str) -> tuple[Bars, str]:
        """Daily bars by symbol, and the feed that served them: sip or iex."""

    def latest_trades(self, symbols: Collection[str]) -> dict[str, tuple[datetime, Decimal]]: ...


class Alpaca:
    name = "Alpaca"

    def __init__(self, client: Client) -> None:
        self._client = client

    def history(self, symbols: Sequence[str], start: date, answers: Answers) -> None:
        split, feed = self._client.bars(symbols, start, "split")
        total, raw = (self._client.bars(split, start, adjustment)[0] for adjustment in ("all", "raw"))
        if not split.keys() <= total.keys() & raw.keys():
            raise DataUnavailable("Alpaca's replies disagree on which symbols have bars")
        for symbol in symbols:
            found = split.get(symbol)
            answers[symbol] = self._history(feed, found, total[symbol], raw[symbol]) if found else None

    def trades(self, symbols: Sequence[str], day: date) -> dict[str, float]:
        latest = self._client.latest_trades(symbols)
        return {symbol: float(price) for symbol, (at, price) in latest.items() if local_day(at) == day}

    def _history(self, feed: str, split: list[dict[str, Any]], *others: list[dict[str, Any]]) -> History:
        closes = [{bar["t"]: bar["c"] for bar in bars} for bars in others]
        rows = [[*(bar[key] for key in "ohlcv"), *(c.get(bar["t"]) for c in closes)] for bar in split]
        opens, high, low, close, volume, adjusted, as_traded = np.array(rows, dtype=float).T
        days = np.array(
            [bar["t"][:10] for bar in split], dtype="datetime64[D]"
        )  # stamped at New York's midnight
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = as_traded / close
            steps = scale[:-1] / scale[1:]
            real = np.abs(np.log(steps)) > SMALLEST_SPLIT + 0.01 / np.minimum(close[:-1], close[1:])
        splits = {
            days[i + 1].item(): _ratio(steps[i])
            for i in np.flatnonzero(real & np.isfinite(steps) & (steps > 0))
        }
        partial = feed == "iex"
        values = np.column_stack([opens, high, low, close, adjusted, volume / (IEX_SHARE if partial else 1)])
        return History(days, values, splits, IEX_NOTE if partial else "")


def _ratio(step: float) -> float:
    """The step without the rounding of the prices that it came from."""
    size = float(Fraction(max(step, 1 / step)).limit_denominator(50))
    return size if step > 1 else 1 / size
