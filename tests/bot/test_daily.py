"""A strategy that trades every day."""

from datetime import date

from bot.service.upkeep import back_up_rebalance
from storage.market import calendar


def test_it_neither_floods_the_notices_nor_rotates_the_backups_away(on_simulator, home):
    rig = on_simulator(cadence="daily")
    days = [day for day, _, _ in calendar.sessions(date(2024, 3, 4), date(2024, 4, 5))]
    for number, day in enumerate(days):
        assert rig.orders(rig.rebalance({"KO": 0.5 + number % 2 / 10}, on=str(day)))
        back_up_rebalance(rig.settings, rig.ledger)
    assert len(rig.titles("run")) == 5  # weeks
    assert any("202403" in path.name and "monthly" in path.name for path in (home / "backups").iterdir())
