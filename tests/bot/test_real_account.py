"""What a real paper account sends and does, through the commands."""

import json
import re
from pathlib import Path

import pytest

from bot.accounting.order_ids import client_id, sender_name, sender_of
from storage.ledger.records import Portfolio
from tests.bot.homes import books, declare, following, records
from tests.rig import stocks

ACTIVITIES = "/v2/account/activities"


@pytest.fixture
def alone(account, monkeypatch):
    """One portfolio, with half in AAPL."""
    for name, value in following("w.csv", {"AAPL": 0.5}).items():
        monkeypatch.setenv(f"KELLYBOT_{name.upper()}", value)
    return account


def two(a, b):
    declare(a=following("a.csv", a, starting_cash=20_000), b=following("b.csv", b, starting_cash=30_000))


def statuses(cli):
    return cli("status", "--json").json["portfolios"]


def test_a_rebalance_of_over_20_symbols_reads_an_asset_list_that_repeats_some(on_alpaca):
    prices = stocks(25)
    rig = on_alpaca(prices)
    assert rig.rebalance(dict.fromkeys(prices, 0.03)).status == "done"
    assert len(rig.positions) == 25
    assert "/v2/assets" in {request.path for request in rig.alpaca.requests}


@pytest.mark.parametrize(
    ("path", "reply", "status", "said"),
    [
        ("/v2/positions", '[{"symbol": "AAPL"}]', 200, "reply to GET /v2/positions, with KeyError: 'qty'"),
        (
            ACTIVITIES,
            '{"message": "invalid category"}',
            422,
            f"refused GET {ACTIVITIES} with HTTP 422: invalid c",
        ),
    ],
)
def test_a_fault_is_named_by_its_alert_and_by_doctor_and_is_no_outage(cli, alone, path, reply, status, said):
    alone.answer("GET", path, reply, status)
    assert [cli("rebalance").code for _ in range(2)] == [1, 1]
    (alert,) = cli("status", "--json").json["alerts"]
    assert said in alert["text"] and "unavailable" not in alert["title"] + alert["text"]
    doctor = cli("doctor", "--json", "--set=http_port=0")
    (failure,) = (check for check in doctor.json["checks"] if not check["ok"])
    assert (doctor.code, failure["name"]) == (1, f"broker {path.rpartition('/')[2]}")
    assert said in failure["detail"]
    alone.answer("GET", path, None)
    assert (cli("rebalance").code, records()[2]) == (0, {})


def test_an_outage_is_told_again_each_day(on_alpaca):
    rig = on_alpaca(now="2024-03-04")
    rig.alpaca.fail("500", path="/v2/positions", times=None)
    for when in ("04 10:00", "04 15:00", "05 09:00", "05 11:00", "05 12:00", "06 11:00"):
        assert rig.rebalance({"AAPL": 0.5}, on=f"2024-03-{when}").status == "deferred"
    again = "The broker is unavailable, since 2024-03-04"
    assert (rig.titles("alert"), rig.alerts) == (
        ["The broker is unavailable", again, again],
        {"outage:broker"},
    )


def test_doctor_makes_every_read_that_a_rebalance_makes(cli, alone):
    def reads():
        paths = {re.sub("/assets/.*", "/assets/", r.path) for r in alone.requests if r.method == "GET"}
        alone.requests.clear()
        return paths

    alone.fail("504", "POST", after=True)  # so that an order is looked up
    cli("rebalance")
    needed = reads() | {"/v2/assets"}
    assert cli("doctor", "--set=http_port=0").code == 0
    assert needed <= reads()


def test_doctor_saves_the_replies_without_ids_or_keys_even_if_one_fails(cli, alone):
    alone.place("KO", "buy", qty=3, client_order_id='my "secret" plan')
    alone.charge_fee("0.01")
    alone.answer("GET", "/v2/positions", f'[{{"note": "{alone.key} {alone.secret}"}}]')
    assert cli("doctor", "--set=http_port=0", "--save-replies", "out/replies.json").code == 1
    text = Path("out/replies.json").read_text()
    private = (alone.key, alone.secret, alone.account_id, alone.account_number, alone.orders[0].id, "secret")
    assert [word for word in private if word in text] == []
    replies = {reply["uri"].partition("?")[0]: json.loads(reply["body"]) for reply in json.loads(text)}
    assert replies["/v2/account"]["cash"] == "99849.99"
    assert replies["/v2/orders"][0]["id"] == replies["/v2/orders:by_client_order_id"]["id"]
    assert replies["/v2/positions"] == [{"note": "[hidden] [hidden]"}]


@pytest.mark.parametrize(
    ("portfolio", "sender"),
    [("id", "main"), ("id:a", "a"), ("id:deadbeef", "deadbeef"), ("id:a-1:+", "a-1+")],
)
def test_an_orders_id_names_its_portfolio_whatever_that_is_called_now(portfolio, sender):
    name = sender_name(Portfolio(portfolio, "renamed", "id"))
    assert name == sender_of(client_id(name, "12345678", "BRK-B", "sell", 12)) == sender
    assert sender_of("kb-3f9a1c22-BRK-B-buy-1") is None


@pytest.mark.parametrize("adopt", [[], ["--portfolio=a"], ["--portfolio=b"]])
@pytest.mark.parametrize(
    "before_backup",
    [["rebalance"], ["rebalance", "--portfolio=a"], ["status"]],
    ids=["both", "only a", "neither"],
)
def test_after_a_restore_each_portfolio_gets_its_own_trades_back(cli, account, adopt, before_backup):
    account.set_position("TSLA", 30)
    two({"AAPL": 0.5}, {"KO": 0.5})
    cli(*before_backup)
    assert cli("backup", "old.db").code == 0
    two({"MSFT": 0.5}, {"MSFT": 0.2, "AAPL": 0.4})
    account.set_time("2024-04-01")
    cli("rebalance")
    before, sent = books(), len(account.orders)
    equities = {name: s["equity"] for name, s in statuses(cli).items()}

    cli("restore", "old.db", "--yes")
    account.set_time("2024-04-02")
    assert {each["status"] for each in cli("rebalance", "--json").json["portfolios"].values()} == {"halted"}
    assert cli("adopt", *adopt).code == 0
    assert (books(), records()[2]) == (before, {})
    assert {name: s["equity"] for name, s in statuses(cli).items()} == equities
    for when in ("2024-04-02 11:00", "2024-04-03 17:00"):
        account.set_time(when)
        assert cli("rebalance").code == 0
    assert (books(), len(account.orders), records()[2]) == (before, sent, {})
    assert [(s["return"], s["not_managed"]) for s in statuses(cli).values()] == [(0, {"TSLA": 30})] * 2


def test_an_order_of_an_earlier_release_halts_and_goes_to_the_portfolio_that_is_named(cli, account):
    two({"AAPL": 0.5}, {"KO": 0.5})
    cli("rebalance")
    account.place("MSFT", "buy", qty=5, client_order_id="kb-3f9a1c22-MSFT-buy-1")
    assert cli("rebalance").code == 1
    assert "name no portfolio" in cli("adopt").message
    assert cli("adopt", "--portfolio=b", "--json").json["adopted"] == {"MSFT": 5}
    assert "--portfolio" in cli("adopt").message


@pytest.mark.parametrize("command", [["pause"], ["flatten", "--yes"]])
def test_a_paused_portfolio_stays_paused_when_the_account_is_reset(cli, account, command):
    two({"AAPL": 0.5}, {"KO": 0.5})
    cli("rebalance")
    cli(*command, "--portfolio=a")
    account.new_account()
    cli("rebalance")
    assert (account.positions, bool(statuses(cli)["a"]["paused"])) == ({"KO": 300}, True)
    cli("resume", "--portfolio=a")
    cli("rebalance")
    assert account.positions == {"KO": 300, "AAPL": 50}


@pytest.mark.parametrize(("after", "bought"), [(1, {"AAPL"}), (2, {"AAPL", "KO"})])
def test_a_portfolio_that_is_taken_out_of_the_file_during_a_job_sends_no_further_order(
    cli, account, after, bought
):
    def take_out(_):
        if len(account.orders) == after:
            declare(a=following("a.csv", {"AAPL": 0.5}, starting_cash=20_000))

    two({"AAPL": 0.5}, {"KO": 0.5, "MSFT": 0.25})
    account.after_request = take_out
    assert cli("rebalance").code == cli("rebalance").code == 0
    assert (account.positions.keys(), bool(records()[0]["b"].retired)) == (bought, True)
