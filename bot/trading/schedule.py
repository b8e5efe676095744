"""When a rebalance is due. All days and times of day are New York's."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from broker.base import Session
from storage.market.calendar import LONGEST_CLOSURE, NEW_YORK, local_day

Sessions = Callable[[date, date], list[Session]]
CUTOFF = timedelta(minutes=10)  # before the close: open orders are cancelled, and none is sent
LAST_START = timedelta(minutes=30)
AFTER_CLOSE = timedelta(minutes=30)  # by then the day's bars are final


def period_of(day: date, cadence: str) -> str:
    if cadence == "weekly":
        year, week, _ = day.isocalendar()
        return f"{year}-W{week:02d}"
    return f"{day.year}-{day.month:02d}"


def period_due(day: date, last_period: str | None, cadence: str, nth: int, sessions: Sessions) -> str | None:
    """The latest period whose `nth` session, or last, has come by `day`, if it has yet to be traded."""
    if last_period is None:
        return period_of(day, cadence)
    # A changed cadence waits, like any changed setting, until the old period is over.
    traded = "weekly" if "W" in last_period else "monthly"
    if period_of(day, traded) <= last_period:
        return None
    period, reach = period_of(day, cadence), timedelta(days=40)
    if nth == 1:
        return period
    near = [session.day for session in sessions(day - reach, day + reach)]
    days = [other for other in near if period_of(other, cadence) == period]
    if day >= days[:nth][-1]:
        return period
    before = near[near.index(days[0]) - 1]
    return period_of(before, cadence) if period_of(before, traded) > last_period else None


def trading_starts(session: Session, trade_time: time) -> datetime:
    """The trade time, or earlier on a day that closes early."""
    return min(datetime.combine(session.day, trade_time, NEW_YORK), session.close - LAST_START)


def around(now: datetime, sessions: Sessions) -> tuple[Session, Session, Session]:
    """The last session to have closed, the one that is open or opens next, and the one after it."""
    day = local_day(now)
    near = sessions(day - LONGEST_CLOSURE, day + LONGEST_CLOSURE)
    index = sum(session.close <= now for session in near)
    return near[index - 1], near[index], near[index + 1]
