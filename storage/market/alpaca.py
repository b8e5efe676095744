"""Bars and latest trades from Alpaca, through alpaca-py."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from storage.errors import DataError, DataUnavailable
from storage.market.calendar import local_day
from storage.market.feed import Answers, History

IEX_SHARE = 0.03  # of all trading; it varies from 2% to 4%
IEX_NOTE = (
    "These Alpaca keys get only IEX's trades, about 3% of all, so volumes are estimates scaled up from those."
)
SMALLEST_SPLIT = 0.015  # less is the rounding of adjusted prices

Bars = dict[str, list[dict[str, Any]]]


class Alpaca:
    name = "Alpaca"

    def __init__(self, connect: Callable[[], Any]) -> None:
        """`connect` gives a StockHistoricalDataClient that returns raw data and has a time-out."""
        self._connect = connect
        self._feed = "sip"

    @cached_property
    def _client(self) -> Any:
        return self._connect()

    def history(self, symbols: Sequence[str], start: date, answers: Answers) -> None:
        with _translated_errors():
            split = self._bars(symbols, start, "split")
            total, raw = (self._bars(list(split), start, adjustment) for adjustment in ("all", "raw"))
            for symbol in symbols:
                found = split.get(symbol)
                answers[symbol] = self._history(found, total[symbol], raw[symbol]) if found else None

    def trades(self, symbols: Sequence[str], day: date) -> dict[str, float]:
        from alpaca.data.enums import DataFeed
        from alpaca.data.requests import StockLatestTradeRequest

        def ask(names: list[str]) -> Any:
            request = StockLatestTradeRequest(symbol_or_symbols=names, feed=DataFeed.IEX)
            return self._client.get_stock_latest_trade(request)

        with _translated_errors():
            return {
                symbol: float(trade["p"])
                for symbol, trade in _for_valid(symbols, ask).items()
                if local_day(datetime.fromisoformat(trade["t"])) == day
            }

    def _bars(self, symbols: Sequence[str], start: date, adjustment: str) -> Bars:
        from alpaca.common.exceptions import APIError
        from alpaca.data.enums import Adjustment, DataFeed
        from alpaca.data.requests import StockBarsRequest
        from alpaca.data.timeframe import TimeFrame

        def ask(names: list[str]) -> Any:
            request = StockBarsRequest(  # with no end, which the free plan would refuse if it were recent
                symbol_or_symbols=names,
                timeframe=TimeFrame.Day,
                start=datetime.combine(start, time()),
                adjustment=Adjustment(adjustment),
                feed=DataFeed(self._feed),
            )
            return self._client.get_stock_bars(request)

        try:
            return _for_valid(symbols, ask)
        except APIError as error:
            if error.status_code != 403 or "subscription" not in str(error) or self._feed == "iex":
                raise
        self._feed = "iex"
        return _for_valid(symbols, ask)

    def _history(self, split: list[dict[str, Any]], *others: list[dict[str, Any]]) -> History:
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
        partial = self._feed == "iex"
        values = np.column_stack([opens, high, low, close, adjusted, volume / (IEX_SHARE if partial else 1)])
        return History(days, values, splits, IEX_NOTE if partial else "")


def _ratio(step: float) -> float:
    """The step without the rounding of the prices that it came from."""
    size = float(Fraction(max(step, 1 / step)).limit_denominator(50))
    return size if step > 1 else 1 / size


def _for_valid(symbols: Sequence[str], ask: Callable[[list[str]], Any]) -> dict[str, Any]:
    """One symbol that Alpaca finds invalid fails the whole request, so ask again without it."""
    from alpaca.common.exceptions import APIError

    names = [symbol.replace("-", ".") for symbol in symbols]
    while names:
        try:
            return {name.replace(".", "-"): found for name, found in ask(names).items()}
        except APIError as error:
            invalid = re.search(r'invalid symbol: ([^"\s]+)', str(error))
            if not invalid or invalid[1] not in names:
                raise
            names.remove(invalid[1])
    return {}


@contextmanager
def _translated_errors() -> Iterator[None]:
    from alpaca.common.exceptions import APIError

    try:
        yield
    except APIError as error:
        if error.status_code in (401, 403):
            raise DataError(
                "Alpaca refuses market data to these keys. Check APCA_API_KEY_ID and APCA_API_SECRET_KEY."
            ) from None
        raise DataUnavailable(f"Alpaca's data service answers HTTP {error.status_code}") from None
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise DataUnavailable(
            f"Alpaca cannot be reached, or its reply is broken ({type(error).__name__})"
        ) from None
