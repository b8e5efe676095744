from dataclasses import replace
from datetime import date

import pytest

from bot.research.audit.audit import run_audit
from bot.research.backtest import run_backtest
from bot.research.controls import equal_weight, random_picks
from bot.research.edge import Estimate
from bot.settings import Settings
from storage.market.synthetic import InMemory
from tests.bot.research.support import plugin, prose, strict_json
from tests.studies.power import audit_momentum

YEAR = ("--start", "2024-01-02", "--end", "2024-12-31", "--days", 1, "--draws", 2)


@pytest.mark.slow
def test_finds_a_planted_edge_and_claims_none_in_noise():
    planted = [audit_momentum(seed, 0.3, days=0, draws=0).verdict for seed in range(3)]
    noise = [audit_momentum(seed, 0, days=0, draws=0).verdict for seed in range(4)]
    assert planted == ["edge"] * 3
    assert "edge" not in noise


@pytest.fixture(scope="module")
def found():
    return audit_momentum(0, 0.3, days=2, draws=3)


def test_more_reruns_of_one_history_are_not_more_evidence(found):
    alone = audit_momentum(0, 0.3, days=0, draws=0).edge
    assert found.edge.high - found.edge.low > 0.85 * (alone.high - alone.low)


def test_reruns_and_random_picks_can_take_an_edge_away_but_never_give_one(found):
    assert found.verdict == "edge"
    assert replace(found, edge=Estimate(0.05, -0.01, 0.11)).verdict == "luck"
    behind = Estimate(-0.05, -0.09, -0.01)
    assert replace(found, edge=behind).verdict == "luck"
    assert replace(found, edge=behind, edge_beyond_spy=behind).verdict == "worse"
    assert replace(found, random_edges=[9.0, 0.0]).verdict == "fragile"
    assert replace(found, edge_beyond_spy=Estimate(0, -1, 1)).verdict == "luck"
    costly = replace(found, reruns=[*found.reruns[:-1], replace(found.reruns[-1], edge=-0.01)])
    assert "is gone with doubled costs" in costly.summary()["explanation"]


def test_reruns_equal_backtests_of_their_settings(cli, data_folder):
    common = (
        "--data",
        data_folder,
        "--universe",
        "all",
        "--set",
        "forest_trees=5",
        "--set",
        "boosting_rounds=5",
    )
    span = ("--start", "2024-09-03", "--end", "2024-12-31")
    audit = strict_json(cli("audit", *span, *common, "--seeds", 1, "--days", 1, "--draws", 1, "--json"))
    returns = {run["name"]: run["total_return"] for run in audit["reruns"]}
    changes = {"as given": "seed=42", "seed 0": "seed=0", "rebalance day 11": "rebalance_day=11"}
    for name, change in (changes | {"doubled costs": "cost_bps=20"}).items():
        assert (
            returns[name] == cli("backtest", *span, *common, "--set", change, "--json").json["total_return"]
        )
    assert len(set(returns.values())) == 4
    assert audit["verdict"] == "too_short"


@pytest.mark.parametrize(
    ("cadence", "days"), [("daily", []), ("weekly", [3]), ("quarterly", [31]), ("yearly", [121])]
)
def test_other_days_fit_the_cadence_and_random_picks_trade_when_it_does(market, cadence, days):
    settings = Settings(strategy=plugin("Trend"), cadence=cadence, universe=",".join(market.symbols[:8]))
    span = date(2024, 11 if cadence == "daily" else 6, 20), date(2024, 12, 31)
    found = run_audit(settings, InMemory(market), *span, seeds=0, days=1, draws=0)
    assert [run.name for run in found.days[1:]] == [f"rebalance day {day}" for day in days]
    assert found.lookahead.passed
    result = run_backtest(settings, *span, source=InMemory(market))
    assert set(random_picks(result, 0).trades["date"]) == set(result.trades["date"])
    assert len(equal_weight(result).rebalances) == 13 - span[0].month


def test_a_cheat_is_named_whatever_it_earned(cli, data_folder):
    outcome = cli("audit", *YEAR, "--data", data_folder, "--strategy", plugin("PeeksAtPrices"))
    assert outcome.code == 1
    assert "Verdict: Sees the future. Do not trust these figures" in outcome.out


@pytest.mark.parametrize("strategy", ["equal", plugin("Cash")], ids=["equal", "cash"])
def test_nothing_to_judge(cli, data_folder, strategy):
    arguments = ("audit", *YEAR, "--data", data_folder, "--strategy", strategy, "--universe", "sp500")
    assert strict_json(cli(*arguments, "--json"))["verdict"] == "no_picks"


def test_ends_in_a_plain_verdict(cli, data_folder):
    text = prose(cli("audit", *YEAR, "--data", data_folder, "--strategy", plugin("Scorer")))
    assert "Look-ahead test: passed on 3 decisions." in text
    assert "Verdict: Could be luck. The edge cannot be told from luck." in text
