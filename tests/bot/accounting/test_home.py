"""What a home has been through does not stop the bot, or falsify its record."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest

import examples.trend
from bot.ledger import open_ledger
from bot.settings import load_settings
from storage.ledger.backup import LEDGER_FILE
from storage.market.synthetic import write_folder
from tests.fakes.alpaca import FakeAlpaca
from tests.rig import PRICES, scale_prices, steady_market, stocks

TREND = Path(examples.trend.__file__)
PLUG_IN = "from strategies.equal import Equal\nclass Mine(Equal):\n    name, universe = 'mine', 'AAPL,KO'\n"
MARCH = ("--start=2024-03-01", "--end=2024-03-15")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the data and a weights file, and points the settings at them."""

    def files(market, weights):
        write_folder(market, tmp_path / "data")
        Path("weights.csv").write_text("symbol,weight\n" + "".join(f"{s},{w}\n" for s, w in weights.items()))
        settings = {"DATA": "data", "STRATEGY": "weights", "WEIGHTS": "weights.csv", "COST_BPS": "0"}
        for name, value in settings.items():
            monkeypatch.setenv(f"KELLYBOT_{name}", value)

    return files


@pytest.fixture
def go_live(monkeypatch):
    with FakeAlpaca("2024-04-01", 100_000, PRICES) as fake:

        def start():
            for name, value in fake.env().items():
                monkeypatch.setenv(name, value)
            return fake

        yield start


@pytest.mark.parametrize("file", ["weights.csv", "mine.py"])
def test_selling_adopting_and_valuing_need_no_strategy(cli, write, go_live, monkeypatch, file):
    write(steady_market(), {"AAPL": 0.5, "KO": 0.5})
    if file == "mine.py":
        Path(file).write_text(PLUG_IN)
        monkeypatch.setenv("KELLYBOT_STRATEGY", "mine.py:Mine")
    alpaca = go_live()
    alpaca.set_position("TSLA", 30)
    assert cli("rebalance").code == 0
    Path(file).unlink()
    alpaca.set_time("2024-04-03")
    assert cli("rebalance", "--json").json["status"] == "not_due"
    assert cli("status", "--json").json["valued_on"] == "2024-04-02"
    assert cli("adopt", "TSLA", "--json").json == {"adopted": {"TSLA": 30}}
    assert cli("write-off", "KO", "--price=40", "--yes").code == 0
    assert (cli("flatten", "--yes").code, alpaca.positions.keys()) == (0, {"KO"})


def test_a_replays_drawdown_halt_does_not_stop_the_live_portfolio(cli, write, go_live, monkeypatch):
    market = steady_market()
    scale_prices(market, "KO", 0.8, since="2024-03-05", until="2024-03-20")
    write(market, {"KO": 1.0})
    monkeypatch.setenv("KELLYBOT_DRAWDOWN_HALT", "0.1")
    cli("replay", *MARCH)
    assert "drawdown_halt" in cli("status", "--json").json["paused"]
    go_live()
    assert cli("rebalance", "--json").json["status"] == "done"
    assert [cli("status", "--json").json[key] for key in ("paused", "alerts")] == [None, []]


def test_the_benchmark_starts_with_a_first_rebalance_that_was_deferred(cli, write):
    market = steady_market()
    scale_prices(market, "AAPL", np.nan, since="2024-02-29", until="2024-03-04")
    scale_prices(market, "SPY", 1.1, since="2024-03-04")
    write(market, {"AAPL": 0.25})
    backtest = cli("backtest", *MARCH, "--json").json
    cli("replay", *MARCH)
    assert backtest["deferred"] == ["2024-03-01", "2024-03-04"]
    assert backtest["benchmark"]["total_return"] == cli("status", "--json").json["benchmark_return"] == 0


def test_an_empty_ledger_beside_backups_points_to_restore(cli, write, home):
    write(steady_market(), {"AAPL": 0.25})
    cli("rebalance", "--now=2024-03-01")
    cli("backup", f"{home}/backups/")
    (home / LEDGER_FILE).write_bytes(b"")
    for command in (["status"], ["rebalance", "--now=2024-03-04"]):
        refused = cli(*command)
        assert refused.code and "kellybot restore" in refused.message
    assert cli("restore", next(home.glob("backups/*.db")), "--yes").code == 0
    assert cli("status", "--json").json["equity"] == 100_000


def test_it_says_why_a_hundred_dollars_buy_none_of_500_stocks(cli, write):
    prices = stocks(500)
    write(steady_market(prices | {"SPY": 500}, end=date(2024, 3, 4)), dict.fromkeys(prices, 0.002))
    said = " ".join(cli("rebalance", "--now=2024-03-01", "--set=starting_cash=100").out.split())
    assert "Nothing was bought: with $100.00, each order would be under" in said


def test_a_plug_ins_setting_is_journalled_and_compare_uses_it(cli, data_folder):
    chosen = (f"--data={data_folder}", f"--strategy={TREND}:Trend", "--universe=SYN001,SYN002,SYN003,SYN004")
    cli("replay", *MARCH, *chosen, "--set=sma=50")
    with open_ledger(load_settings()) as ledger:
        run = ledger.runs()[0]
    assert (run.settings["sma"], "trend" in run.strategy.lower(), bool(run.code_hash)) == (50, True, True)
    compared = cli("compare", "--json").json
    assert compared["gap"] == pytest.approx(0, abs=1e-6)
    assert compared["live_return"] != pytest.approx(
        cli("backtest", *MARCH, *chosen, "--json").json["total_return"], abs=1e-3
    )
