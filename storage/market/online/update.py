"""Brings the cache up to date with as few bars as will do."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np

from storage.market.market import BENCHMARK, Progress
from storage.market.online.cache import Cache, Coverage
from storage.market.online.vendor import (
    ADJUSTED,
    CLOSE,
    NO_BARS,
    VOLUME,
    Answers,
    Downloader,
    History,
)

BATCH = 50
OVERLAP = timedelta(days=10)
UNSETTLED = timedelta(days=30)  # after a split, while the vendor may still correct how it applied it
LATE = timedelta(days=7)  # a bar missing for longer is not coming
DELISTINGS = 2  # so many may vanish between two updates of even a short list
SAVE_EVERY = 30  # seconds, so that a download that is killed resumes
RESCALED = 1e-5  # above the vendors' rounding, below the smallest dividends


def is_current(covered: Coverage | None, start: date, end: date) -> bool:
    return covered is not None and covered.start <= start and covered.through >= end


def update(
    cache: Cache,
    downloader: Downloader,
    symbols: Sequence[str],
    start: date,
    end: date,
    progress: Progress | None,
) -> set[str]:
    """Returns the symbols whose download failed. What the cache holds of those stays as it was."""
    stale = [symbol for symbol in symbols if not is_current(cache.coverage.get(symbol), start, end)]
    failed, vanished, saved = set(stale), [], time.monotonic()
    newest = _last_day(cache.history(BENCHMARK))  # of all the bars that the vendor has served
    for first in range(0, len(stale), BATCH):
        batch = stale[first : first + BATCH]
        answers = _download(cache, downloader, batch, start)
        newest = max([newest, *(_last_day(new) for new in answers.values() if new)])
        for symbol, new in answers.items():
            if new is None and _was_trading(cache, symbol):
                vanished.append(symbol)
            elif _store(cache, symbol, new, start, end, newest):
                failed.remove(symbol)
        if progress:
            progress(first + len(batch), len(stale))
        if time.monotonic() - saved > SAVE_EVERY:
            cache.save()
            saved = time.monotonic()
    if len(vanished) <= max(DELISTINGS, len(symbols) / 10):  # more at once is the vendor's fault
        failed -= {symbol for symbol in vanished if _store(cache, symbol, None, start, end, newest)}
    cache.save()
    return failed


def _last_day(history: History) -> date:
    return history.days[-1].item() if len(history.days) else date.min


def _was_trading(cache: Cache, symbol: str) -> bool:
    return symbol in cache.coverage and _last_day(cache.history(symbol)) >= cache.coverage[symbol].through


def _download(cache: Cache, downloader: Downloader, batch: list[str], start: date) -> Answers:
    """The last few days where the rest still holds, and otherwise everything."""
    tails, whole = defaultdict(list), defaultdict(list)
    for symbol in batch:
        covered = cache.coverage.get(symbol)
        if covered is None or not covered.rows or start < covered.start or _split_lately(covered):
            whole[min(start, covered.start) if covered else start].append(symbol)
        else:
            tails[cache.history(symbol).days[-1].item() - OVERLAP].append(symbol)
    answers: Answers = {}
    for since, symbols in tails.items():
        for symbol, new in downloader.fetch(symbols, since).items():
            if new is not None and len(new.days) and not _continues(cache.history(symbol), new):
                whole[cache.coverage[symbol].start].append(symbol)
            else:
                answers[symbol] = new
    for since, symbols in whole.items():
        answers |= downloader.fetch(symbols, since)
    return answers


def _split_lately(covered: Coverage) -> bool:
    return any(day >= covered.through - UNSETTLED for day in covered.splits)


def _continues(old: History, new: History) -> bool:
    """Whether the days in common agree, as they do unless a dividend or split has rescaled the past."""
    new = new.through(date.max)
    _, ours, theirs = np.intersect1d(old.days, new.days, return_indices=True)
    settled = slice(max(len(ours) - 1, 1))  # the last close may have been a first print
    a, b = (h.values[rows[settled]][:, [CLOSE, ADJUSTED]] for h, rows in ((old, ours), (new, theirs)))
    return len(ours) > 0 and np.allclose(a, b, rtol=RESCALED, atol=0, equal_nan=True)


def _store(cache: Cache, symbol: str, new: History | None, start: date, end: date, newest: date) -> bool:
    if new is not None and not len(new.through(date.max).days):
        return False  # an empty reply is no word that the symbol has gone
    covered = cache.coverage.get(symbol)
    if covered:
        start, end = min(start, covered.start), max(end, covered.through)
    merged = splice(cache.history(symbol), (new or NO_BARS).through(end))
    last = _last_day(merged)
    known = new is not None or last > date.min
    if date.min < newest < end:
        # The vendor is late, or this machine's clock is ahead. The newest bar may even be unfinished.
        end = newest - timedelta(days=1)
    # A symbol that was trading until now may only be late, and is asked for again next time.
    cache.put(symbol, merged, known, start, last if end - LATE <= last < end else end)
    return True


def splice(old: History, new: History) -> History:
    """`new`, with the days that only `old` has put on its scale. A vendor may forget a symbol's past."""
    only_old = ~np.isin(old.days, new.days)
    values = old.values[only_old]
    common, ours, theirs = np.intersect1d(old.days, new.days, return_indices=True)
    if len(common) and len(values):
        nearest = np.searchsorted(common, old.days[only_old]).clip(max=len(common) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            change = (new.values[theirs] / old.values[ours])[nearest]
        change[~(np.isfinite(change) & (change > 0)) | (np.abs(change - 1) < RESCALED)] = 1
        values[:, : CLOSE + 1] *= change[:, [CLOSE]]
        values[:, ADJUSTED] *= change[:, ADJUSTED]
        values[:, VOLUME] /= change[:, CLOSE]
    days = np.append(old.days[only_old], new.days)
    order = np.argsort(days)
    note = new.note if len(new.days) else old.note
    served = new.days[0].item() if len(new.days) else date.max
    dividends = {day: paid for day, paid in old.dividends.items() if day < served} | new.dividends
    # A split that the vendor has withdrawn must go too. One on the first day may need the bar before to show.
    splits = {day: ratio for day, ratio in old.splits.items() if day <= served} | new.splits
    return History(days[order], np.vstack([values, new.values])[order], splits, note, dividends)
