from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from bot.decision.decider import build_decider
from bot.decision.views import build_view
from bot.research.backtest import run_backtest
from bot.settings import load_settings
from storage.market.files.source import Files
from storage.market.market import FIELDS, Split
from storage.market.synthetic import InMemory, synthetic_market

AS_OF, NEXT = date(2022, 6, 30), date(2022, 7, 1)


def test_no_array_of_a_view_reaches_the_markets(market):
    view = build_view(market, ["SYN001", "SYN002"], AS_OF, NEXT, 100)
    assert (len(view.close), view.close.index[-1].date()) == (100, AS_OF)
    pairs = [(getattr(view, name).to_numpy(), getattr(market, name)) for name in FIELDS]
    pairs += [(view.benchmark.to_numpy(), market.adj_close), (view.close.index.to_numpy(), market.dates)]
    pairs += [(view.factors.to_numpy(), market.factors.to_numpy())]
    assert not any(np.may_share_memory(ours, theirs) for ours, theirs in pairs)


def test_take_gives_a_frames_columns_and_builds_no_frame(market):
    later = replace(market, splits=(Split("SYN003", NEXT, 4),))
    view, places = build_view(later, ["SYN001", "SYN002", "SYN003"], AS_OF, NEXT, 100), np.array([2, 0])
    assert view.symbols == ["SYN001", "SYN002", "SYN003"]
    for name in FIELDS:
        unbuilt = view.take(name, places)
        assert not view.was_read(name)
        assert np.array_equal(unbuilt, getattr(view, name)[["SYN003", "SYN001"]])
        assert np.array_equal(unbuilt, view.take(name, places))


def test_a_backtest_loads_spys_history_only_for_a_reader_of_the_regime(market):
    source, asked = InMemory(market), []
    load = source.load
    source.load = lambda symbols, *rest: asked.append(symbols) or load(symbols, *rest)
    settings = load_settings({"strategy": "equal", "universe": "SYN001", "data": "."})
    result = run_backtest(settings, date(2024, 1, 2), date(2024, 3, 28), source=source)
    assert asked == [["SPY", "SYN001"]]
    assert {row["regime"] for row in result.summary()["rebalances"]} <= {"bull", "neutral", "bear"}
    assert asked[1:] == [["SPY"]]


def test_factors_wait_for_their_publication(market):
    assert build_view(market, ["SYN001"], AS_OF, NEXT, 5).factors.index[-1].date() == date(2022, 4, 30)


def test_caps_are_the_last_snapshot_moved_by_price_however_little_is_loaded(market):
    one_snapshot = replace(market, caps=market.caps.iloc[:1])
    settings = load_settings({"strategy": "replicate", "universe": "all"})
    loaded = build_decider(settings, InMemory(one_snapshot)).loader.market(AS_OF)
    moved = market.close[market.rows_through(AS_OF) - 1, 1] / market.close[0, 1]
    assert build_view(loaded, ["SYN001"], AS_OF, NEXT, 5).caps["SYN001"] == pytest.approx(
        market.caps.iloc[0, 1] * moved
    )


def test_a_view_is_at_the_levels_of_its_own_day(market):
    later = replace(market, splits=(Split("SYN001", AS_OF, 2), Split("SYN001", NEXT, 4)))
    view, row = build_view(later, ["SYN001"], AS_OF, NEXT, 100), market.rows_through(AS_OF) - 1
    assert view.close.iloc[-1, 0] == view.adj_close.iloc[-1, 0] == market.close[row, 1] * 4
    assert (view.open.iloc[-1, 0], view.volume.iloc[-1, 0]) == (
        market.open[row, 1] * 4,
        market.volume[row, 1] / 4,
    )
    gain = market.adj_close[row, 1] / market.adj_close[row - 99, 1]
    assert view.adj_close.iloc[-1, 0] / view.adj_close.iloc[0, 0] == pytest.approx(gain)
    assert view.benchmark.iloc[-1] == market.close[row, -1]


def test_apple_closed_at_364_80_before_its_split(real_data):
    day = date(2020, 6, 30)
    market = Files(real_data).load(["AAPL", "TWTR"], date(2020, 6, 1), day)
    view = build_view(market, ["AAPL"], day, date(2020, 7, 1), 5)
    found = [frame.iloc[-1, 0] for frame in (view.close, view.adj_close, view.volume)]
    assert found == pytest.approx([364.80, 364.80, 35_055_800])
    assert market.splits_unlisted == {"TWTR"}


@pytest.mark.parametrize(("symbols", "caps"), [(["GOOG", "GOOGL"], [200, 200]), (["GOOGL"], [400])])
def test_a_company_counts_once_whichever_class_the_snapshot_has(symbols, caps):
    market = synthetic_market(AS_OF, NEXT, ["GOOG", "GOOGL"])
    market = replace(market, caps=market.caps[["GOOG"]] * 0 + 400)
    assert build_view(market, symbols, AS_OF, NEXT, 1).caps.tolist() == pytest.approx(caps)
