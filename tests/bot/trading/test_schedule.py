"""When a rebalance is due."""

from datetime import date
from types import SimpleNamespace

import pytest

from bot.simulation.market import SimulatedMarket
from bot.trading.schedule import Schedule, period_of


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
        ("2024-04-02", ("2024-03-01", "monthly"), "monthly", 3, False),
        ("2024-04-03", ("2024-03-01", "monthly"), "monthly", 3, True),
        ("2024-02-29", ("2024-01-01", "monthly"), "monthly", 23, True),  # February has only 20 sessions
        ("2024-02-15", ("2024-03-01", "monthly"), "monthly", 1, False),  # a clock that jumped back
    ],
)
def test_what_is_due(day, last, cadence, nth, due):
    decider = SimpleNamespace(cadence=cadence, settings=SimpleNamespace(rebalance_day=nth))
    traded = period_of(date.fromisoformat(last[0]), last[1])
    assert bool(Schedule(decider, SimulatedMarket.sessions).due(date.fromisoformat(day), traded)) is due
