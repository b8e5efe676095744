"""Several portfolios in one home, through the commands."""

from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

from bot.errors import UsageError
from bot.ledger import open_ledger
from bot.portfolios import load_roster
from bot.settings import load_settings
from storage.ledger.records import USER
from storage.market.synthetic import InMemory
from tests.bot.homes import books, declare, following, records
from tests.fakes.alpaca import Fill
from tests.rig import steady_market

PLUGIN = """
import os, time
from strategies.base import Selection, Strategy

class Mine(Strategy):
    name, history, universe = "mine", 1, "AAPL,KO"

    def select(self, view, previous):
        {}
        return Selection(weights={{"KO": 0.5}})
"""


def plugin(line="pass"):
    Path("mine.py").write_text(PLUGIN.format(line))
    return {"strategy": "mine.py:Mine"}


def test_flags_come_before_a_table_and_a_table_before_the_environment(monkeypatch):
    monkeypatch.setenv("KELLYBOT_TOP_N", "5")
    monkeypatch.setenv("KELLYBOT_BAND", "0.1")
    declare(A={"Top-N": 7, "max_weight": 0.3}, b={})
    a, b = load_roster({"max_weight": "0.4"}).portfolios.values()
    assert (a.top_n, a.band, a.max_weight, b.top_n) == (7, 0.1, 0.4, 5)


def test_a_table_finds_its_files_beside_the_portfolios_file(tmp_path):
    (folder := tmp_path / "etc").mkdir()
    (folder / "mine.py").touch()
    (folder / "p.toml").write_text('[a]\nstrategy = "equal:0.5,mine.py:Mine:0.5"\n')
    assert (
        load_roster({"portfolios": folder / "p.toml"}).portfolios["a"].strategy
        == f"equal:0.5,{folder}/mine.py:Mine:0.5"
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "declares 0 portfolios"),
        ("[a]\nstrategy = equal", "needs quotes"),
        ("top_n = 3\n[a]", "outside any"),
        ("[a]\n[A]", "a name of its own"),
        ('["<b>"]', "a name of its own"),
        ("[a]\ntopn = 3", r"\[a\]: There is no setting topn"),
        ("[a]\ntop_n = 0", r"\[a\]: Setting top_n"),
        ('[a]\nslack_webhook_url = "https://x"', "one setting for all"),
        ('[a]\nformerly = "b"\n[b]', "claim the record of b"),
        ("".join(f"[p{n}]\n" for n in range(101)), "from 1 to 100"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(text, said):
    Path("portfolios.toml").write_text(text)
    with pytest.raises(UsageError, match=said):
        load_roster()


def test_in_a_replay_each_portfolio_equals_its_own_backtest(cli, data_folder, monkeypatch):
    monkeypatch.setenv("KELLYBOT_DATA", str(data_folder))
    declare(
        equal={
            "strategy": "equal",
            "universe": "SYN001,SYN002,SYN003",
            "cadence": "weekly",
            "starting_cash": 5000,
        },
        one=following("1.csv", {"SYN001": 0.6, "SYN004": 0.4}, monthly_deposit=100),
        two=following("2.csv", {"SYN001": 0.1, "SYN004": 0.9}, benchmark="SYN005"),
    )
    dates = ("--start", "2024-03-01", "--end", "2024-04-05", "--json")
    replayed = cli("replay", *dates).json["portfolios"]
    for name, settings in load_roster().portfolios.items():
        own = [f"--set={k}={v}" for k, v in settings.model_dump(exclude_unset=True).items()]
        assert replayed[name]["final_equity"] == cli("backtest", *dates, *own).json["final_equity"]
    assert len({result["final_equity"] for result in replayed.values()}) == 3


def test_portfolios_share_one_load_and_one_choice(cli, steady, monkeypatch):
    source, loads = InMemory(steady_market()), []
    load = source.load
    monkeypatch.setattr(source, "load", lambda symbols, *rest: loads.append(symbols) or load(symbols, *rest))
    monkeypatch.setattr("bot.wiring.deciders.open_source", lambda *_: source)
    mine = plugin("open('calls', 'a').write('x')")
    declare(a=mine, b=mine | {"starting_cash": 500}, c=mine | {"band": 0.1})
    assert cli("rebalance", "--now", "2024-03-01").code == 0
    assert Path("calls").read_text() == "x" and sum("KO" in symbols for symbols in loads) == 1
    assert [held.shares["KO"] for held in books().values()] == [1000, 5, 1000]


@pytest.mark.parametrize("fault", ["1 / 0", "while True: time.sleep(1)", "(", "raise SystemExit"])
def test_one_that_fails_or_hangs_stops_no_other(cli, account, monkeypatch, fault):
    monkeypatch.setenv("KELLYBOT_JOB_DEADLINE", "6" if "sleep" in fault else "600")
    declare(
        bad=plugin(fault) | {"starting_cash": 1000}, good=following("w.csv", {"AAPL": 1}, starting_cash=2000)
    )
    result = cli("rebalance", "--json")
    assert (result.code, [each["status"] for each in result.json["portfolios"].values()]) == (
        2,
        ["failed", "done"],
    )
    assert account.positions == {"AAPL": 10} and list(records()[2]) == ["failed:bad"]
    plugin()
    assert cli("rebalance").code == 0 and account.positions == {"AAPL": 10, "KO": 10} and not records()[2]


def test_at_alpaca_each_trades_only_its_own_cash_and_shares(cli, account):
    a, b = (
        following("a.csv", {"AAPL": 1}, starting_cash=30_000),
        following("b.csv", {"AAPL": 0.5}, starting_cash=20_000),
    )
    declare(a=a, b=b, big=b | {"starting_cash": 50_001})
    result = cli("rebalance")
    assert (
        result.code == 2 and "big needs $50,001.00 to start, and the account has $50,000.00" in result.message
    )
    assert "FAILED, portfolio big" in cli("doctor", "--set", "http_port=0").out
    declare(a=following("a.csv", {"KO": 1}), b=b)
    assert cli("rebalance", "--portfolio", "a", "--force", "--json").json["status"] == "done"
    assert (books()["a"].shares, books()["b"].shares, books()["b"].cash) == (
        {"KO": 600},
        {"AAPL": 50},
        10_000,
    )
    assert (
        cli("deposit", "-10,000", "--portfolio", "b").code
        == cli("deposit", "60000", "--portfolio", "a").code
        == 0
    )
    assert "only $0.00" in cli("deposit", "1", "--portfolio", "a").message
    assert "only $0.00" in cli("deposit", "-1", "--portfolio", "b").message
    assert (account.positions, account.cash) == ({"KO": 600, "AAPL": 50}, 60_000)


def test_a_portfolio_waits_while_another_has_open_orders(cli, account, monkeypatch):
    a, b = (
        following("a.csv", {"AAPL": 1}, starting_cash=2000),
        following("b.csv", {"KO": 1}, starting_cash=2000),
    )
    declare(a=a, b=b)
    cli("rebalance")
    following("a.csv", {"KO": 1})
    following("b.csv", {"AAPL": 1})
    account.set_fill(Fill(after=600))
    monkeypatch.setattr("bot.cli.trade.LONGEST_WAIT", 0)
    assert cli("rebalance", "--force").code == 1
    assert [(order.side, order.symbol) for order in account.orders[2:]] == [("sell", "AAPL")]


def test_one_taken_out_of_the_file_keeps_its_holdings_until_it_is_flattened(cli, account):
    a = following("a.csv", {"AAPL": 1}, starting_cash=30_000)
    declare(a=a, b=following("b.csv", {"AAPL": 0.5}, starting_cash=20_000))
    cli("rebalance")
    declare(a=a)
    Path("b.csv").unlink()
    account.set_time("2024-04-01 10:00")
    assert list(cli("rebalance", "--json").json["portfolios"]) == ["a"]
    named, titles, _ = records()
    assert named["b"].retired and titles.count("b is retired") == 1 and books()["b"].shares == {"AAPL": 50}
    assert cli("flatten", "--yes", "--portfolio", "b").code == cli("rebalance").code == 0
    with open_ledger(load_settings()) as ledger:
        assert (
            len(ledger.closes(named["b"].id)) == 20
            and ledger.balances(named["b"].account)[USER].cash == 70_000
        )
    assert account.positions == {"AAPL": 150}


def test_main_becomes_a_named_portfolio_with_its_record_and_a_change_is_a_new_version(cli, steady):
    table = following("w.csv", {"AAPL": 0.5})
    cli("rebalance", "--now", "2024-03-01", "--strategy", "weights", "--set", "weights=w.csv")
    refused = cli("rebalance", "--now", "2024-04-01")
    assert refused.code == 2 and "followed weights" in refused.message
    declare(mix=table | {"formerly": "main", "cost_bps": 0.0})
    cli("rebalance", "--now", "2024-04-01")
    declare(mix=table | {"band": 0.05}, main=table)
    cli("rebalance", "--now", "2024-05-01")
    named, titles, _ = records()
    assert [(v.number, str(v.since), v.changes) for v in named["mix"].versions] == [
        (1, "2024-03-01", []),
        (2, "2024-05-01", ["band: 0.0 to 0.05"]),
    ]
    assert titles.count("Version 2 begins") == 1 and str(named["main"].started) == "2024-05-01"
    assert named["mix"].next_rebalance.isoformat() == "2024-06-03T14:00:00+00:00"
    Path("portfolios.toml").unlink()
    assert "no portfolios.toml here" in cli("rebalance", "--now", "2024-06-03", "--strategy", "equal").message


def test_a_deposit_on_the_simulator_is_no_return(cli, steady):
    declare(a=following("w.csv", {"AAPL": 0.5}))
    cli("rebalance", "--now", "2024-03-01")
    assert cli("deposit", "$5,000", "--json").json["cash"] == 55_000
    assert cli("deposit", "-1000").code == 0 and cli("deposit", "nan").code == 2
    result = cli("replay", "--start", "2024-03-04", "--end", "2024-04-02", "--portfolio", "a", "--json").json
    assert (result["final_equity"], result["return"], books()["a"].shares) == (
        104_000,
        0,
        {"AAPL": Decimal(260)},
    )


def test_each_portfolio_has_its_own_pause(cli, steady):
    declare(a=following("w.csv", {"AAPL": 0.5}), b=following("w.csv", {"AAPL": 0.5}))
    cli("rebalance", "--now", "2024-03-01")
    assert all(each["paused"] for each in cli("pause", "--json").json["portfolios"].values())
    cli("resume", "--portfolio", "b")
    results = cli("rebalance", "--now", "2024-04-01", "--json").json["portfolios"]
    assert (results["a"]["status"], results["b"]["status"]) == ("paused", "done")
    assert "Name one with --portfolio" in cli("flatten", "--yes").message


def test_the_example_that_init_writes_is_valid(cli):
    cli("init")
    assert not load_roster().declared
    assert len(load_roster({"portfolios": "portfolios.example.toml"}).portfolios) == 3


def test_a_setting_that_the_last_run_did_not_know_had_its_default(on_simulator):
    rig = on_simulator()
    run = rig.rebalance({"AAPL": 0.5}).run
    older = {name: value for name, value in run.settings.items() if name not in ("band", "cadence")}
    rig.ledger.commit(replace(run, settings=older))
    rig.change(cadence="weekly")
    rig.rebalance(on="2024-04-01")
    assert rig.ledger.named()["main"].versions[-1].changes == ["cadence: unset to weekly"]


def test_a_share_of_a_sale_by_hand_blocks_no_sale_of_a_stock_that_has_no_fractions(cli, account):
    account.set_asset("KO", fractionable=False)
    declare(**{name: following(f"{name}.csv", {"KO": 0.5}, starting_cash=2000) for name in "ab"})
    cli("rebalance")
    account.trade("KO", -1)
    following("a.csv", {"AAPL": 0.5})
    assert cli("rebalance", "--force", "--portfolio", "a").code == 0
    assert (books()["a"].shares["KO"], books()["b"].shares["KO"], account.positions["KO"]) == (0.5, 19.5, 20)
