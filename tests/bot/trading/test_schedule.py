"""When a rebalance is due."""

from datetime import date
from types import SimpleNamespace

import pytest

from bot.simulation.market import SimulatedMarket
from bot.trading.schedule import Schedule, period_of


def schedule(cadence, nth=1, tranches=1, dates=()):
    settings = SimpleNamespace(rebalance_day=nth, tranches=tranches)
    decider = SimpleNamespace(cadence=cadence, settings=settings, dates=list(map(date.fromisoformat, dates)))
    return Schedule(decider, SimulatedMarket.sessions)


def traded(plan, start, end, down=("", ""), last=None):
    """The days of 2024 on which a bot that wakes each session, but for those it is `down`, rebalances."""
    days = []
    for session in SimulatedMarket.sessions(*(date.fromisoformat(f"2024-{day}") for day in (start, end))):
        day = f"{session.day:%m-%d}"
        if not down[0] <= day <= down[1] and (period := plan.due(session.day, last)):
            last = period
            days.append(day)
            assert period.start <= period.end and not plan.due(session.day, last)
    return " ".join(days)


@pytest.mark.parametrize(
    ("day", "last", "cadence", "nth", "due"),
    [
        ("2024-03-08", ("2024-03-04", "weekly"), "weekly", 1, False),
        ("2024-03-11", ("2024-03-04", "weekly"), "weekly", 1, True),
        ("2024-12-30", ("2024-12-23", "weekly"), "weekly", 1, True),  # the first week of 2025
        (
            "2024-03-11",
            ("2024-03-01", "monthly"),
            "weekly",
            1,
            False,
        ),  # the month that was traded runs out first
        ("2024-03-11", ("2024-01-02", "yearly"), "monthly", 1, True),  # but a year does not
        ("2024-04-02", ("2024-03-01", "monthly"), "monthly", 3, False),
        ("2024-04-03", ("2024-03-01", "monthly"), "monthly", 3, True),
        ("2024-02-29", ("2024-01-01", "monthly"), "monthly", 23, True),  # February has only 20 sessions
        ("2024-02-15", ("2024-03-01", "monthly"), "monthly", 1, False),  # a clock that jumped back
    ],
)
def test_what_is_due(day, last, cadence, nth, due):
    period = period_of(date.fromisoformat(last[0]), last[1])
    assert bool(schedule(cadence, nth).due(date.fromisoformat(day), period)) is due


@pytest.mark.parametrize(
    ("plan", "start", "end", "days"),
    [
        (schedule("daily"), "03-27", "04-02", "03-27 03-28 04-01 04-02"),
        (schedule("daily", 3), "03-27", "04-02", "03-27 03-28 04-01 04-02"),
        (schedule("quarterly"), "02-15", "12-31", "02-15 04-01 07-01 10-01"),
        (schedule("quarterly", 30), "01-02", "09-01", "01-02 05-10 08-12"),
        (schedule("quarterly", 65), "01-02", "09-01", "01-02 06-28"),
        (schedule("yearly"), "02-15", "12-31", "02-15"),
        # February has 20 sessions, and so has March.
        (schedule("monthly", 1, 4), "02-01", "03-12", "02-01 02-08 02-15 02-23 03-01 03-08"),
        (schedule("monthly", 8, 4), "02-01", "03-12", "02-01 02-05 02-12 02-20 02-27 03-05 03-12"),
        (schedule("quarterly", 1, 2), "01-02", "07-31", "01-02 02-14 04-01 05-14 07-01"),
        (schedule("weekly", 1, 5), "03-25", "04-02", "03-25 03-26 03-27 03-28 04-01 04-02"),
        (schedule("monthly", dates=["2024-01-01", "2024-02-20"]), "02-01", "03-31", "02-01 02-20 03-01"),
        (schedule("monthly", dates=["2024-02-17", "2024-02-18"]), "02-01", "03-31", "02-01 02-20 03-01"),
        (schedule("monthly", dates=["2024-03-30"]), "03-01", "04-30", "03-01 04-01"),
        (schedule("monthly", 10, dates=["2024-02-05"]), "01-02", "02-29", "01-02 02-05 02-14"),
        (schedule("yearly", dates=["2024-02-05", "2024-02-06"]), "01-02", "12-31", "01-02 02-05 02-06"),
    ],
)
def test_the_days_of_each_schedule(plan, start, end, days):
    assert traded(plan, start, end) == days


def test_what_was_missed_is_made_up_once():
    down = "02-05", "02-26"
    assert traded(schedule("monthly", 1, 4), "02-01", "03-05", down) == "02-01 02-27 03-01"
    assert traded(schedule("yearly", dates=["2024-02-20"]), "02-01", "03-05", down) == "02-01 02-27"
    assert traded(schedule("monthly", 10), "01-02", "03-31", ("02-05", "03-04")) == "01-02 03-05 03-14"


def test_a_date_that_is_added_to_the_weights_in_mid_period_is_traded():
    last = schedule("monthly", dates=["2024-01-01"]).current(date(2024, 2, 1))
    edited = schedule("monthly", dates=["2024-01-01", "2024-02-20"])
    assert traded(edited, "02-12", "02-29", last=last) == "02-20"
