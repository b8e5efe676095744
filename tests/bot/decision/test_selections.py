"""What a strategy remembers from one decision to the next, and what it may not return."""

import numpy as np
import pytest

from bot import api
from strategies.base import Selection, Strategy
from strategies.errors import StrategyError
from strategies.settings import StrategySettings
from tests.bot.decision.support import backtest, prices, strategy, traded


class Counts(Strategy):
    history = 1

    def __init__(self, step=0.1):
        self.step, self.calls = step, []

    def select(self, view, previous):
        self.calls.append(view.as_of)
        return Selection(weights={"AAA": self.step * len(self.calls)})


class Average(Strategy):
    class Settings(StrategySettings):
        sma: int = 300

    def __init__(self, settings=None):
        super().__init__(settings)
        self.history = self.settings.sma

    def select(self, view, previous):
        return Selection(weights={"AAA": len(view.close.tail(self.settings.sma)) / 1000})


class AverageByProperty(Average):
    __init__, history = Strategy.__init__, property(lambda self: self.settings.sma)


@pytest.mark.parametrize(("model", "weight"), [(Counts, 0.1), (Counts(0.2), 0.2)])
def test_nothing_on_self_outlives_a_decision(model, weight):
    assert backtest(strategy=model).targets["AAA"].tolist() == [weight] * 4


@pytest.mark.parametrize("model", [Average, Average(), AverageByProperty, AverageByProperty()])
def test_history_follows_the_settings(model):
    found = api.sweep("2024-03-01", "2024-03-08", {"sma": [400, 500]}, data=prices(), strategy=model, jobs=1)
    exposure = found.table.set_index("sma")["exposure"].to_dict()
    assert exposure == pytest.approx({400: 0.4, 500: 0.5}, abs=0.03)


def test_view_weights_are_the_real_ones_at_the_last_close():
    def select(view, previous):
        seen = {"weights": view.weights.to_dict()}
        return Selection.hold(details=seen) if previous else Selection(weights={"AAA": 0.6}, details=seen)

    result = backtest(strategy=strategy(select))
    first, *_, last = (decision.parts[0].details["weights"] for _, decision in result.rebalances)
    value = result.trades["quantity"].sum() * prices().loc["2024-03-28", "AAA"]
    assert first == {} and last == pytest.approx({"AAA": value / (value + 40_000)}, rel=1e-5)
    assert traded(result) == {"01-02": {"AAA": "buy"}}


@pytest.mark.parametrize("uses_previous", [True, False])
def test_state_comes_back_as_a_copy_and_outlasts_a_hold(uses_previous):
    def select(view, previous):
        if view.trade_date.month == 2:
            return Selection.hold()
        state = previous.state if previous else []
        state.append(np.int64(view.trade_date.month))
        assert not previous or previous.weights == {"AAA": 0.5}
        return Selection(weights={"AAA": 0.5}, state=state)

    result = backtest(strategy=strategy(select, uses_previous=uses_previous, history=5))
    assert [decision.parts[0].state for _, decision in result.rebalances] == [[1], [1], [1, 3], [1, 3, 4]]


def test_a_choice_that_read_the_weights_is_not_shared_between_trials():
    mine = strategy(lambda view, previous: Selection(weights={"AAA": 0.2 + view.weights.sum() / 2}))
    found = api.sweep(
        "2024-01-02", "2024-03-08", {"cost_bps": [0, 900]}, data=prices(), strategy=mine, jobs=1
    )
    for row in found.table.itertuples():
        alone = api.backtest("2024-01-02", "2024-03-08", data=prices(), strategy=mine, cost_bps=row.cost_bps)
        assert row.final_equity == alone.summary()["final_equity"]


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        (lambda view, _: Selection.hold({"seen": {1, 2}}), "not JSON: it holds a set"),
        (lambda view, _: Selection.hold(np.zeros(2)), "not JSON: it holds a ndarray"),
        (lambda view, _: Selection.hold([float("nan")]), "not JSON"),
        (lambda view, _: Selection.hold({"by year": {2024: 1}}), "the key 2024 is not text"),
        (lambda view, _: Selection.hold("x" * 10**6), "over the limit of 1 MB"),
        (lambda view, _: view.weights, "uses_previous = True"),
        (lambda view, _: view.signals, "set KELLYBOT_SIGNALS"),
        (lambda view, _: Selection(), "must return a Selection"),
        (lambda view, _: Selection(weights=["AAA"]), "should be a dict or a Series"),
        (lambda view, _: Selection(weights={"AAA": "all"}), "not from 0 to 1"),
    ],
)
def test_a_faulty_selection_names_its_cause(select, cause):
    with pytest.raises(StrategyError, match=cause):
        backtest(strategy=strategy(select, uses_previous=False))
