"""The New York Stock Exchange's sessions."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from importlib.metadata import version
from zoneinfo import ZoneInfo

import numpy as np
from platformdirs import user_cache_path

NEW_YORK = ZoneInfo("America/New_York")
FIRST_DAY = date(1990, 1, 1)
YEARS_AHEAD = 5  # the library's own bound is one year from import, too near for a daemon
LONGEST_CLOSURE = timedelta(days=12)  # with room to spare


def sessions(start: date, end: date) -> list[tuple[date, datetime, datetime]]:
    """Day, open and close of each session from `start` to `end` inclusive."""
    days = _days()
    return [_session(index) for index in range(bisect_left(days, start), bisect_right(days, end))]


def is_session(days: np.ndarray) -> np.ndarray:
    """For each datetime64[D]. Outside the calendar's years, any weekday counts."""
    known = _dates()
    listed = known[np.searchsorted(known, days).clip(max=len(known) - 1)] == days
    return np.where((days < known[0]) | (days > known[-1]), np.is_busday(days), listed)


def local_day(moment: datetime) -> date:
    return moment.astimezone(NEW_YORK).date()


def last_day() -> date:
    return date(date.today().year + YEARS_AHEAD, 12, 31)


@lru_cache
def last_completed(now: datetime) -> date:
    """The latest session that had closed by `now`."""
    index = bisect_right(_days(), local_day(now)) - 1
    return _days()[index if _session(index)[2] <= now else index - 1]


@cache
def _days() -> list[date]:
    return _dates().tolist()


@cache
def _dates() -> np.ndarray:
    return _hours()[:, 0].astype("datetime64[s]").astype("datetime64[D]")


@cache
def _session(index: int) -> tuple[date, datetime, datetime]:
    opens, closes = (datetime.fromtimestamp(second, UTC) for second in _hours()[index].tolist())
    return opens.date(), opens, closes


@cache
def _hours() -> np.ndarray:
    """Opens and closes in epoch seconds. They are kept, as working them out would slow every command."""
    end = last_day()
    path = user_cache_path("kellybot") / f"nyse-{version('exchange_calendars')}-{end.year}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    from exchange_calendars.exchange_calendar_xnys import XNYSExchangeCalendar

    nyse = XNYSExchangeCalendar(start=FIRST_DAY.isoformat(), end=end.isoformat())
    hours = np.column_stack([nyse.opens_nanos, nyse.closes_nanos]) // 10**9
    with suppress(OSError):  # a file cut short fails to load, and is written again
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, hours)
    return hours


def utc_now() -> datetime:
    return datetime.now(UTC)
