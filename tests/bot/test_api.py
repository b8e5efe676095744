"""The API with objects in place of files."""

import threading

import pandas as pd
import pytest

from bot import api
from bot.errors import UsageError
from storage.errors import DataError
from strategies.base import Selection
from strategies.errors import StrategyError
from tests.bot.decision.support import backtest, prices, strategy

MIX = {"AAA": 0.6, "BBB": 0.4}
DAYS = "2024-01-02", "2024-03-08"


def best(view, previous):
    gains = view.adj_close.iloc[-1] / view.adj_close.iloc[0]
    return Selection(
        weights={gains.idxmax(): 1}, reasons={s: f"it gained {g - 1:.0%}" for s, g in gains.items()}
    )


def test_a_wide_frame_a_long_one_and_a_file_agree():
    wide = prices().rename_axis(index="date", columns="symbol")
    long = wide.stack().rename("close").reset_index()
    long.to_parquet("prices.parquet")
    own = api.prices(wide.columns, "2022-01-01", "2024-06-28", data="prices.parquet")
    mine = strategy(best, history=20, universe="all")
    results = [backtest(data=data, strategy=mine).equity for data in (wide, long, own, "prices.parquet")]
    assert all(result.equals(results[0]) for result in results)


def test_an_object_is_copied_when_it_is_passed():
    frame, mix = prices(), dict(MIX)
    result = backtest(data=frame, weights=mix)
    frame.iloc[:], mix["AAA"] = 1.0, 0
    assert api.backtest("2024-01-02", "2024-04-30", settings=result.settings).equity.equals(result.equity)


def test_spy_is_needed_only_by_what_uses_it():
    without = prices().drop(columns="SPY")
    result = backtest(data=without, weights=MIX)
    assert result.returns.equals(backtest(weights=MIX).returns)
    assert result.summary()["tracking_error"] is None
    for select in (lambda view, _: view.benchmark, lambda view, _: Selection({"AAA": 0.9})):
        with pytest.raises(StrategyError, match="SPY"):
            backtest(data=without, strategy=strategy(select))


def test_a_frame_of_spy_alone_is_its_own_universe():
    assert backtest(data=prices()[["SPY"]], strategy="equal").targets["SPY"].eq(1).all()


def test_a_grid_of_objects():
    grid = {"strategy": [strategy(best, history=20), "equal"]}
    assert set(api.sweep(*DAYS, grid, data=prices(), jobs=1).table["strategy"]) == {"Mine", "equal"}
    found = api.sweep(*DAYS, {"weights": [MIX, {"CCC": 1}]}, data=prices(), jobs=1)
    assert set(found.table["weights"]) == {"AAA:0.6,BBB:0.4", "CCC:1"}


def test_a_backtest_explains_a_stock_and_shows_itself():
    result = backtest(strategy=strategy(best, history=20, name="<b>"))
    found = result.explain("aaa", "2024-02-15")
    gain = prices().loc[:"2024-01-31", "AAA"].iloc[-20:].pipe(lambda closes: closes.iloc[-1] / closes.iloc[0])
    assert str(found["date"]) == "2024-02-01" and f"it gained {gain - 1:.0%}" in found["parts"][0]["why"]
    with pytest.raises(UsageError, match="from 2024-01-02 to 2024-04-30"):
        result.explain("AAA", "2023-01-01")
    page = result._repr_html_()
    assert f"{result.summary()['total_return']:+.1%}" in page and page.count("<polyline") == 2
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        (lambda: {"data": prices()[::-1]}, DataError, "unsorted dates"),
        (lambda: {"data": pd.concat([prices(), prices()[-1:]])}, DataError, "repeated dates"),
        (lambda: {"data": prices().to_numpy()}, UsageError, "data should be"),
        (lambda: {"weights": pd.DataFrame([MIX, MIX], pd.to_datetime(DAYS[::-1]))}, DataError, "unsorted"),
        (lambda: {"weights": {"AAA": 0.7, "BBB": 0.7}}, DataError, "above 1"),
        (lambda: {"strategy": best}, UsageError, "A function is no strategy"),
        (lambda: {"strategy": {"equal": 0.7, strategy(best): 0.7}}, UsageError, "at most 1"),
        (lambda: {"strategy": strategy(best, history=lambda self: 5)}, UsageError, "@property"),
        (
            lambda: {"strategy": strategy(best, __init__=lambda self: 1 / 0)},
            StrategyError,
            "cannot be set up",
        ),
    ],
)
def test_a_bad_object_names_its_cause(given, error, cause):
    with pytest.raises(error, match=cause):
        backtest(**given())


def test_a_class_that_no_worker_can_take():
    with pytest.raises(UsageError, match="jobs=1"):
        api.sweep(*DAYS, {"band": [0, 0.1]}, data=prices(), strategy=strategy(best, lock=threading.Lock()))
