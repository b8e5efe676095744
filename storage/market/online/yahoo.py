"""Bars and share counts from Yahoo, through yfinance."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from storage.errors import DataFault, DataUnavailable
from storage.market.calendar import NEW_YORK
from storage.market.online.vendor import ADJUSTED, CLOSE, NO_BARS, VOLUME, Answers, History

COLUMNS = ["Open", "High", "Low", "Close", "Adj Close", "Volume"]
NO_SUCH_SYMBOL = ("no data found", "delisted", "data doesn't exist")
THREADS = 4
TIMEOUT = 15  # seconds


class Yahoo:
    name = "Yahoo"

    def __init__(self, folder: Path) -> None:
        self._folder = folder  # for yfinance's cookie
        self._ready = False

    def history(self, symbols: Sequence[str], start: date, answers: Answers) -> None:
        self._each(symbols, lambda ticker: _chart(ticker, start), _history, answers)

    def trades(self, symbols: Sequence[str], day: date) -> dict[str, float]:
        return {}  # the day's bar closes at the latest trade

    def shares(self, symbols: Sequence[str], start: date, answers: dict[str, dict[str, float]]) -> None:
        """Shares outstanding by ISO date, as reported then: not adjusted for later splits."""
        self._each(symbols, lambda ticker: ticker.get_shares_full(start=start.isoformat()), _shares, answers)

    def _each[T](
        self,
        symbols: Sequence[str],
        ask: Callable[[Any], Any],
        read: Callable[[Any], T],
        answers: dict[str, T],
    ) -> None:
        """A ticker at a time, because `yfinance.download` hides why a symbol failed.

        `ask` is the library's part, whose failure is an outage. `read` is ours, whose failure is a fault.
        """
        yfinance = self._library()
        failures: list[Exception] = []
        faults: list[DataFault] = []

        def one(symbol: str) -> None:
            if len(failures) >= THREADS:  # more requests would only prolong a rate limit
                return
            ticker = yfinance.Ticker(symbol)
            ticker._tz = NEW_YORK.key  # saves a request whose failure would read as a delisting
            try:
                reply = ask(ticker)
            except Exception as error:  # noqa: BLE001 - yfinance passes on whatever a bad reply causes
                failures.append(error)
                return
            try:
                answers[symbol] = read(reply)
            except Exception as error:  # noqa: BLE001 - one odd symbol must not cost the others
                cause = f"{type(error).__name__}: {error}"
                faults.append(DataFault(f"Kellybot failed on Yahoo's reply for {symbol}, with {cause}"))

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(one, symbols))
        if faults:
            raise faults[0]
        if any(isinstance(error, yfinance.exceptions.YFRateLimitError) for error in failures):
            raise DataUnavailable("Yahoo is limiting the rate of requests")
        if failures:
            raise DataUnavailable(
                f"Yahoo cannot be reached, or its reply is broken ({type(failures[0]).__name__})"
            )

    def _library(self) -> Any:
        import yfinance

        if not self._ready:
            yfinance.set_tz_cache_location(str(self._folder))
            yfinance.config.debug.hide_exceptions = False
            logging.getLogger("yfinance").setLevel(logging.CRITICAL)  # failures are reported once, by us
            self._ready = True
        yfinance.data.YfData.cache_get.cache_clear()  # it keeps error replies too
        return yfinance


def _chart(ticker: Any, start: date) -> tuple[pd.DataFrame, Mapping[str, Any]] | None:
    """The bars and their metadata. None if Yahoo says that it has no such symbol."""
    from yfinance.exceptions import YFPricesMissingError

    try:
        # With no end, the reply lists every split that its prices are adjusted for.
        frame = ticker.history(start=start.isoformat(), auto_adjust=False, keepna=True, timeout=TIMEOUT)
    except YFPricesMissingError as error:
        if error.yahoo_reason is None:
            return pd.DataFrame(), ticker.history_metadata
        if any(words in error.yahoo_reason.lower() for words in NO_SUCH_SYMBOL):
            return None
        raise
    return frame, ticker.history_metadata


def _history(chart: tuple[pd.DataFrame, Mapping[str, Any]] | None) -> History | None:
    if chart is None:
        return None
    frame, meta = chart
    if frame.empty:
        return None if _is_stub(meta) else NO_BARS
    days = frame.index.tz_localize(None).to_numpy().astype("datetime64[D]")
    values = frame[COLUMNS].to_numpy(dtype=float, copy=True)
    if np.isnan(values[-1, CLOSE]):
        _fill_last_close(values[-1], days[-1].item(), meta)
    ratios = frame["Stock Splits"].to_numpy(dtype=float)
    splits = {days[row].item(): float(ratios[row]) for row in np.flatnonzero((ratios > 0) & (ratios != 1))}
    # Yahoo's dividend includes any capital gain of the same day.
    paid = frame.filter(["Dividends", "Capital Gains"]).to_numpy(dtype=float).max(axis=1, initial=0)
    dividends = {
        days[row].item(): round(paid.item(row) / values.item(row, CLOSE), 8)
        for row in np.flatnonzero((paid > 0) & (values[:, CLOSE] > 0))
    }
    return History(days, values, splits, dividends=dividends)


def _is_stub(meta: Mapping[str, Any]) -> bool:
    """Yahoo answers some unknown symbols with HTTP 200 and a placeholder that has never traded."""
    return meta.get("exchangeName") == "YHD" and meta.get("firstTradeDate") is None


def _fill_last_close(bar: np.ndarray, day: date, meta: Mapping[str, Any]) -> None:
    """For an hour in the evening the day's close is null, while the reply's last price has it."""
    price, at = meta.get("regularMarketPrice"), meta.get("regularMarketTime")
    if price and at is not None and at.date() == day:
        bar[[CLOSE, ADJUSTED]] = price
        bar[VOLUME] = bar[VOLUME] or meta.get("regularMarketVolume") or np.nan


def _shares(counts: pd.Series | None) -> dict[str, float]:
    if counts is None:
        return {}
    return {stamp.date().isoformat(): float(count) for stamp, count in counts.dropna().items() if count > 0}
