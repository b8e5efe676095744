"""Bad bars are repaired or missing, and named. Real moves stay. Decisions never learn from later bars."""

from collections import Counter
from datetime import date

import numpy as np
import pandas as pd
import pytest

from bot.decision.views import build_view
from storage.market import quality
from storage.market.files.source import Files, Frame
from storage.market.market import FIELDS
from tests.storage.market.planted import ALL, END, KINDS, SOURCES, START, can_show, clean_bars, scale, trial


@pytest.mark.parametrize("source", SOURCES)
def test_no_planted_fault_is_silent(tmp_path, source):
    outcomes = {}
    for number, kind in enumerate(kind for kind in KINDS if can_show(source, kind)):
        (folder := tmp_path / str(number)).mkdir()
        outcomes[kind] = trial(source, kind, number + 100 * len(source), folder)
    assert "silent" not in outcomes.values(), outcomes
    assert Counter(outcomes.values())["clean"] > len(outcomes) / 2


def source_of(bars):
    return Frame(bars.assign(symbol="ACME"))


@pytest.mark.parametrize("seed", range(5))
def test_clean_prices_come_through_untouched(seed):
    _, bars = clean_bars(seed)
    market = source_of(bars).load(None, START, END)
    assert (market.faults, market.notes) == ((), ())
    assert all((getattr(market, name)[:, 0] == bars[name]).all() for name in FIELDS)


@pytest.mark.parametrize(("columns", "factor"), [(ALL, 1.5), (ALL, 0.3), (ALL, 100), (["adj_close"], 1.03)])
def test_a_decision_sees_a_spike_as_it_looked_that_day_and_no_order_fills_at_it(columns, factor):
    _, truth = clean_bars(1)
    scale(bars := truth.copy(), slice(100, 101), columns, factor)
    day, after = bars.index[100:102].date
    then, later = (
        source_of(bars[:stop].drop(columns="dividend")).load(None, START, END) for stop in (101, None)
    )
    assert quality.check(later, ["ACME"], day).sound == quality.check(then, ["ACME"], day).sound
    views = [build_view(market, ["ACME"], day, after, 50) for market in (then, later)]
    for name in FIELDS[:5] if factor < 100 else ["close"]:
        pd.testing.assert_frame_equal(*(getattr(view, name) for view in views))
    price = source_of(bars).latest_prices(["ACME"], day).get("ACME")
    assert price in (None, pytest.approx(truth.open.iloc[100]))


def test_a_split_that_shows_before_the_history_is_rescaled_leaves_one_scale(tmp_path):
    _, bars = clean_bars(1)
    day, after = bars.index[99:101].date
    scale(bars, slice(100, None), ALL, 1 / 4)
    bars[list(FIELDS)].rename_axis("date").to_csv(tmp_path / "ACME.csv")
    (tmp_path / "actions.csv").write_text(f"date,symbol,dividend,split\n{after},ACME,0,4\n")
    market = Files(tmp_path).load(["ACME"], START, day)
    assert market.close[-1, 0] == pytest.approx(bars.close.iloc[99] / 4)
    assert build_view(market, ["ACME"], day, after, 1).close.iloc[0, 0] == pytest.approx(bars.close.iloc[99])


def test_a_long_gap_counts_even_when_no_other_symbol_has_its_days():
    _, bars = clean_bars(1)
    scale(bars, slice(150, None), ALL, 1.3 * bars.adj_close.iloc[99] / bars.adj_close.iloc[150])
    (fault,) = source_of(pd.concat([bars[:100], bars[150:]])).load(None, START, END).faults
    assert (fault.day, fault.outcome) == (bars.index[150].date(), "missing")


def test_a_few_stray_first_bars_do_not_cost_the_rest():
    _, bars = clean_bars(1)
    scale(bars, slice(2), ALL, 100)
    assert np.isnan(source_of(bars).load(None, START, END).close[:, 0]).tolist() == [True] * 2 + [False] * (
        len(bars) - 2
    )


def test_ranges_on_another_scale_than_the_closes_are_set_aside():
    _, bars = clean_bars(1)
    scale(bars, slice(150), ["open", "high", "low"], 4)
    market = source_of(bars).load(None, START, END)
    assert len(market.faults) == 1 and (market.open[:, 0] == bars.close).all()


def test_real_crashes_stay_and_only_known_warts_are_mended(real_data):
    symbols = ["GL", "PCG", "OXY", "NTRS", "FNMA", "LEHMQ", "ROP", "DHR", "SPY"]
    market = Files(real_data).load(symbols, date(2005, 1, 1), date(2025, 1, 31))
    raw = pd.read_parquet(real_data / "prices", filters=[("symbol", "in", symbols)])
    assert [(f.symbol, f.day) for f in market.faults if f.outcome != "kept"] == [("DHR", date(2016, 7, 5))]
    for name in FIELDS:
        given = raw.pivot(index="date", columns="symbol", values=name).drop(columns="DHR").astype(float)
        np.testing.assert_equal(
            pd.DataFrame(getattr(market, name), columns=market.symbols)[given.columns].to_numpy(),
            given.to_numpy(),
        )
    assert {"GL", "PCG", "OXY"}.isdisjoint(fault.symbol for fault in market.faults)
