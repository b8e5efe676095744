"""A vendor behind the cache, with reference data from the web: a Source that downloads what it lacks."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import numpy as np

from storage.errors import DataError, DataUnavailable
from storage.market import calendar, quality
from storage.market.calendar import utc_now
from storage.market.market import BENCHMARK, Market, Membership, Progress
from storage.market.online.cache import Cache, Corrupt
from storage.market.online.live import live_prices
from storage.market.online.shares import ShareCounts
from storage.market.online.update import is_current, update
from storage.market.online.vendor import Downloader, Vendor, with_advice
from storage.market.online.web import Web
from storage.market.online.yahoo import Yahoo
from storage.wording import some


def pause(seconds: float) -> None:
    time.sleep(seconds)


class Online:
    """Later vendors stand in when the first is down. Each has its own cache, so their scales never mix."""

    def __init__(
        self,
        vendors: Sequence[Vendor],
        folder: Path,
        progress: Progress | None = None,
        now: Callable[[], datetime] | None = None,
        contact: str | None = None,
    ) -> None:
        self._vendors, self._folder, self._progress = vendors, folder, progress
        self._now = now or utc_now
        self._web = Web(folder, self._today, contact)
        self._members: tuple[Membership, dict[str, str]] | None = None
        self._serving = vendors[0]

    def _today(self) -> date:
        return calendar.local_day(self._now())

    def _cache(self, vendor: Vendor) -> Cache:
        return Cache(self._folder / f"{vendor.name.lower()}.parquet")

    def membership(self) -> Membership:
        self._members = self._members or self._web.members()
        return self._members[0]

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        if symbols is None:
            raise DataError(
                "The universe 'all' means every symbol in a data file or folder. "
                "With a download, choose large50, sp500, a comma list or a file."
            )
        if end >= self._today():
            end = min(end, calendar.last_completed(self._now()))
        market = self._from_first_good_vendor(list(symbols), start, end)
        return (
            market
            if set(symbols) == {BENCHMARK} and not extras
            else self._with_reference(market, end, extras)
        )

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        trouble = []
        for vendor in dict.fromkeys([self._serving, *self._vendors]):
            try:
                scale = self._cache(self._serving)
                return live_prices(vendor, Downloader(vendor, pause), scale, symbols, day, self._today())
            except (DataUnavailable, DataError) as error:
                trouble.append(error)
        raise trouble[0]

    def _from_first_good_vendor(self, symbols: list[str], start: date, end: date) -> Market:
        first, *others = self._vendors
        self._serving = first
        try:
            market = self._prices(first, symbols, start, end)
            if not others or not (why := _unusable(market, symbols, end)):
                return market
        except DataUnavailable as error:
            market, why, trouble = None, str(error), error
        for vendor in others:
            try:
                spare = self._prices(vendor, symbols, start, end)
            except (DataUnavailable, DataError) as error:
                why += f"; {str(error).rstrip('.')}"
                continue
            if market is None or not _unusable(spare, symbols, end):
                self._serving = vendor
                return replace(
                    spare, notes=(f"{vendor.name} stands in for {first.name}: {why}.", *spare.notes)
                )
        if market is None:
            raise with_advice(trouble, why)
        return market

    def _prices(self, vendor: Vendor, symbols: list[str], start: date, end: date) -> Market:
        try:
            return self._through_cache(vendor, symbols, start, end)
        except Corrupt:  # it has been moved aside
            return self._through_cache(vendor, symbols, start, end)

    def _through_cache(self, vendor: Vendor, symbols: list[str], start: date, end: date) -> Market:
        cache, downloader, failures = self._cache(vendor), Downloader(vendor, pause), set()
        with cache.locked():
            asked: set[str] = set()
            names = {symbol: cache.name_of(symbol, asked, self._today()) for symbol in symbols}
            while due := sorted(set(names.values()) - asked, key=lambda name: (name != BENCHMARK, name)):
                asked.update(due)
                if not all(is_current(cache.coverage.get(name), start, end) for name in due):
                    last = _last_session(end)
                    failures |= update(cache, downloader, due, start, last, self._progress)
                names = {symbol: cache.name_of(symbol, asked, self._today()) for symbol in symbols}
            failed = {symbol for symbol, name in names.items() if name in failures}
            if BENCHMARK in failed or len(failed) > len(names) / 2:
                raise downloader.trouble
            market = cache.market(names.values(), start, end)
        notes = list(market.notes)
        if failed:
            notes.append(f"The download failed for {some(sorted(failed))}: {downloader.trouble}.")
        return replace(
            market,
            unknown=frozenset(
                s for s, name in names.items() if s not in failed and not cache.coverage[name].known
            ),
            failed=frozenset(failed),
            notes=(*notes, *sorted({cache.coverage[name].note for name in market.symbols} - {""})),
        )

    def _with_reference(self, market: Market, end: date, extras: Collection[str]) -> Market:
        """Prices are served whatever happens to the rest. Members come once `membership` was called."""
        notes, factors, caps = list(market.notes), None, None
        membership, sectors = self._members or (Membership(), {})
        if "factors" in extras:
            try:
                factors = self._web.factors()
            except DataUnavailable as error:
                notes.append(str(error))
        if "caps" in extras:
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
