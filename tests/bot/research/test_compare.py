from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from broker.base import OrderRefused
from broker.simulated.broker import SimulatedBroker
from storage.market.market import Split
from storage.market.synthetic import write_folder
from tests.bot.research.support import plugin, prose, strict_json
from tests.fakes.alpaca import INSTANT, FakeAlpaca

MAY = date(2024, 5, 1)


@pytest.fixture
def replay(cli, data_folder):
    def run(start, end, *more, data=data_folder, strategy=None):
        chosen = ("--data", data, "--strategy", strategy or plugin("Scorer"))
        return cli("replay", "--start", start, "--end", end, *chosen, *more, "--json").json

    return run


@pytest.fixture
def compare(cli, data_folder):
    """Returns the result, and the parts that are over a hundredth of a point."""

    def run(*more):
        found = strict_json(cli("compare", "--data", data_folder, "--json", *more))
        assert sum(found["parts"].values()) == pytest.approx(found["gap"], abs=1e-12)
        assert found["live_return"] == pytest.approx(cli("status", "--json").json["return"], abs=1e-12)
        return found, {name: part for name, part in found["parts"].items() if abs(part) > 1e-4}

    return run


@pytest.mark.parametrize("more", [(), ("--set", "max_capital=40000"), ("--set", "annual_drag=0.02")])
def test_a_replay_that_starts_mid_month_has_no_gap(replay, compare, cli, more):
    replay("2024-04-17", "2024-06-07", *more)
    found, _ = compare()
    assert list(found["parts"].values()) == pytest.approx([0] * 8, abs=2e-6)
    assert found["findings"] == []
    assert "There is no gap." in prose(cli("compare"))  # the data too is the record's


def test_names_slippage_and_a_missed_fill(replay, compare, cli, market, tmp_path, monkeypatch, data_folder):
    opens, submit = market.open.copy(), SimulatedBroker.submit
    row, (dear, missed) = market.rows_through(MAY) - 1, (market.columns[s] for s in ("SYN001", "SYN002"))
    opens[row, dear] *= 1.01
    write_folder(replace(market, open=opens), tmp_path / "dearer")

    def refuse(broker, request):
        if request.symbol == "SYN002":
            raise OrderRefused("halted", permanent=True)
        return submit(broker, request)

    with monkeypatch.context() as patch:
        patch.setattr(SimulatedBroker, "submit", refuse)
        more = ("--universe", "SYN001,SYN002", "--set", "cost_bps=0")
        replay(MAY, "2024-05-31", *more, data=tmp_path / "dearer", strategy="equal:0.8")
    found, parts = compare()

    last = market.rows_through(date(2024, 5, 31)) - 1
    gain = market.adj_close[last] / market.adj_close[row] * market.close[row] / market.open[row]
    assert parts.keys() == {"slippage", "missed_fills"}
    assert parts["slippage"] == pytest.approx(-0.4 * 0.01 * gain[dear], rel=0.1)
    assert parts["missed_fills"] == pytest.approx(-0.4 * (gain[missed] - 1), abs=5e-4)
    assert [(f["date"], f["part"]) for f in found["findings"]] == [("2024-05-01", "missed_fills")]
    assert "Missed fills: SYN002 (buy refused)" in prose(cli("compare", "--data", data_folder))


def test_changed_settings_are_named(replay, compare):
    replay("2024-04-01", "2024-04-30", "--set", "top_n=3", "--set", "cash_buffer=0.9")
    replay("2024-05-01", "2024-05-31")
    found, parts = compare()
    assert parts.keys() == {"decisions"}
    assert "it ran with top_n=3, cash_buffer=0.9" in found["findings"][0]["text"]
    assert [f["date"] for f in compare("--set", "top_n=3", "--set", "cash_buffer=0.9")[0]["findings"]] == [
        str(MAY)
    ]


def test_revised_data_is_named(replay, compare, market, tmp_path):
    early = np.where((market.dates < np.datetime64("2024-01-01"))[:, None], np.linspace(0.5, 1, 61), 1)
    prices = {name: getattr(market, name) * early for name in ("open", "high", "low", "close", "adj_close")}
    write_folder(replace(market, **prices), tmp_path / "then")
    replay(MAY, "2024-05-31", data=tmp_path / "then")
    found, parts = compare()
    assert parts.keys() == {"decisions"}
    assert "the data has been revised" in found["findings"][0]["text"]


def test_a_late_rebalance_is_timing(replay, compare):
    replay("2024-04-01", "2024-04-30")
    replay("2024-05-15", "2024-05-31")
    found, parts = compare()
    assert parts.keys() == {"timing"}
    assert [f["date"] for f in found["findings"]] == ["2024-05-01", "2024-05-15"]


def test_a_paper_account_with_a_deposit_no_fees_and_no_dividends(
    cli, compare, market, monkeypatch, data_folder
):
    days = [day for day in market.days if date(2024, 4, 10) <= day <= date(2024, 7, 15)]
    symbols, deposited = ["SYN001", "SYN003", "SPY"], date(2024, 5, 8)
    with FakeAlpaca(days[0], 50_000) as alpaca:
        alpaca.set_fill(INSTANT)
        for name, value in alpaca.env().items():
            monkeypatch.setenv(name, value)
        for day in sorted({*(d for d in days if d.day <= 3), days[0], deposited, days[-1]}):
            alpaca.set_time(day)
            alpaca.set_prices(
                {s: round(market.open[market.days.index(day), market.columns[s]], 4) for s in symbols}
            )
            if day == deposited:
                cli(
                    "rebalance", "--data", data_folder, "--strategy", "equal", "--universe", ",".join(symbols)
                )
                alpaca.deposit(50_000)
            cli("rebalance", "--data", data_folder, "--strategy", "equal", "--universe", ",".join(symbols))
        requests = len(alpaca.requests)
        found, parts = compare()
        assert len(alpaca.requests) == requests
    status = cli("status", "--json").json
    assert parts.keys() - {"other"} == {"costs", "deposits", "dividends"}
    assert abs(found["parts"]["other"]) < 5e-4
    assert parts["dividends"] == pytest.approx(status["return"] - status["return_with_dividends"])
    assert 0.001 < parts["costs"] < 0.002  # 10 bp on the first purchases, and on investing the deposit


def test_a_flatten_is_a_decision(cli, compare, market, monkeypatch, data_folder):
    with FakeAlpaca(MAY, 50_000) as alpaca:
        alpaca.set_fill(INSTANT)
        own = {"KELLYBOT_DATA": str(data_folder), "KELLYBOT_STRATEGY": "equal", "KELLYBOT_UNIVERSE": "SPY"}
        for name, value in (alpaca.env() | own | {"KELLYBOT_COST_BPS": "0"}).items():
            monkeypatch.setenv(name, value)
        for day, *command in ((1, "rebalance"), (8, "flatten", "--yes"), (24, "rebalance")):
            alpaca.set_time(MAY.replace(day=day))
            alpaca.set_prices({"SPY": round(market.open[market.days.index(MAY.replace(day=day)), -1], 4)})
            assert cli(*command).code == 0
    found, parts = compare()
    assert parts.keys() - {"dividends"} == {"decisions"}
    assert [finding["text"] for finding in found["findings"]] == ["the account was flattened"]


def test_the_record_outranks_the_environment_but_not_a_flag(replay, cli, monkeypatch):
    replay(MAY, "2024-05-10")
    monkeypatch.setenv("KELLYBOT_UNIVERSE", "SYN001,SYN002")
    assert strict_json(cli("compare", "--json"))["findings"] == []
    assert "it ran with top_n=15" in prose(cli("compare", "--set", "top_n=2"))


def test_a_halt_is_no_gap(replay, compare):
    assert replay("2024-01-02", "2024-06-28", "--set", "drawdown_halt=0.02")["paused"]
    assert compare()[1] == {}


def test_a_fill_from_before_a_split_is_priced_on_its_own_scale(replay, compare, market, tmp_path):
    replay(MAY, "2024-05-31", "--universe", "SYN001,SYN002", strategy="equal")
    scale = np.where(np.array(market.symbols) == "SYN001", 10, 1)
    later = market.with_tables(
        lambda name: getattr(market, name) * (scale if name == "volume" else 1 / scale),
        splits=(Split("SYN001", date(2024, 6, 10), 10),),
    )
    write_folder(later, tmp_path / "later")
    assert compare("--data", tmp_path / "later")[1] == {}


def test_needs_a_record(cli, replay, data_folder):
    outcome = cli("compare", "--data", data_folder)
    assert outcome.code == 2
    assert "nothing to compare yet" in outcome.message
    assert "no account other" in cli("compare", "--data", data_folder, "--account", "other").message
