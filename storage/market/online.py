"""A feed behind the cache, with reference data from the web: a Source that downloads what it lacks."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np

from storage.errors import DataError, DataUnavailable
from storage.market import calendar, quality, tidy
from storage.market.cache import Cache, Corrupt
from storage.market.feed import Downloader, Feed
from storage.market.live import live_prices
from storage.market.market import BENCHMARK, Market, Membership, Progress, StockSplit
from storage.market.shares import ShareCounts
from storage.market.update import is_current, update
from storage.market.web import Web
from storage.market.wording import some
from storage.market.yahoo import Yahoo


def utc_now() -> datetime:
    return datetime.now(UTC)


def pause(seconds: float) -> None:
    time.sleep(seconds)


@dataclass(frozen=True)
class Extras:
    """Reference data worth a download. Members and sectors come once `membership` has been called."""

    factors: bool = False
    caps: bool = False


class Online:
    """Later feeds stand in when the first is down. Each has its own cache, so their scales never mix."""

    def __init__(
        self,
        feeds: Sequence[Feed],
        folder: Path,
        extras: Extras,
        progress: Progress | None = None,
        now: Callable[[], datetime] | None = None,
    ) -> None:
        self._feeds, self._folder, self._extras, self._progress = feeds, folder, extras, progress
        self._now = now or utc_now
        self._web = Web(folder, self._today)
        self._members: tuple[Membership, dict[str, str]] | None = None
        self._serving = feeds[0]

    def _today(self) -> date:
        return calendar.local_day(self._now())

    def _cache(self, feed: Feed) -> Cache:
        return Cache(self._folder / f"{feed.name.lower()}.parquet")

    def membership(self) -> Membership:
        self._members = self._members or self._web.members()
        return self._members[0]

    def load(self, symbols: Collection[str] | None, start: date, end: date) -> Market:
        if symbols is None:
            raise DataError(
                "The universe 'all' means every symbol in a data file or folder. "
                "With a download, choose large50, sp500, a comma list or a file."
            )
        if end >= self._today():
            end = min(end, calendar.last_completed(self._now()))
        market = self._from_first_good_feed(list(symbols), start, end)
        return market if set(symbols) == {BENCHMARK} else self._with_reference(market, end)

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        trouble = []
        for feed in dict.fromkeys([self._serving, *self._feeds]):
            try:
                scale = self._cache(self._serving)
                return live_prices(feed, Downloader(feed, pause), scale, symbols, day, self._today())
            except (DataUnavailable, DataError) as error:
                trouble.append(error)
        raise trouble[0]

    def _from_first_good_feed(self, symbols: list[str], start: date, end: date) -> Market:
        first, *others = self._feeds
        self._serving = first
        try:
            market = self._prices(first, symbols, start, end)
            if not others or not (why := _unusable(market, symbols, end)):
                return market
        except DataUnavailable as error:
            market, why = None, str(error)
        for feed in others:
            try:
                spare = self._prices(feed, symbols, start, end)
            except (DataUnavailable, DataError) as error:
                why += f"; {str(error).rstrip('.')}"
                continue
            if market is None or not _unusable(spare, symbols, end):
                self._serving = feed
                return replace(spare, notes=(f"{feed.name} stands in for {first.name}: {why}.", *spare.notes))
        if market is None:
            raise DataUnavailable(f"{why.rstrip('.')}. Try again later.")
        return market

    def _prices(self, feed: Feed, symbols: list[str], start: date, end: date) -> Market:
        try:
            return self._through_cache(feed, symbols, start, end)
        except Corrupt:  # it has been moved aside
            return self._through_cache(feed, symbols, start, end)

    def _through_cache(self, feed: Feed, symbols: list[str], start: date, end: date) -> Market:
        cache, downloader, failures = self._cache(feed), Downloader(feed, pause), set()
        with cache.locked():
            asked: set[str] = set()
            names = {symbol: cache.name_of(symbol, asked) for symbol in symbols}
            while due := sorted(set(names.values()) - asked, key=lambda name: (name != BENCHMARK, name)):
                asked.update(due)
                if not all(is_current(cache.entries.get(name), start, end) for name in due):
                    last = _last_session(end)
                    failures |= update(cache, downloader, due, start, last, self._progress)
                names = {symbol: cache.name_of(symbol, asked) for symbol in symbols}
            failed = {symbol for symbol, name in names.items() if name in failures}
            if BENCHMARK in failed or len(failed) > len(names) / 2:
                raise DataUnavailable(downloader.trouble)
            bars = cache.bars(names.values(), start, end)
        tidy.drop_impossible(bars)
        tidy.drop_closed_days(bars)
        tidy.fill_gaps(bars)
        entries = {name: cache.entries[name] for name in bars.symbols}
        if failed:
            bars.notes.append(f"The download failed for {some(sorted(failed))}: {downloader.trouble}.")
        return bars.market(
            splits=tuple(
                StockSplit(s, day, ratio) for s, e in entries.items() for day, ratio in e.splits.items()
            ),
            unknown=frozenset(
                s for s, name in names.items() if s not in failed and not cache.entries[name].known
            ),
            failed=frozenset(failed),
            notes=(*bars.notes, *sorted({entry.note for entry in entries.values()} - {""})),
        )

    def _with_reference(self, market: Market, end: date) -> Market:
        """Prices are served whatever happens to the rest."""
        notes, factors, caps = list(market.notes), None, None
        membership, sectors = self._members or (Membership(), {})
        if self._extras.factors:
            try:
                factors = self._web.factors()
            except DataUnavailable as error:
                notes.append(str(error))
        if self._extras.caps:
            counts = ShareCounts(self._folder / "shares.json", Yahoo(self._folder))
            caps, remarks = counts.caps(market, end, self._today())
            notes += remarks
        notes += self._web.notes.values()
        return replace(
            market, membership=membership, sectors=sectors, factors=factors, caps=caps, notes=tuple(notes)
        )


def _last_session(end: date) -> date:
    return calendar.last_completed(datetime.combine(end, datetime.max.time(), calendar.NEW_YORK))


def _unusable(market: Market, symbols: list[str], end: date) -> str | None:
    if BENCHMARK not in symbols:
        return None
    has_end = len(market.dates) and market.dates[-1] == np.datetime64(end)
    return quality.check(market, symbols, end if has_end else _last_session(end)).defer
