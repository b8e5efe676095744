"""The New York Stock Exchange's sessions."""

from bisect import bisect_left, bisect_right
from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo

NEW_YORK = ZoneInfo("America/New_York")
FIRST_DAY = date(1990, 1, 1)
YEARS_AHEAD = 5  # the library's own bound is one year from import, too near for a daemon


def sessions(start: date, end: date) -> list[tuple[date, datetime, datetime]]:
    """Day, open and close of each session from `start` to `end` inclusive."""
    days, rows = _schedule()
    return rows[bisect_left(days, start) : bisect_right(days, end)]


def last_completed(now: datetime) -> date:
    """The latest session that had closed by `now`."""
    days, rows = _schedule()
    index = bisect_right(days, now.astimezone(NEW_YORK).date()) - 1
    return days[index] if rows[index][2] <= now else days[index - 1]


@cache
def _schedule() -> tuple[list[date], list[tuple[date, datetime, datetime]]]:
    from exchange_calendars.exchange_calendar_xnys import XNYSExchangeCalendar

    end = date(date.today().year + YEARS_AHEAD, 12, 31)
    table = XNYSExchangeCalendar(start=FIRST_DAY.isoformat(), end=end.isoformat()).schedule
    days = table.index.date.tolist()
    return days, list(
        zip(days, table["open"].dt.to_pydatetime(), table["close"].dt.to_pydatetime(), strict=True)
    )
