"""What a vendor of prices must offer, and how Kellybot asks it: in batches, and patiently."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Protocol

import numpy as np
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from storage.errors import DataFault, DataUnavailable
from storage.market.market import BENCHMARK, FIELDS

log = logging.getLogger(__name__)
CLOSE, ADJUSTED, VOLUME = (FIELDS.index(name) for name in ("close", "adj_close", "volume"))
TRIES, FIRST_WAIT = 4, 2.0  # waits of 2, 4 and 8 seconds


@dataclass(frozen=True)
class History:
    """One symbol's bars, as its vendor adjusts them today."""

    days: np.ndarray  # datetime64[D], ascending
    values: np.ndarray  # a row per day, a column for each of FIELDS
    splits: dict[date, float] = field(default_factory=dict)
    note: str = ""
    dividends: dict[date, float] = field(
        default_factory=dict
    )  # as fractions of the day's close, to suit any scale

    def through(self, end: date) -> History:
        """Only bars with a close, once each. Later splits stay listed, for they are in these prices."""
        last_of_day = np.append(self.days[1:] != self.days[:-1], True)[: len(self.days)]
        keep = (self.days <= np.datetime64(end)) & ~np.isnan(self.values[:, CLOSE]) & last_of_day
        return replace(self, days=self.days[keep], values=self.values[keep])


NO_BARS = History(np.zeros(0, "datetime64[D]"), np.zeros((0, len(FIELDS))))
Answers = dict[str, History | None]  # None for "no such symbol"; a symbol whose download failed is absent


class Vendor(Protocol):
    name: str

    def history(self, symbols: Sequence[str], start: date, answers: Answers) -> None:
        """Put bars from `start` to now in `answers`. Raises DataUnavailable if any symbol failed."""

    def trades(self, symbols: Sequence[str], day: date) -> dict[str, float]:
        """The last trades on `day`, where they are fresher than its bar."""


class Downloader:
    """Serves one job. Once a vendor is down it is left alone, so that an outage costs seconds, not hours."""

    def __init__(self, vendor: Vendor, sleep: Callable[[float], None]) -> None:
        self._vendor = vendor
        self._retrying = Retrying(
            sleep=sleep,
            stop=stop_after_attempt(TRIES),
            wait=wait_exponential(FIRST_WAIT),
            retry=retry_if_exception_type(DataUnavailable),
            reraise=True,
        )
        self._down = False
        self.trouble = DataUnavailable(f"{vendor.name} sent no bars")  # the last

    def fetch(self, symbols: Sequence[str], start: date) -> Answers:
        answers: Answers = {}
        if symbols and not self._down:
            try:
                self._retrying(self._attempt, list(symbols), start, answers)
            except DataUnavailable as error:
                log.info("download failed", extra={"vendor": self._vendor.name, "cause": str(error)})
                self.trouble = error
                self._down = not self._is_up(start)
        return answers

    def _attempt(self, symbols: list[str], start: date, answers: Answers) -> None:
        new: Answers = {}
        try:
            self._vendor.history([symbol for symbol in symbols if symbol not in answers], start, new)
        finally:
            symbols.reverse()  # so that the same few failures do not hold up the rest each time
            answers.update({symbol: found for symbol, found in new.items() if _has_bars(found)})
            # A rate limit can look like a delisting, so "no bars" counts only while the benchmark has some.
            credible = all(map(_has_bars, new.values())) or self._is_up(start)
            answers.update(new if credible else {})
        if not credible:
            raise DataUnavailable(f"{self._vendor.name} sends no prices, not even for {BENCHMARK}")

    def _is_up(self, start: date) -> bool:
        probe: Answers = {}
        try:
            self._vendor.history([BENCHMARK], start - timedelta(days=7), probe)
        except DataUnavailable:
            return False
        return _has_bars(probe.get(BENCHMARK))


def with_advice(trouble: DataUnavailable, why: str) -> DataUnavailable:
    """The error to raise for a download that met `trouble`. Waiting helps only in an outage."""
    if isinstance(trouble, DataFault):
        return DataFault(f"{why.rstrip('.')}.")
    return DataUnavailable(f"{why.rstrip('.')}. Try again later.")


def _has_bars(history: History | None) -> bool:
    return history is not None and bool((history.values[:, CLOSE] > 0).any())
