import time
from datetime import date

import pytest

from bot.simulation.market import SimulatedMarket


@pytest.mark.parametrize("back", ["2024-04-03", "2024-07-10"])
def test_after_downtime_there_is_one_rebalance_on_fresh_data(on_either, back):
    rig = on_either()
    rig.rebalance({"AAPL": 0.5})
    assert rig.rebalance({"KO": 0.5}, on=f"{back} 08:00").status == "market_closed"
    outcome = rig.rebalance(on=f"{back} 11:30")
    assert (date.fromisoformat(back) - rig.ledger.decision(outcome.run.id).as_of).days == 1
    assert rig.rebalance().status == "not_due"
    assert len(rig.ledger.runs()) == 2
    recorded = [row.day for row in rig.closes]
    assert (
        recorded == [s.day for s in SimulatedMarket.sessions(date(2024, 3, 1), date.fromisoformat(back))][:-1]
    )


@pytest.fixture
def in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("closed", "session"),
    [
        ("2024-06-01", "2024-06-03"),  # a Saturday
        ("2024-09-02", "2024-09-03"),  # Labor Day
        ("2025-01-09", "2025-01-10"),  # closed at short notice
        ("2024-11-03", "2024-11-04"),  # the clocks go back
        ("2024-03-10", "2024-03-11"),  # and forward
    ],
)
def test_it_trades_at_the_set_new_york_time_on_the_next_open_session(on_either, in_tokyo, closed, session):
    rig = on_either(now="2024-02-01")
    rig.rebalance({"AAPL": 0.5})
    assert rig.rebalance({"KO": 0.5}, on=closed).status == "market_closed"
    assert rig.rebalance(on=f"{session} 09:59").status == "not_due"
    assert rig.positions == {"AAPL": 250}
    assert rig.rebalance(on=f"{session} 10:00").status == "done"


def test_the_brokers_calendar_wins_over_the_librarys(on_alpaca):
    rig = on_alpaca(now="2024-03-05")
    rig.alpaca.close_day("2024-03-05")
    assert rig.rebalance({"AAPL": 0.5}).status == "market_closed"
    assert not rig.alpaca.writes
    outcome = rig.rebalance(on="2024-03-06")
    assert rig.ledger.decision(outcome.run.id).as_of == date(2024, 3, 4)


def test_a_late_trade_time_moves_up_on_a_half_day(on_either):
    rig = on_either(now="2024-11-29 12:30", trade_time="15:00")
    assert rig.rebalance({"AAPL": 0.5}).status == "done"


def test_a_dry_run_changes_nothing_and_the_real_run_trades(on_either):
    rig = on_either()
    plan = rig.dry_run({"AAPL": 0.5})
    assert (plan.status, [(leg.symbol, leg.amount) for leg in plan.run.trades]) == (
        "planned",
        [("AAPL", 50_000)],
    )
    assert (rig.positions, rig.ledger.accounts()) == ({}, [])
    assert rig.rebalance().status == "done"
    assert rig.dry_run({"KO": 0.5}).status == "not_due"
    assert [leg.side for leg in rig.dry_run({"KO": 0.5}, force=True).run.trades] == ["sell", "buy"]
    assert rig.positions == {"AAPL": 250}


def test_a_dry_run_on_a_closed_market_plans_the_next_session(on_either):
    rig = on_either(now="2024-06-01")
    run = rig.dry_run({"AAPL": 0.5}).run
    assert (run.session, run.trades[0].price) == (date(2024, 6, 3), 200)


def test_changed_settings_wait_for_the_next_period_unless_forced(on_simulator):
    rig = on_simulator()
    rig.rebalance({"AAPL": 0.5})
    assert rig.rebalance({"KO": 0.5}, on="2024-03-05").status == "not_due"
    assert rig.rebalance(force=True).status == "done"
    assert rig.positions == {"KO": 1000}


@pytest.mark.parametrize(("nth", "back"), [(10, "2024-06-03"), (20, "2024-05-01")])
def test_a_missed_rebalance_is_made_up_whatever_the_rebalance_day(on_simulator, nth, back):
    rig = on_simulator(rebalance_day=nth)
    rig.rebalance({"AAPL": 0.5})
    assert rig.rebalance({"KO": 0.5}, on=back).status == "done"
