"""The commands as a user types them."""

import io
import subprocess
import sys

import pytest

from bot.errors import UsageError
from bot.settings import load_settings
from storage.market.synthetic import write_folder
from tests.fakes.alpaca import FakeAlpaca
from tests.fakes.slack import FakeSlack
from tests.rig import PRICES, steady_market


@pytest.fixture
def flags(data_folder):
    return ["--data", data_folder, "--universe", "all"]


@pytest.fixture
def alpaca(monkeypatch, tmp_path):
    write_folder(steady_market(), tmp_path / "data")
    with FakeAlpaca("2024-03-01 10:00", 100_000, PRICES) as fake:
        ours = {"KELLYBOT_DATA": "data", "KELLYBOT_STRATEGY": "equal", "KELLYBOT_UNIVERSE": "AAPL,KO"}
        for name, value in (fake.env() | ours).items():
            monkeypatch.setenv(name, value)
        yield fake


@pytest.mark.parametrize("real", [False, True])
def test_rebalance_buys_then_sends_nothing_then_trades_the_differences(cli, flags, real, request):
    flags = ["--data", request.getfixturevalue("real_data")] if real else flags
    june = cli("rebalance", "--now", "2024-06-03", *flags, "--json").json
    assert (june["status"], june["as_of"]) == ("done", "2024-05-31")
    assert 0 < len(june["targets"]) <= 15
    assert {(o["symbol"], o["side"]) for o in june["orders"]} == {(s, "buy") for s in june["targets"]}
    assert {holding["symbol"] for holding in cli("status", "--json").json["holdings"]} == set(june["targets"])
    assert all(symbol in cli("status").out for symbol in june["targets"])

    again = cli("rebalance", "--now", "2024-06-03", *flags, "--json")
    assert (again.code, again.json["status"], again.json["orders"]) == (0, "not_due", [])

    july = cli("rebalance", "--now", "2024-07-01", *flags, "--json").json
    sides = [order["side"] for order in july["orders"]]
    assert sides == sorted(sides, reverse=True) and set(sides) == {"buy", "sell"}
    weights = {holding["symbol"]: holding["weight"] for holding in cli("status", "--json").json["holdings"]}
    assert weights == pytest.approx(july["targets"], abs=0.001)
    assert [run["date"] for run in cli("history", "--json").json["runs"]] == ["2024-06-03", "2024-07-01"]
    assert july["orders"][0]["symbol"] in cli("history", july["id"]).out


def test_the_published_backtest_on_real_prices(cli, real_data, home):
    dates = ["--start", "2023-02-01", "--end", "2025-01-02"]
    result = cli("backtest", "--data", real_data, *dates, "--set", "regime_window=252", "--json").json
    assert round(result["benchmark"]["total_return"], 3) == 0.484
    regimes = {rebalance["date"][:7]: rebalance["regime"] for rebalance in result["rebalances"]}
    assert (regimes["2024-08"], regimes["2024-09"]) == ("bear", "bear")
    assert not (home / "ledger.db").exists()


def test_a_dry_run_shows_the_plan_in_80_columns_and_holds_nothing(cli, flags):
    shown = cli("rebalance", "--dry-run", "--now", "2024-06-03", *flags).out
    assert "planned" in shown and max(map(len, shown.splitlines())) <= 80
    assert cli("status", "--json").json["holdings"] == []
    assert cli("rebalance", "--now", "2024-05-01", *flags, "--json").json["status"] == "done"


def test_regime(cli, data_folder):
    result = cli("regime", "--as-of", "2024-06-01", "--data", data_folder, "--json").json
    assert result["as_of"] == "2024-05-31"
    assert result["regime"] == max(result["probabilities"], key=result["probabilities"].get)
    assert result["scale"] == {"bull": 1, "neutral": 0.75, "bear": 0.5}[result["regime"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rebalance --set kelly_fraction=2", "kelly_fraction"),
        ("rebalance --set kely_fraction=0.5", "KELLYBOT_KELLY_FRACTION"),
        ("rebalance --set kelly_fraction", "NAME=VALUE"),
        ("rebalance --set trade_time=17:00", "09:30 to 15:30"),
        ("rebalance --strategy magic", "no strategy 'magic'"),
        ("rebalance --data nowhere", "nowhere"),
        ("rebalance --now 2024-06-03 --universe SYN001,TYPO", "TYPO"),
        ("rebalance --now 2018-06-01", "Too little history"),
        ("rebalance --now 2026-06-01", "to 2024-12-31"),
        ("rebalance --now 9999-12-31", "out of range"),
        ("rebalance --strategy ~nobody-here/a.py:B", "nobody-here"),
        ("rebalance --now 03/06/2024", "YYYY-MM-DD"),
        ("backtest --start 2010-01-01 --end 2020-01-01", "from 2018-01-02"),
        ("backtest --start 2024-01-01 --end 9999-12-31", "out of range"),
        ("backtest --start 2024-06-01 --end 2024-01-01", "after the end"),
        ("backtest --start 2024-06-01 --end 2024-06-02", "closed"),
        ("replay --start 0001-01-01 --end 2024-06-02", "out of range"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(cli, flags, arguments, cause):
    command, *rest = arguments.split()
    outcome = cli(command, *flags, *rest)
    assert outcome.code == 2
    assert cause in outcome.message


def test_the_past_is_refused_behind_a_later_date(cli, flags):
    cli("rebalance", "--now", "2024-06-03", "--strategy", "equal", *flags)
    for command in (
        ["rebalance", "--now", "2024-05-01"],
        ["replay", "--start", "2024-01-02", "--end", "2024-07-01"],
    ):
        outcome = cli(*command, *flags)
        assert (outcome.code, "later date" in outcome.message) == (2, True)


def test_the_past_is_refused_beside_a_live_record(cli, alpaca):
    assert cli("rebalance").code == 0
    outcome = cli("rebalance", "--now", "2024-06-03", "--set", "broker=simulated")
    assert (outcome.code, "live record" in outcome.message) == (2, True)


def test_pause_flatten_and_resume(cli, alpaca, monkeypatch):
    cli("pause")
    assert cli("rebalance", "--json").json["status"] == "paused"
    cli("resume")
    assert cli("rebalance", "--json").json["status"] == "done"
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    cli("flatten")
    assert (len(alpaca.positions), cli("status", "--json").json["paused"]) == (2, None)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert cli("flatten").code == 0
    assert alpaca.positions == {}
    assert cli("rebalance", "--force", "--json").json["status"] == "paused"


def test_flatten_on_a_record_made_in_the_past(cli, flags):
    cli("rebalance", "--now", "2024-06-03", "--strategy", "equal", *flags)
    assert cli("flatten", "--yes").code == 0
    assert cli("status", "--json").json["holdings"] == []


def test_adopt_and_write_off(cli, alpaca):
    alpaca.set_position("TSLA", 30)
    assert cli("adopt", "tsla", "--json").json == {"adopted": {"TSLA": 30}}
    assert "$7,500.00" in cli("write-off", "tsla", "--yes").out
    assert cli("status", "--json").json["not_managed"] == {"TSLA": 30}


def test_a_one_off_rebalance_sends_its_notice_and_takes_a_backup(cli, alpaca, home):
    with FakeSlack() as slack:
        cli("rebalance", "--set", f"slack_webhook_url={slack.url}")
    assert ["AAPL" in text for text in slack.texts] == [True]
    assert len(list(home.glob("backups/*.db"))) == 1


def test_a_halt_exits_1(cli, alpaca):
    alpaca.blocked = True
    outcome = cli("rebalance", "--json")
    assert (outcome.code, outcome.json["status"]) == (1, "halted")


def test_a_dry_run_against_alpaca_sends_no_write(cli, alpaca):
    assert len(cli("rebalance", "--dry-run", "--json").json["orders"]) == 2
    assert alpaca.requests and not alpaca.writes


def test_wrong_keys_give_one_clear_message_and_no_secret(cli, alpaca, monkeypatch):
    monkeypatch.setenv("APCA_API_SECRET_KEY", "not-the-right-secret")
    outcome = cli("rebalance")
    assert (outcome.code, outcome.err.count("APCA_API_SECRET_KEY")) == (2, 1)
    assert "not-the-right-secret" not in outcome.out + outcome.err
    assert alpaca.key not in outcome.out + outcome.err


@pytest.mark.parametrize(
    "url",
    [
        "https://api.alpaca.markets",
        "http://paper-api.alpaca.markets",
        "https://paper-api.alpaca.markets.example.com",
        "https://paper-api.alpaca.markets@api.alpaca.markets",
        "http://127.0.0.1@api.alpaca.markets",
        "http://127.0.0.1.example.com",
        "http://api.alpaca.markets\\@127.0.0.1",
    ],
)
def test_only_the_paper_host_or_loopback_is_accepted(url):
    with pytest.raises(UsageError, match="never trades real money"):
        load_settings({"apca_api_base_url": url})


@pytest.mark.parametrize(
    "url", ["https://paper-api.alpaca.markets", "http://127.0.0.1:8000", "http://[::1]:1"]
)
def test_the_paper_host_may_be_written_with_its_version(url):
    assert load_settings({"apca_api_base_url": f"{url}/v2/"}).apca_api_base_url == url


@pytest.mark.parametrize(("command", "heavy"), [("--help", "pydantic"), ("status", "pandas")])
def test_light_commands_stay_light(command, heavy):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bot", command], capture_output=True, text=True
    )
    assert imports.returncode == 0
    assert f" {heavy}\n" not in imports.stderr
