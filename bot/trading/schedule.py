"""When a rebalance is due. All days and times of day are New York's."""

from calendar import monthrange
from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from bot.decision.decider import Decider
from broker.base import Session
from storage.ledger.records import Period
from storage.market.calendar import LONGEST_CLOSURE, NEW_YORK, local_day

Sessions = Callable[[date, date], list[Session]]
CUTOFF = timedelta(minutes=10)  # before the close: open orders are cancelled, and none is sent
LAST_START = timedelta(minutes=30)
AFTER_CLOSE = timedelta(minutes=30)  # by then the day's bars are final


def trading_starts(session: Session, trade_time: time) -> datetime:
    """The trade time, or earlier on a day that closes early."""
    return min(datetime.combine(session.day, trade_time, NEW_YORK), session.close - LAST_START)


def around(now: datetime, sessions: Sessions) -> tuple[Session, Session, Session]:
    """The last session to have closed, the one that is open or opens next, and the one after it."""
    day = local_day(now)
    near = sessions(day - LONGEST_CLOSURE, day + LONGEST_CLOSURE)
    index = sum(session.close <= now for session in near)
    return near[index - 1], near[index], near[index + 1]


def period_of(day: date, cadence: str) -> Period:
    if cadence == "weekly":
        monday = day - timedelta(days=day.weekday())
        return Period(monday, monday + timedelta(days=6))
    return Period(day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1]))


class Schedule:
    """Which periods a strategy rebalances in, and on which session of each."""

    def __init__(self, decider: Decider, sessions: Sessions) -> None:
        self._cadence, self._nth, self._sessions = decider.cadence, decider.settings.rebalance_day, sessions

    def current(self, day: date) -> Period:
        """The period that a first or forced rebalance on `day` uses up."""
        return period_of(day, self._cadence)

    def due(self, day: date, last: Period | None) -> Period | None:
        """The latest period whose session has come by `day`, if it is later than the `last` one traded."""
        period, reach = self.current(day), timedelta(days=40)
        if last is None:
            return period
        if day <= last.end:  # a changed cadence waits, like any changed setting, until the old period is over
            return None
        if self._nth == 1:
            return period
        near = [session.day for session in self._sessions(day - reach, day + reach)]
        days = [other for other in near if period.start <= other <= period.end]
        if day >= days[: self._nth][-1]:
            return period
        before = near[near.index(days[0]) - 1]
        return self.current(before) if before > last.end else None
