from datetime import date, timedelta

import numpy as np
import pytest

from bot.decision import decider
from bot.decision.sources import open_source
from bot.research.audit.altered import AlteredFuture
from bot.research.audit.lookahead import check_lookahead
from bot.settings import Settings
from storage.market.synthetic import InMemory
from strategies.catalog import BUILT_IN
from tests.bot.research.support import plugin

START, END = date(2023, 1, 3), date(2023, 12, 29)


def check(market, strategy, count=1, **changes):
    settings = Settings(strategy=strategy, universe="sp500", forest_trees=20, boosting_rounds=10, **changes)
    return check_lookahead(settings, InMemory(market), START, END, count)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_strategy_passes(market, name, tmp_path):
    weights = tmp_path / "weights.csv"
    weights.write_text("date,symbol,weight\n2023-01-01,SYN001,0.5\n2023-09-01,SYN002,1\n")
    found = check(market, name, count=2, weights=weights)
    assert found.failures == found.warnings == []
    assert len(found.dates) == 2


@pytest.mark.parametrize("name", ["ensemble", "kmeans", "replicate"])
def test_passes_on_real_prices(real_data, name):
    settings = Settings(strategy=name, data=str(real_data))
    assert check_lookahead(settings, open_source(settings), date(2024, 6, 3), date(2024, 7, 31), 1).passed


def test_an_honest_plugin_passes(market):
    found = check(market, plugin("Momentum"))
    assert (found.failures, found.warnings, found.dates) == ([], [], [date(2023, 6, 30)])


@pytest.mark.parametrize(
    "cheat",
    [
        "PeeksAtPrices",
        "PeeksAtMembers",
        "PeeksAtCaps",
        "PeeksAtFactors",
        "PeeksOnceStarted",
        "PeeksOnceInvested",
    ],
)
def test_a_cheat_fails(market, cheat):
    assert check(market, plugin(cheat)).failures == [
        "The decision on data to 2023-06-30 differs when later data is changed."
    ]


def test_later_signals_are_scrambled_and_their_file_is_not_the_plugins_to_read(market, tmp_path, monkeypatch):
    scores = np.random.default_rng(0).random((12, 10))
    rows = [f"2023-{m + 1:02}-01,SYN00{s},{score},text\n" for (m, s), score in np.ndenumerate(scores)]
    (signals := tmp_path / "signals.csv").write_text("available,symbol,score,note\n" + "".join(rows))
    honest = check(market, plugin("FollowsSignals"), signals=signals)
    assert honest.failures == honest.warnings == []
    assert "later data is changed" in check(market, plugin("PeeksAtSignals"), signals=signals).failures[0]
    monkeypatch.setenv("PLUGIN_READS", str(signals))
    assert "can see every date" in check(market, plugin("ReadsItself"), signals=signals).failures[0]


def test_a_view_that_is_one_session_too_long_fails(market, monkeypatch):

    build = decider.build_view
    monkeypatch.setattr(decider, "build_view", lambda m, s, as_of, day, *more: build(m, s, day, day, *more))
    assert not check(market, plugin("Momentum")).passed


def test_unseeded_randomness_is_not_called_a_leak(market):
    assert "seed the strategy's random numbers" in check(market, plugin("Unseeded")).failures[0]


@pytest.mark.parametrize("target", ["prices", "prices/bars.parquet", "membership.csv"])
def test_a_plugin_that_reads_the_data_folder_fails(market, data_folder, monkeypatch, target):
    monkeypatch.setenv("PLUGIN_READS", str(data_folder / target))
    (failure,) = check(market, plugin("ReadsItself"), data=str(data_folder)).failures
    assert f"reads {data_folder} itself" in failure


def test_a_plugin_that_reads_another_file_is_warned_of(market, data_folder, monkeypatch, tmp_path):
    (tmp_path / "mine.csv").write_text("a\n1\n")
    monkeypatch.setenv("PLUGIN_READS", "mine.csv")
    found = check(market, plugin("ReadsItself"), data=str(data_folder))
    assert found.passed
    assert "mine.csv" in found.warnings[0]


def test_every_load_alters_a_stock_alike(market):
    source, span = AlteredFuture(InMemory(market), START, remove=False), (date(2022, 1, 3), START)
    more, fewer = (source.load(market.symbols[first:20], *span) for first in (0, 1))
    assert np.array_equal(more.close[:, 1:], fewer.close)


def test_only_the_future_is_altered(market):
    as_of = date(2021, 3, 31)
    known, span = market.rows_through(as_of), (market.days[0], market.days[-1])
    changed, removed = (
        AlteredFuture(InMemory(market), as_of, cut).load(None, *span) for cut in (False, True)
    )
    as_traded = [one.close[:known] * one.splits_after(as_of) for one in (changed, market)]
    assert np.array_equal(*as_traded)
    assert len(changed.splits) > len(market.splits)
    assert (changed.close[known:] != market.close[known:]).all()
    assert np.array_equal(removed.volume, market.volume[:known])
    assert removed.factors.index[-1].date() == date(2021, 1, 31)
    assert removed.caps.index[-1].date() <= as_of
    for other in (changed, removed):
        assert other.membership.on(as_of) == market.membership.on(as_of)
        assert other.membership.on(as_of + timedelta(days=365)) != market.membership.on(market.days[-1])
