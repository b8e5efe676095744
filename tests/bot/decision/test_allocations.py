"""Blends and plug-ins."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest

from bot.blend import parse_blend
from bot.decision.allocations import load_allocations
from bot.decision.decider import build_decider
from bot.errors import UsageError
from bot.logs import redact
from bot.research.backtest import run_backtest
from bot.settings import load_settings
from storage.market.synthetic import InMemory, synthetic_market
from tests.rig import scale_prices, steady_market, stocks

MOMENTUM = Path(__file__).parents[3] / "examples" / "momentum.py:Momentum"


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("Ensemble", {"ensemble": 1}),
        ("ensemble:0.6, tracker:0.4", {"ensemble": 0.6, "tracker": 0.4}),
        ("equal:25%,My.py:Class:0.5", {"equal": 0.25, "My.py:Class": 0.5}),
    ],
)
def test_blends_as_typed(text, shares):
    assert parse_blend(text) == shares


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ensemble:0.7,equal:0.7", "at most 1"),
        ("ensemble,equal", "share"),
        ("ensemble:-0.5,equal:0.5", "positive"),
        ("ensemble:nan", "positive"),
        ("equal:0.5,equal:0.5", "once"),
        ("equal:0.5,replicate:0.5", "cadence"),
        ("ensembel", "Did you mean ensemble"),
        ("weights", "KELLYBOT_WEIGHTS"),
        ("absent.py:Mine", "no strategy file"),
    ],
)
def test_a_bad_strategy_names_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        load_allocations(load_settings({"strategy": text}))


def test_a_blend_nets_its_trades_and_splits_profit_by_target(tmp_path):
    market = steady_market()
    scale_prices(market, "AAPL", 1.1, since="2024-03-05")
    (tmp_path / "mix.csv").write_text("symbol,weight\nAAPL,1\n")
    flags = {"strategy": "weights:0.6,equal:0.4", "weights": tmp_path / "mix.csv", "universe": "AAPL,KO"}
    settings = load_settings(flags | {"cash_buffer": 0.01, "cost_bps": 10})
    result = run_backtest(settings, date(2024, 3, 1), date(2024, 3, 28), source=InMemory(market))
    assert [(fill.symbol, fill.value) for fill in result.fills] == [("AAPL", 79_200), ("KO", 19_800)]
    # AAPL gained 7,920 and cost 79.20, three quarters of it for `weights`. KO cost 19.80.
    assert result.profits == pytest.approx({"weights": 5880.6, "equal": 1960.2 - 19.8})


def test_the_parts_profits_sum_to_the_accounts(market):
    settings = load_settings({"strategy": "ensemble:0.5,tracker:0.5", "universe": "sp500"})
    summary = run_backtest(settings, date(2024, 1, 1), date(2024, 6, 30), source=InMemory(market)).summary()
    assert sum(summary["parts"].values()) == pytest.approx(summary["final_equity"] - 100_000, abs=0.25)


def test_a_plug_in_and_its_settings(cli, data_folder, market):
    flags = ["--data", data_folder, "--universe", "all", "--strategy", MOMENTUM, "--json"]
    result = cli("rebalance", "--now", "2024-06-03", "--set", "momentum_names=3", *flags).json

    last = market.rows_through(date(2024, 5, 31)) - 1
    gains = market.adj_close[last - 21, :-1] / market.adj_close[last - 252, :-1]
    assert set(result["targets"]) == {market.symbols[column] for column in gains.argsort()[-3:]}
    assert len(result["orders"]) == 3
    assert "MOMENTUM_NAMES" in cli("rebalance", "--now", "2024-06-03", "--set", "momentum_name=3", *flags).err
    assert cli("rebalance", "--now", "2024-06-03", "--set", "momentum_names=0", *flags).code == 2


def test_a_setting_reaches_whichever_strategy_has_it(cli, data_folder):
    strategies = [f"--strategy={s}" for s in ("equal", MOMENTUM, MOMENTUM.with_name("trend.py:Trend"))]
    flags = ["--data", data_folder, "--universe=all", "--start=2024-06-03", "--end=2024-06-04", "--json"]
    found = cli("backtest", *strategies, *flags, "--set=sma=100", "--set=momentum_names=3").json
    assert len(found["backtests"][1]["rebalances"][0]["targets"]) == 3
    assert "Did you mean KELLYBOT_SMA" in cli("backtest", *strategies, *flags, "--set=smaa=100").message


def test_what_is_journalled_has_a_plug_ins_settings_and_none_of_its_secrets(tmp_path):
    (tmp_path / "mine.py").write_text(
        code := "from pydantic import SecretStr\n"
        "from strategies.base import *\n"
        "class Mine(Strategy):\n"
        "    class Settings(StrategySettings):\n"
        "        sma: int = 5; band: float = 0.1; login: SecretStr; api_key: str = 'hunter2apikey'\n"
        "    def select(self, view, previous): ...\n"
    )
    settings = load_settings({"strategy": "mine.py:Mine:0.5,equal:0.5", "login": "hunter2login", "sma": "50"})
    decider = build_decider(settings)
    found = decider.journalled()
    assert (found["strategy"], found["settings"]["sma"]) == ("Mine:0.5,equal:0.5", 50)
    assert "hunter2" not in str(found) + redact("login hunter2login, key hunter2apikey")
    assert decider.allocations[0].strategy.settings.band == 0.1  # its own default, under a name of Kellybot's
    (tmp_path / "mine.py").write_text(f"{code}# edited")
    assert (
        decider.journalled()["code_hash"]
        == found["code_hash"]
        != build_decider(settings).journalled()["code_hash"]
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", "line 4: ZeroDivisionError"),
        ("return {'SYN000': 1}", "must return a Selection"),
        ("return Selection(weights={'SYN000': -0.1})", "not from 0 to 1"),
        ("return Selection(probabilities={'SYN000': float('nan')})", "not from 0 to 1"),
        ("return Selection(weights={'SYN000': 0.7, 'SYN001': 0.7})", "no margin"),
        ("return Selection(weights={'NOPE': 0.5})", "not in its universe"),
        ("return (", "does not load"),
    ],
)
def test_a_faulty_plug_in_trades_nothing_and_says_why(cli, data_folder, tmp_path, body, cause):
    head = "from strategies.base import *\nclass Mine(Strategy):\n  def select(self, view, previous):"
    (tmp_path / "mine.py").write_text(f"{head}\n    {body}\n")
    outcome = cli(
        "rebalance", "--now", "2024-06-03", "--data", data_folder, "--universe=all", "--strategy=mine.py:Mine"
    )
    assert outcome.code == 2
    assert cause in outcome.message
    assert cli("history", "--json").json == {"runs": []}


def test_a_blend_buys_a_young_stock_that_only_one_part_cannot_score(on_simulator):
    market = synthetic_market(date(2021, 1, 1), date(2024, 4, 30), list(stocks(12)))
    scale_prices(market, "S000", np.nan, until="2023-10-02")
    rig = on_simulator(
        market=market, strategy="ensemble:0.5,weights:0.5", universe="all", regime_scaling=False
    )
    outcome = rig.rebalance({"S000": 1.0})
    assert "S000" in rig.positions, (outcome.run.targets["S000"], outcome.run.notes)
