from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from bot.decision.universe import LARGE_50
from storage.market import quality
from storage.market.adjust import dividend_yields
from storage.market.files.source import Files
from storage.market.market import FIELDS, Fault, Split
from storage.market.quality import check
from storage.market.synthetic import InMemory, synthetic_market

STOCKS, AS_OF = [f"S{i}" for i in range(20)], date(2024, 5, 31)


@pytest.fixture
def market():
    return synthetic_market(date(2024, 1, 1), AS_OF, STOCKS)


def scale(market, rows, columns, factor):
    for name in FIELDS[:5]:
        getattr(market, name)[rows, columns] *= factor


def test_good_data_passes_in_the_order_asked(market):
    report = check(market, STOCKS[::-1], AS_OF)
    assert (report.sound, report.bad, report.warnings, report.defer) == (STOCKS[::-1], {}, {}, None)


@pytest.mark.parametrize("seed", range(5))
def test_the_screen_hides_nothing_from_the_gate(market, seed, monkeypatch):
    pick = np.random.default_rng(seed)
    for row, column, length in pick.integers([0, 0, 1], [len(market.days), 21, 9], (25, 3)):
        rows, factor = slice(row, row + length), pick.choice([np.nan, 0, 0.6, 1.5, 1])
        scale(market, rows, column, factor)
        if factor == 1:
            market.close[rows, column], market.volume[rows, column] = (
                market.close[row, column],
                pick.integers(2),
            )
    screened = [check(market, STOCKS, day) for day in market.days]
    monkeypatch.setattr(quality, "_eventful", lambda market: np.ones(market.close.shape, bool))
    assert screened == [check(market, STOCKS, day) for day in market.days]
    assert any(report.bad for report in screened) and any(report.warnings for report in screened)


@pytest.mark.parametrize("decimals", [2, 12])
def test_dividends_are_the_same_however_many_sessions_are_read_at_once(market, decimals):
    market.adj_close[:] = market.adj_close.round(decimals)
    rows = range(1, len(market.days))
    whole = dividend_yields(market, slice(1, len(market.days)))
    assert np.array_equal(whole, np.vstack([dividend_yields(market, slice(row, row + 1)) for row in rows]))
    assert 0 < np.count_nonzero(whole) <= 2 * len(market.symbols)  # each pays at most once a quarter


def test_each_kind_of_bad_symbol_is_named(market):
    scale(market, slice(-2, None), 0, np.nan)
    scale(market, -1, 1, np.nan)
    market.close[-8:, 2:4], market.volume[-8:, 2], market.volume[:, 3] = 50, 0, 0  # S3 is a mutual fund
    market = replace(market, faults=(Fault("S1", AS_OF, "a zero", "missing", 1, AS_OF),))
    report = check(market, [*STOCKS, "NOPE"], AS_OF)
    assert report.bad == {
        "S0": "no bar since 2024-05-29",
        "S1": "a bad bar on 2024-05-31",
        "S2": "stale: no trade and no change in price for a week",
        "NOPE": "no prices",
    }
    assert report.sound == STOCKS[3:]


@pytest.mark.parametrize(
    ("count", "sessions", "defers"), [(2, 1, False), (3, 1, True), (3, 5, True), (9, 6, False)]
)
def test_over_a_tenth_going_bad_within_a_week_defers(market, count, sessions, defers):
    scale(market, slice(-sessions, None), slice(count), np.nan)
    assert bool(check(market, STOCKS, AS_OF).defer) == defers


def test_failed_downloads_count_unless_the_cache_has_the_bar(market):
    market = replace(market, failed=frozenset(["S0", "S1", "S2", "X", "Y", "Z"]))
    assert check(market, [*STOCKS, "X", "Y"], AS_OF).defer is None
    assert "3 of 23" in check(market, [*STOCKS, "X", "Y", "Z"], AS_OF).defer


def test_a_bad_or_stale_benchmark_defers(market):
    assert "SPY on 2024-06-03 (its last is on 2024-05-31)" in check(market, STOCKS, date(2024, 6, 3)).defer
    scale(market, -1, -1, np.nan)
    assert "SPY" in check(market, STOCKS, AS_OF).defer


def test_jumps_and_gaps_are_reported_and_block_nothing(market):
    scale(market, slice(-3, None), slice(5), 0.48)
    scale(market, -4, 5, np.nan)
    report = check(market, STOCKS, AS_OF)
    assert (report.sound, report.defer, list(report.warnings)) == (STOCKS, None, ["S5", *STOCKS[:5]])
    assert "% on 2024-05-29" in report.warnings["S0"]


def test_later_bars_change_nothing(market):
    day = market.days[-10]
    scale(market, slice(-9, None), slice(10), 0.25)
    scale(market, -5, slice(None), -1)
    market = replace(market, splits=(Split("S0", market.days[-9], 4),))
    assert check(market, STOCKS, day) == check(InMemory(market).load(None, date.min, day), STOCKS, day)
    assert check(market, STOCKS, day).sound == STOCKS


def test_every_real_month_passes_and_oxys_crash_is_only_reported(real_data):
    market = Files(real_data).load(None, date(2007, 11, 1), date(2025, 1, 2))
    month_ends = [a for a, b in zip(market.days, market.days[1:], strict=False) if a.month != b.month][1:]
    assert len(month_ends) == 205
    for day in month_ends:
        for symbols in (market.membership.on(day), LARGE_50.split(), market.symbols):
            assert check(market, symbols, day).defer is None, day
    report = check(market, market.membership.on(date(2020, 3, 9)), date(2020, 3, 9))
    assert "OXY" in report.sound and report.warnings["OXY"] == "moved -52% on 2020-03-09"
