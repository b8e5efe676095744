"""What a run could not do is tried again, and only then is the run done."""

from datetime import date, timedelta
from pathlib import Path

import pytest

from bot.reports.digest import post_digest
from bot.research.backtest import run_backtest
from bot.service.jobs.trade import _is_eve
from bot.settings import load_settings
from broker.base import OrderRefused
from storage.ledger.records import EVERY, Pause
from tests.rig import scale_prices, steady_market
from tests.yahoo_rig import YahooRig

KEEPER = """
from strategies.base import Selection, Strategy

class Keeper(Strategy):
    name, history, universe, uses_previous = "keeper", 1, "AAPL,KO", True

    def select(self, view, previous):
        if not previous:
            return Selection(weights={{"AAPL": 0.5, "KO": 0.25}})
        return {}
"""


@pytest.mark.parametrize("later", ["Selection(weights=view.weights.to_dict())", "Selection.hold()"])
def test_a_stock_that_is_stepped_out_of_stays_the_strategys_and_is_bought_back(on_alpaca, later):
    Path("keeper.py").write_text(KEEPER.format(later))
    rig = on_alpaca(now="2024-03-07", strategy="keeper.py:Keeper", weights=None, cadence="daily")
    rig.alpaca.announce_split("AAPL", "2024-03-12", 10)
    for day in ("07", "08", "11"):
        rig.rebalance(on=f"2024-03-{day}")
    assert rig.positions == {"KO": 500}
    rig.go_to("2024-03-12 09:00")
    rig.alpaca.apply_split("AAPL", 10, adjust_quantity=False)
    assert rig.rebalance(on="2024-03-12").status == "done"
    assert (rig.positions, rig.alerts) == ({"AAPL": 2500, "KO": 500}, set())


def test_a_buy_far_from_the_last_close_is_made_the_next_session(on_either):
    rig = on_either()
    rig.move("AAPL", 0.5, since="2024-03-01")
    rig.set_price("AAPL", 100)
    assert rig.rebalance({"AAPL": 0.5, "KO": 0.1}).detail == "Left for later: AAPL."
    assert (rig.rebalance(on="2024-03-01 14:00").status, rig.status["unfinished"]["left"]) == (
        "partial",
        ["AAPL"],
    )
    assert (rig.rebalance(on="2024-03-04").status, rig.positions) == ("done", {"AAPL": 500, "KO": 200})


def test_a_buy_that_is_cut_to_a_tenth_of_the_volume_goes_on_once_a_session(on_either):
    rig = on_either()
    rig.market.volume[:, rig.market.columns["AAPL"]] = 900
    seen = [
        (rig.rebalance({"AAPL": 0.5}, on=f"2024-03-{when}").status, rig.positions["AAPL"])
        for when in ("01", "01 14:00", "04", "05")
    ]
    assert seen == [("partial", 90), ("partial", 90), ("partial", 180), ("done", 250)]


def test_a_pick_that_the_broker_does_not_trade_is_tried_each_session_and_told_once(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_asset("AAPL", tradable=False)
    for day in ("01", "04", "05"):
        assert rig.rebalance({"AAPL": 0.5, "KO": 0.1}, on=f"2024-03-{day}").status == "partial"
    rig.alpaca.set_asset("AAPL", tradable=True)
    assert (rig.rebalance(on="2024-03-06").status, rig.positions) == ("done", {"AAPL": 250, "KO": 200})
    assert rig.titles("run") == ["Rebalance of 2024-03-01: partial", "Rebalance of 2024-03-06: done"]


def test_an_order_that_is_refused_for_good_is_sent_again_the_next_session(on_either):
    def refuse(request):
        raise OrderRefused("asset AAPL is not active", permanent=True)

    rig = on_either()
    rig.want({"AAPL": 0.5})
    trader = rig.trader()
    trader.broker.submit = refuse
    assert trader.finish(rig.sleep).status == "partial"
    assert (rig.rebalance(on="2024-03-04").status, rig.positions) == ("done", {"AAPL": 250})


@pytest.mark.parametrize(("symbol", "day"), [("OXY", date(2020, 3, 9)), ("GEN", date(2020, 2, 3))])
def test_a_pick_that_really_opened_over_40_percent_lower_is_bought_the_next_day(real_data, symbol, day):
    Path("w.csv").write_text(f"symbol,weight\n{symbol},0.5\n")
    settings = load_settings({"data": str(real_data), "strategy": "weights", "weights": "w.csv"})
    result = run_backtest(settings, day, day + timedelta(days=4))
    assert [(fill.at.date(), fill.symbol) for fill in result.fills] == [(day + timedelta(days=1), symbol)]


class FundRig(YahooRig):
    """FUND and BOND report no volume, and have no bar for a day until its evening. FUND gains 1% a day."""

    def __init__(self, home):
        market = steady_market({"FUND": 100, "BOND": 10, "KO": 50, "SPY": 500})
        market.volume[:, :2] = 0
        for day in ("01", "04", "05"):
            scale_prices(market, "FUND", 1.01, since=f"2024-03-{day}")
        super().__init__(home, {}, market=market)
        self.whole = dict(self.yahoo.bars)
        self.go_to("2024-03-01")

    def go_to(self, when):
        super().go_to(when)
        last = self.clock.now.date() - timedelta(days=self.clock.now.hour < 20)
        self.yahoo.bars |= {fund: self.whole[fund].loc[: str(last)] for fund in ("FUND", "BOND")}


@pytest.mark.parametrize("next_look", ["2024-03-01 21:00", "2024-03-04 10:00"])
def test_a_mutual_fund_is_bought_at_that_evenings_price(home, next_look):
    with FundRig(home) as rig:
        assert rig.rebalance({"FUND": 0.505, "KO": 0.495}).status == "partial"
        assert rig.rebalance(on="2024-03-01 16:30").status == "partial"
        assert rig.book.holdings == {"KO": 990}
        assert rig.rebalance(on=next_look).status == "done"
        assert (rig.book.holdings, rig.book.cash, rig.alerts) == ({"FUND": 500, "KO": 990}, 0, set())
        rig.rebalance(on="2024-03-04 21:00")
        assert [row.equity for row in rig.closes] == [100_000, 100_505]


def test_what_the_sale_of_a_fund_brings_in_the_evening_is_spent_the_next_session(home):
    with FundRig(home) as rig:
        rig.rebalance({"BOND": 1})
        rig.rebalance(on="2024-03-01 21:00")
        seen = [rig.rebalance({"FUND": 1}, on=f"2024-04-{when}").status for when in ("01", "01 21:00", "02")]
        assert (seen[::2], rig.rebalance(on="2024-04-02 21:00").status) == (["partial"] * 2, "done")
        assert (list(rig.book.holdings), rig.book.cash) == (["FUND"], 0)


def test_the_preview_of_a_funds_rebalance_waits_for_the_evenings_price(home):
    with FundRig(home) as rig:
        rig.rebalance({"FUND": 1})
        previewed = []
        for hour in ("16:30", "20:30"):
            rig.go_to(f"2024-03-28 {hour}")
            (trader := rig.trader()).finish(rig.sleep)
            previewed.append(_is_eve(trader))
        assert previewed == [False, True]


def test_a_pause_cancels_an_order_for_a_fund(home):
    with FundRig(home) as rig:
        rig.rebalance({"FUND": 0.5})
        rig.ledger.commit(Pause(EVERY, "test"))
        assert [rig.rebalance(on=f"2024-03-01 {hour}").status for hour in ("11:00", "21:00")] == [
            "paused"
        ] * 2
        assert rig.book.holdings == {}


@pytest.mark.parametrize("is_first_job", [False, True])
def test_a_job_with_the_clock_30_days_ahead_does_not_harm_the_next(tmp_path, is_first_job):
    def record(home, jumps):
        market = steady_market()
        scale_prices(market, "AAPL", 1.1, since="2024-03-06")
        with YahooRig(home, {}, market=market, monthly_deposit=100, cash_yield=0.05) as rig:
            rig.want({"AAPL": 0.5})
            for job, when in enumerate(("01 10:00", "05 10:00", "05 17:00", "06 17:00", "11 10:00")):
                rig.go_to(f"2024-03-{when}")
                if jumps and job == (0 if is_first_job else 1):
                    rig.clock.now += timedelta(days=31)
                    assert rig.rebalance().status == "deferred"
                    rig.go_to(f"2024-03-{when}")
                rig.rebalance()
            digest = post_digest(rig.ledger, rig.status["updated"])
            return rig.closes, rig.book.holdings, rig.book.cash, rig.alerts, digest.text

    assert record(tmp_path / "jumps", True) == record(tmp_path / "steady", False)
