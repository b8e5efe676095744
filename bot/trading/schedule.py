"""When a rebalance is due. All days and times of day are New York's."""

from bisect import bisect_right
from calendar import monthrange
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from operator import attrgetter

from bot.decision.decider import Decider
from broker.base import Session
from storage.ledger.records import Period
from storage.market.calendar import LONGEST_CLOSURE, NEW_YORK, local_day

Sessions = Callable[[date, date], list[Session]]
CUTOFF = timedelta(minutes=10)  # before the close: open orders are cancelled, and none is sent
LAST_START = timedelta(minutes=30)
AFTER_CLOSE = timedelta(minutes=30)  # by then the day's bars are final
DAY, LONGEST_MONTH = timedelta(days=1), timedelta(days=31)
MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}


def trading_starts(session: Session, trade_time: time) -> datetime:
    """The trade time, or earlier on a day that closes early."""
    return min(datetime.combine(session.day, trade_time, NEW_YORK), session.close - LAST_START)


def around(now: datetime, sessions: Sessions) -> tuple[Session, Session, Session]:
    """The last session to have closed, the one that is open or opens next, and the one after it."""
    day = local_day(now)
    near = sessions(day - LONGEST_CLOSURE, day + LONGEST_CLOSURE)
    index = bisect_right(near, now, key=attrgetter("close"))
    return near[index - 1], near[index], near[index + 1]


def period_of(day: date, cadence: str) -> Period:
    """The calendar day, week, month, quarter or year that `day` is in."""
    if cadence == "daily":
        return Period(day, day)
    if cadence == "weekly":
        monday = day - timedelta(days=day.weekday())
        return Period(monday, monday + timedelta(days=6))
    first = day.month - (day.month - 1) % MONTHS[cadence]
    last = first + MONTHS[cadence] - 1
    return Period(date(day.year, first, 1), date(day.year, last, monthrange(day.year, last)[1]))


class Schedule:
    """When a strategy rebalances: on set sessions of each period, and on the dates of a weights schedule.

    A rebalance uses up a stretch of days, which is journalled with it: its calendar period or, with
    tranches, the days until the next tranche. The stretch starts no earlier than the weights that it traded.
    """

    def __init__(self, decider: Decider, sessions: Sessions) -> None:
        self._cadence, self._dates, self._sessions = decider.cadence, decider.dates, sessions
        self._nth, self._tranches = decider.settings.rebalance_day, decider.settings.tranches

    def current(self, day: date) -> Period:
        """The stretch that a first or forced rebalance on `day` uses up."""
        stretch = self._latest(day) if self._tranches > 1 else period_of(day, self._cadence)
        return Period(max(stretch.start, self._weights_date(day)), stretch.end)

    def due(self, day: date, last: Period | None) -> Period | None:
        """What a rebalance on `day` would use up, if one is due after the `last` one traded."""
        if last is None:
            return self.current(day)
        # A changed cadence waits, like any changed setting, until the old period is over, but not for months.
        used = last.end
        if last.end - last.start > LONGEST_MONTH:
            used = min(used, self.current(last.start).end)
        dated = self._weights_date(day)
        if day <= used and dated <= last.start:
            return None
        latest = self._latest(day)
        if latest.end <= used and dated <= last.start:
            return None
        return Period(max(latest.start, dated), max(latest.end, dated, used))

    def _latest(self, day: date) -> Period:
        """The stretch of the cadence's last session on or before `day`."""
        period = period_of(day, self._cadence)
        if self._cadence == "daily" or self._nth == self._tranches == 1:
            return period
        days = self._rebalance_days(period)
        if day < days[0]:
            period = period_of(period.start - DAY, self._cadence)
            days = self._rebalance_days(period) + days
        if self._tranches == 1:
            return period
        if day >= days[-1]:
            days += self._rebalance_days(period_of(period.end + DAY, self._cadence))
        following = bisect_right(days, day)
        return Period(days[following - 1], days[following] - DAY)

    def _rebalance_days(self, period: Period) -> list[date]:
        """One for each tranche, evenly spaced from `rebalance_day`, and round to the period's start."""
        days = [session.day for session in self._sessions(*period)] or [period.start]
        first, count = min(self._nth, len(days)) - 1, self._tranches
        return sorted({days[(first + step * len(days) // count) % len(days)] for step in range(count)})

    def _weights_date(self, day: date) -> date:
        """The latest date of the weights schedule by `day`."""
        earlier = bisect_right(self._dates, day)
        return self._dates[earlier - 1] if earlier else date.min
