"""The default set-up as it runs: a new process for each job, and a vendor that rescales its history."""

from datetime import date, datetime, time

import pytest

from bot.decision.decider import build_decider
from bot.ledger import open_ledger
from bot.research.backtest import run_backtest
from bot.settings import load_settings
from bot.simulation.clock import SimulatedClock
from bot.simulation.market import build_simulator
from bot.trading.trader import Trader
from storage.market import calendar
from storage.market.synthetic import InMemory, synthetic_market
from tests.fakes.yahoo import FakeYahoo

STOCKS = ["AAPL", "BK", "KO", "OXY"]
START, END = date(2023, 9, 25), date(2023, 11, 3)
DOWN = date(2023, 10, 11), date(2023, 10, 26)
# On a trading day, on an ordinary one, and while the bot is down.
SPLITS = {
    date(2023, 10, 2): ("AAPL", 10),
    date(2023, 10, 5): ("BK", 1.05),
    date(2023, 10, 17): ("OXY", 0.125),
}


def test_it_keeps_the_backtests_equity_through_splits_and_downtime():
    market = synthetic_market(date(2022, 6, 1), date(2024, 1, 31), STOCKS)
    market.open[:] = market.close  # the fake's live price is the day's close
    settings = load_settings({"strategy": "equal", "universe": ",".join(STOCKS), "regime_window": 252})
    backtest = run_backtest(settings, START, END, source=InMemory(market))

    yahoo, clock = FakeYahoo(market, START), SimulatedClock(None)
    yahoo.now = clock
    with yahoo, open_ledger(settings) as ledger:
        for day, _, _ in calendar.sessions(START, END):
            yahoo.today = day
            if day in SPLITS:
                yahoo.split(SPLITS[day][0], day, SPLITS[day][1])
            for hour in () if DOWN[0] <= day <= DOWN[1] else (10, 17):
                clock.now, decider = (
                    datetime.combine(day, time(hour), calendar.NEW_YORK),
                    build_decider(settings),
                )
                simulator = build_simulator(settings, decider.loader, clock, "simulated", ledger, live=True)
                assert Trader(simulator, ledger, decider, settings).finish(clock.sleep).status in (
                    "done",
                    "not_due",
                )
        rows = ledger.closes("simulated")
    assert [float(row.equity) for row in rows] == pytest.approx(backtest.equity["equity"].tolist(), abs=2)
    assert rows[-1].growth == pytest.approx(backtest.equity["growth"].iloc[-1], abs=1e-4)
