"""Bad days at the data vendor, from the download to the orders and notices. Each job starts afresh."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from bot.decision.decider import build_decider
from bot.errors import UsageError
from bot.ledger import open_ledger
from bot.settings import load_settings
from bot.simulation.market import build_simulator
from bot.trading.trader import Trader
from storage.market.synthetic import synthetic_market
from tests.fakes.alpaca import FakeAlpaca
from tests.fakes.yahoo import FakeYahoo

STOCKS = ["AAPL", "BK", "NVDA", "OXY"]
MAY_31, JUNE_3, JUNE_28, JULY_1 = date(2024, 5, 31), date(2024, 6, 3), date(2024, 6, 28), date(2024, 7, 1)


@pytest.fixture
def yahoo():
    with FakeYahoo(synthetic_market(date(2023, 1, 1), date(2024, 8, 2), STOCKS), JUNE_3) as fake:
        yield fake


class Job:
    """One wake of the daemon at 10:00, on the simulator with live prices."""

    def __init__(self, yahoo, day, weights=None, **flags):
        yahoo.today = day
        if weights:
            flags |= {"strategy": "weights", "weights": "weights.csv"}
            Path("weights.csv").write_text(weights)
        defaults = {"strategy": "equal", "universe": ",".join(STOCKS), "regime_scaling": False, "cost_bps": 0}
        settings = load_settings(defaults | flags)
        decider = build_decider(settings)
        with open_ledger(settings) as ledger:
            simulator = build_simulator(settings, decider.loader, yahoo.now, "simulated", ledger, live=True)
            outcome = Trader(simulator, ledger, decider, settings).finish(lambda seconds: None)
            run = outcome.run
            self.status, self.notices = outcome.status, ledger.notices()
            self.held = {
                symbol: float(count)
                for symbol, count in ledger.balances("simulated")["simulated"].shares.items()
            }
            self.orders = {order.symbol: order.side for order in ledger.orders(run.id)} if run else {}
            self.decision = run and ledger.decision(run.id)
            self.equity = {row.day: float(row.equity) for row in ledger.closes("simulated")}

    def titles(self, kind):
        return [notice.title for notice in self.notices if notice.kind == kind]


def test_a_rename_is_one_position_and_no_round_trip(yahoo):
    before = Job(yahoo, JUNE_3)
    history = yahoo.bars["BNY"] = yahoo.bars["BK"]
    yahoo.bars["BK"] = history.loc["2024-06-20":"2024-06-20"]
    after = Job(yahoo, JULY_1)
    (name,) = after.held.keys() - {"AAPL", "NVDA", "OXY"}
    assert (after.status, after.decision.excluded, after.titles("alert")) == ("done", {}, [])
    assert after.held[name] == pytest.approx(before.held["BK"], rel=0.2)
    assert len(after.orders.keys() & {"BK", "BNY"}) == 1


@pytest.mark.parametrize("fault", ["reset", "429", "404"])
def test_an_outage_defers_with_one_alert_sells_nothing_and_recovers(yahoo, fault):
    before = Job(yahoo, JUNE_3)
    yahoo.fault = lambda symbol: fault
    for _ in range(2):
        down = Job(yahoo, JULY_1)
        assert (down.status, down.held, len(down.titles("alert"))) == ("deferred", before.held, 1)
    yahoo.fault = lambda symbol: None
    back = Job(yahoo, JULY_1)
    assert (back.status, back.held.keys(), len(back.titles("recovery"))) == ("done", set(STOCKS), 1)


def test_yesterdays_nan_bars_defer_until_they_come(yahoo):
    before, good = Job(yahoo, JUNE_3), {symbol: bars.copy() for symbol, bars in yahoo.bars.items()}
    for symbol in STOCKS:
        yahoo.bars[symbol].loc[str(JUNE_28)] = np.nan
    down = Job(yahoo, JULY_1)
    assert (down.status, down.held) == ("deferred", before.held)
    yahoo.bars = good
    assert Job(yahoo, JULY_1).status == "done"


def test_no_decision_sees_todays_bar(yahoo, tmp_path):
    usual = Job(yahoo, JUNE_3, home=tmp_path / "usual")
    yahoo.bars["AAPL"].loc[str(JUNE_3)] *= 1.1
    wild = Job(yahoo, JUNE_3)
    assert (wild.decision.as_of, wild.decision.data_hash) == (MAY_31, usual.decision.data_hash)
    assert wild.held["AAPL"] == pytest.approx(usual.held["AAPL"] / 1.1, rel=0.01)


@pytest.mark.parametrize("ex_date", [date(2024, 6, 10), JULY_1])
def test_a_split_that_rescales_the_history_is_no_loss(yahoo, tmp_path, ex_date):
    def run(home, split):
        Job(yahoo, JUNE_3, home=home)
        for day in (date(2024, 6, 10), JULY_1):
            if split and day == ex_date:
                Job(yahoo, day - timedelta(days=2), home=home)  # the weekend's job leaves the cache current
                yahoo.split("NVDA", ex_date, 10)
            Job(yahoo, day, home=home)
        return Job(yahoo, date(2024, 7, 3), home=home)

    plain, split = run(tmp_path / "plain", False), run(tmp_path / "split", True)
    assert split.held == pytest.approx(plain.held | {"NVDA": 10 * plain.held["NVDA"]}, rel=1e-4)
    assert split.equity == pytest.approx(plain.equity, rel=1e-4)
    assert split.titles("alert") == []


def test_a_real_crash_is_reported_and_can_be_sold(yahoo):
    Job(yahoo, JUNE_3, "AAPL,0.5\nOXY,0.1")
    yahoo.bars["OXY"].loc[str(JUNE_28) :] *= 0.48
    trimmed = Job(yahoo, JULY_1, "AAPL,0.5\nOXY,0.01")
    assert trimmed.orders["OXY"] == "sell" and "on 2024-06-28" in trimmed.decision.warnings["OXY"]


def test_iex_volume_does_not_mislead_the_liquidity_screen(tmp_path):
    stocks = [f"S{i}" for i in range(24)]
    market = synthetic_market(date(2021, 1, 1), JUNE_3, stocks)
    with FakeYahoo(market, JUNE_3) as yahoo, FakeAlpaca(JUNE_3, prices=dict.fromkeys(stocks, 50)) as alpaca:
        for symbol, bars in yahoo.bars.items():
            alpaca.set_bars(symbol, bars.assign(volume=(5e6 if symbol == "S0" else 60e6) / bars["close"]))
        alpaca.sip_history = False
        flags = alpaca.env() | {"data": "alpaca", "forest_trees": 5, "boosting_rounds": 5, "train_months": 3}
        job = Job(yahoo, JUNE_3, strategy="ensemble", universe=",".join(stocks), **flags)
    assert job.decision.parts[0].probabilities.keys() == set(stocks[1:])


def test_a_rate_limit_on_live_prices_defers_the_twins_rebalance():
    old, new = (
        "symbol,weight\nAAPL,1\nBK,0\nNVDA,0\nOXY,0\n",
        "symbol,weight\nAAPL,0\nBK,0.3\nNVDA,0.3\nOXY,0.4\n",
    )
    with FakeYahoo(synthetic_market(date(2023, 1, 1), date(2024, 8, 2), STOCKS), JUNE_3) as yahoo:
        Job(yahoo, JUNE_3, old)
        Job(yahoo, JULY_1, new, trade_time="15:00")  # an earlier wake: the cache is current
        yahoo.fault = lambda symbol: "429" if symbol in ("BK", "NVDA", "OXY") else None
        first = Job(yahoo, JULY_1, new)
        yahoo.fault = lambda symbol: None
        later = Job(yahoo, date(2024, 7, 2), new)
    assert set(later.held) == {"BK", "NVDA", "OXY"}, (
        first.status,
        first.orders,
        later.status,
        later.titles("alert"),
    )


def test_a_dry_run_works_while_the_evenings_close_is_null(yahoo):
    yahoo.evening = True
    settings = load_settings({"strategy": "equal", "universe": ",".join(STOCKS), "regime_scaling": False})
    decision = build_decider(settings).decide(JUNE_3, JUNE_3 + timedelta(days=1))
    assert (len(decision.targets), decision.excluded) == (4, {})


def test_a_typo_that_yahoo_answers_with_a_stub_is_refused(yahoo):
    yahoo.fault = {"APPL": "stub"}.get
    with pytest.raises(UsageError, match="no prices for APPL"):
        Job(yahoo, JUNE_3, "APPL,0.5\nSPY,0.5")


def test_weights_that_say_fb_buy_meta_and_not_the_tickers_next_owner(yahoo):
    yahoo.bars["META"], yahoo.bars["FB"] = yahoo.bars["NVDA"], yahoo.bars["OXY"] / 10
    held = Job(yahoo, JUNE_3, "FB,1", cash_buffer=0).held
    assert held == {"META": pytest.approx(100_000 / yahoo.bars["META"].close[str(JUNE_3)], rel=1e-3)}
