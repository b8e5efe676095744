"""Tranches, trading part of the way, `exclude`, and what the regime scales."""

import numpy as np
import pytest

from bot.errors import UsageError
from strategies.base import Selection
from tests.bot.decision.support import backtest, prices, strategy, traded

STOCKS = ["AAA", "BBB", "CCC", "DDD"]


def one_a_month(view, previous):
    return Selection(weights={STOCKS[view.trade_date.month - 1]: 1.0})


def targets(result):
    return [run.targets for run, _ in result.rebalances]


def test_tranches_hold_the_mean_and_each_has_its_own_previous():
    def select(view, previous):
        days = [*(previous.state if previous else []), view.trade_date.day]
        return Selection(weights=one_a_month(view, None).weights, state=days)

    result = backtest("2024-02-01", "2024-03-20", strategy=strategy(select), tranches=4)
    assert targets(result) == [{"BBB": 1}] * 4 + [{"BBB": 1 - w, "CCC": w} for w in (0.25, 0.5, 0.75)]
    states = [decision.parts[0].state for _, decision in result.rebalances]
    assert states == [[1], [8], [15], [23], [1, 1], [8, 8], [15, 15]]


def test_half_way_and_a_small_remainder_is_dropped():
    def select(view, previous):
        return Selection(weights={"BBB" if previous else "AAA": 1.0})

    found = targets(
        backtest(end="2024-01-17", strategy=strategy(select), trade_fraction=0.5, cadence="daily")
    )
    assert [weights.get("AAA", 0) for weights in found] == [0.5**n for n in range(9)] + [0, 0]
    assert [weights.get("BBB", 0) for weights in found] == [1 - 0.5**n for n in range(11)]


def test_each_tranche_goes_half_way_from_its_own_last_target_and_keeps_it_through_a_hold():
    def select(view, previous):
        return Selection.hold() if view.trade_date.month == 2 else one_a_month(view, previous)

    found = targets(backtest(strategy=strategy(select), tranches=2, trade_fraction=0.5))
    assert [weights["AAA"] for weights in found] == [1, 1, 1, 1, 0.75, 0.5, 0.375, 0.25]


@pytest.mark.parametrize("stage", [{"tranches": 2}, {"trade_fraction": 0.5}])
def test_a_gap_in_the_data_causes_no_later_sale(stage):
    def select(view, previous):
        return Selection(weights=dict.fromkeys(view.symbols, 0.2))

    gapped = prices()
    gapped.loc["2024-01-18":"2024-02-05", "AAA"] = np.nan
    result = backtest(data=gapped, strategy=strategy(select), **stage)
    assert any("AAA" in decision.excluded for _, decision in result.rebalances)
    assert {weights["AAA"] for weights in targets(result)} == {0.2}


def test_an_excluded_stock_is_never_bought_and_its_weight_stays_in_cash():
    result = backtest(weights={"AAA": 0.5, "BBB": 0.5}, exclude="bbb", trade_fraction=0.5)
    assert targets(result) == [{"AAA": 0.5}] * 4 and set(result.trades["symbol"]) == {"AAA"}
    found = result.explain("BBB")
    assert [(s["stage"], s["target"]) for s in found["stages"]] == [
        ("selection", 0.5),
        ("trade_fraction", 0.25),
        ("exclude", 0),
    ]


@pytest.mark.parametrize("more", [{}, {"band": 0.5}, {"trade_fraction": 0.5}])
def test_an_excluded_stock_is_sold_at_once_though_its_data_is_bad(on_simulator, more):
    rig = on_simulator(**more)
    rig.rebalance({"AAPL": 0.9, "KO": 0.1})
    rig.market.adj_close[rig.market.dates == np.datetime64("2024-03-27"), rig.market.columns["KO"]] = -1
    rig.change(exclude="KO")
    assert rig.rebalance(on="2024-04-01").status == "done"
    assert set(rig.positions) == {"AAPL"}


def test_a_hold_sells_what_is_excluded_and_nothing_else(on_simulator, tmp_path):
    rig = on_simulator()
    rig.rebalance({"AAPL": 0.5, "KO": 0.3})
    (tmp_path / "idle.py").write_text(
        "from strategies.base import *\n"
        "class Idle(Strategy):\n"
        "    def select(self, view, previous): return Selection.hold()\n"
    )
    rig.change(strategy="idle.py:Idle", universe="AAPL,KO", exclude="KO")
    rig.go_to("2024-04-01")
    rig.set_price("AAPL", 220)
    assert [(order.symbol, order.side) for order in rig.orders(rig.rebalance())] == [("KO", "sell")]
    assert not rig.orders(rig.rebalance(on="2024-05-01"))


def test_the_part_of_a_blend_that_holds_is_left_alone():
    def select(view, previous):
        return Selection.hold() if previous else Selection(weights={"AAA": 1.0})

    blend = {strategy(select): 0.4, "weights": 0.4}
    days = traded(backtest(strategy=blend, weights={"BBB": 1}))
    assert [list(sides) for sides in days.values()][1:] == [["BBB"]] * 3


@pytest.mark.parametrize(
    ("selection", "attributes", "scaled"),
    [
        (Selection(weights={"AAA": 0.1}), {}, False),
        (Selection(weights={"AAA": 0.1}), {"regime_scaled": True}, True),
        (Selection({"AAA": 0.7}), {}, True),
        (Selection({"AAA": 0.7}), {"regime_scaled": False}, False),
    ],
)
def test_the_regime_scales_scores_and_leaves_weights(selection, attributes, scaled):
    summary = backtest("2023-06-01", strategy=strategy(lambda *_: selection, **attributes)).summary()
    scales = [{"bull": 1, "neutral": 0.75, "bear": 0.5}[row["regime"]] for row in summary["rebalances"]]
    weights = [row["targets"]["AAA"] for row in summary["rebalances"]]
    assert min(scales) < 1 and weights == pytest.approx([0.1 * (scale if scaled else 1) for scale in scales])
    assert summary["regime_scaled"] == scaled * sum(scale < 1 for scale in scales)


def test_a_backtest_that_does_not_read_the_regime_does_not_fit_it(monkeypatch):
    monkeypatch.setattr("bot.decision.decider.detect_regime", None)
    assert backtest(strategy=strategy(one_a_month)).figures()["orders"] == 7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cadence": "daily", "tranches": 2}, "at most 1"),
        ({"rebalance_day": 30}, "at most 23"),
        ({"cadence": "hourly"}, "KELLYBOT_CADENCE"),
        ({"band": 5}, "KELLYBOT_BAND"),
        ({"benchmark": "SPY,AGG"}, "sum to 1"),
        ({"benchmark": "QQQ"}, "no prices for QQQ"),
        ({"cash_yield": 4}, "such as 0.04"),
        ({"exclude": "banned.txt"}, "should be tickers"),
    ],
)
def test_a_bad_setting_names_its_cause(settings, cause):
    with pytest.raises(UsageError, match=cause):
        backtest(strategy="equal", **settings)
