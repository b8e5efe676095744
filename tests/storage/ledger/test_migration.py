"""Ledgers of every release open whole, and go on as if they had always been of today's format."""

import signal
import subprocess
import sys
from datetime import UTC
from functools import cache
from unittest.mock import ANY, patch

import pytest

from bot.reports.status import read_status
from storage.ledger.backup import BACKUPS, LEDGER_FILE, verify
from tests.rig import AlpacaRig, SharedRig, SimulatorRig
from tests.storage.ledger.released import FILES, install, read_tables
from tests.storage.ledger.released.stories import BLEND, STORIES, write_blend_data

MAIN = ["replayed-blend", "simulator-after-a-split", "alpaca-killed-half-way"]
LATER = ["missed-split-long-ago", "three-portfolios", "twin-after-a-split"]  # of format 0002
RENAMED = {"legs": "trades", "lasting": "permanent", "account": "portfolio"}
KILLED_BEFORE_COMMIT = """
import os, pathlib, signal, sys
from alembic import op
from storage.ledger.engine import open_engine
op.drop_column = lambda *_: os.kill(os.getpid(), signal.SIGKILL)  # late in each migration
open_engine(pathlib.Path(sys.argv[1]), sys.argv[2] or None)
"""


class Alpaca(AlpacaRig):
    def die_after_first_buy(self):
        """Nobody dies where there is no upgrade."""


RIGS = {"simulator": SimulatorRig, "alpaca": Alpaca, "shared": SharedRig}


def outcome(rig):
    found = {"orders": [(o.symbol, o.side, o.filled_quantity) for o in rig.brokers_orders()]}
    for name, portfolio in rig.ledger.named().items():
        status = read_status(rig.ledger, portfolio.id)
        found |= {(name, key): status[key] for key in ("equity", "cash", "not_managed", "paused", "owed")}
        found[name, "held"] = {holding["symbol"]: holding["quantity"] for holding in status["holdings"]}
        found[name, "alerts"] = {alert["key"] for alert in status["alerts"]}
        for row in rig.ledger.closes(portfolio.id):
            found[name, row.day] = [
                round(level, 6) for level in (row.growth, row.total_growth, row.benchmark)
            ]
    return found


@pytest.fixture(scope="module")
def never_upgraded(tmp_path_factory):
    @cache
    def run(story):
        play, broker, settings, _ = STORIES[story]
        with RIGS[broker](tmp_path_factory.mktemp(story) / "home", **settings) as rig:
            list(play(rig))
            return outcome(rig)

    return run


def leave_to_the_release(rig, orders):
    """The story's bot does nothing, but Alpaca gets the orders that the release sent, at their times."""

    def rebalance(weights=None, on=None):
        if weights:
            rig.want(weights)
        if on:
            rig.go_to(on)
        while isinstance(rig, AlpacaRig) and orders and (wait := _seconds_to(orders[0], rig)) < 60:
            order = orders.pop(0)
            amount = {"qty": order["quantity"]} if order["quantity"] else {"notional": order["notional"]}
            rig.sleep(max(wait, 0))
            placed = rig.alpaca.place(
                order["symbol"], order["side"], client_order_id=order["client_id"], **amount
            )
            placed.manual = False

    return patch.multiple(
        rig, create=True, rebalance=rebalance, die_after_first_buy=rebalance, resume=lambda: None
    )


def _seconds_to(order, rig):
    sent = order["sent_at"]
    return (sent.replace(tzinfo=sent.tzinfo or UTC) - rig.alpaca.now).total_seconds()


@pytest.mark.parametrize("name", MAIN)
def test_every_run_order_fill_and_close_is_as_it_was(name, home, url, cli):
    released, before = install(name, home, url), read_tables(home, url)
    status = cli("status", "--json", f"--set=database_url={url or ''}").json
    assert {key: status[key] for key in released} == released
    after = read_tables(home, url)
    for run in after["runs"]:
        run["legs"] = [list(trade.values()) for trade in run["trades"]]
        run["period"] = f"{run['period_start']:%Y-%m}"
    for part in (part for decision in after["decisions"] for part in decision["parts"]):
        assert (part.pop("hold"), part.pop("state")) == (False, None)
    assert all(before[table] for table in ("runs", "orders", "fills", "equity", "scores"))
    for table in before.keys() - {"documents", "alembic_version"}:
        for old, new in zip(before[table], after[table], strict=True):
            assert old == {column: new[column if column in new else RENAMED[column]] for column in old}


@pytest.mark.parametrize("name", LATER)
def test_every_row_of_format_0002_is_as_it_was(name, home, url, cli):
    released, before = install(name, home, url), read_tables(home, url)
    status = cli("status", "--json", f"--set=database_url={url or ''}").json
    for portfolio, was in released.get("portfolios", {"main": released}).items():
        now = status.get("portfolios", {"main": status})[portfolio]
        assert {key: now[key] for key in was} == was
    after = read_tables(home, url)
    for account in before["accounts"]:  # the guesses at the vendor's scale are all that goes
        del account["anchors"]
        account["actions"] = [{k: v for k, v in a.items() if k != "adjustment"} for a in account["actions"]]
    assert all(before[table] for table in ("runs", "orders", "fills", "entries", "equity"))
    for table in before.keys() - {"documents", "alembic_version"}:
        for old, new in zip(before[table], after[table], strict=True):
            assert old == {column: new[column] for column in old}


@pytest.mark.parametrize(
    ("name", "url"),
    [(name, "sqlite") for name in FILES if name != MAIN[0]]
    + [(name, "postgresql") for name in MAIN[1:] + LATER],
    indirect=["url"],
)
def test_it_goes_on_as_if_there_had_been_no_upgrade(name, home, url, never_upgraded):
    story, upgrade = name.split("-", 1)
    play, broker, settings, version = STORIES[story]
    released, orders = install(name, home, url), read_tables(home, url)["orders"]
    with RIGS[broker](home, database_url=url, **settings) as rig:
        events = play(rig)
        with leave_to_the_release(rig, orders):
            assert upgrade in events
        for portfolio, was in released.get("portfolios", {"main": released}).items():
            status = read_status(rig.ledger, rig.portfolio_id(portfolio))
            assert (status["equity"], status["paused"]) == (was["equity"], was["paused"])
        # Format 0001 has no entries, so what it recorded stands, even if news has come since.
        standing = [*(row.day for row in rig.closes), "owed"] if version == "0001" else []
        list(events)
        assert outcome(rig) == never_upgraded(story) | {("main", key): ANY for key in standing}


def test_the_closes_at_which_an_old_split_was_owed_are_worked_out_again(home):
    play, _, _, _ = STORIES["missed"]
    released, orders = install("missed-split-long-ago", home), read_tables(home)["orders"]
    with Alpaca(home) as rig:
        with leave_to_the_release(rig, orders):
            assert "split-long-ago" in play(rig)
        rig.rebalance(on="2024-06-17")
        assert released["return"] == pytest.approx(55_500 / 55_000 * 1.1 - 1)
        assert rig.status["return"] == pytest.approx(1.05 * 1.1 - 1)
        assert "The record was restated from 2024-03-14" in rig.titles("info")


def test_a_replayed_blend_goes_on_and_equals_its_backtest(home, url, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("KELLYBOT_DATABASE_URL", url or "")
    install("replayed-blend", home, url)
    write_blend_data(tmp_path)
    assert cli("replay", "--start=2024-04-04", "--end=2024-05-03", *BLEND).code == 0
    backtest = cli("backtest", "--start=2024-03-01", "--end=2024-05-03", *BLEND, "--json").json
    status = cli("status", "--json").json
    assert [run["date"] for run in cli("history", "--json").json["runs"]] == [
        "2024-03-01",
        "2024-04-01",
        "2024-05-01",
    ]
    assert status["return"] == pytest.approx(backtest["total_return"], abs=1e-6)
    assert status["parts"] == pytest.approx(backtest["parts"], abs=0.05)
    assert cli("compare", "--json").json["gap"] == pytest.approx(0, abs=1e-6)


def test_a_migration_that_is_killed_loses_nothing(home, url, cli):
    released, before = install("alpaca-killed-half-way", home, url), read_tables(home, url)
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_COMMIT, home, url or ""])
    assert (killed.returncode, read_tables(home, url)) == (-signal.SIGKILL, before)
    assert [verify(path) for path in (home / BACKUPS).glob("*.db")] == ([] if url else ["0001"])
    status = cli("status", "--json", f"--set=database_url={url or ''}").json
    assert {key: status[key] for key in released} == released


def test_a_released_backup_restores(home, cli, tmp_path):
    released = install("simulator-after-a-split", tmp_path / "old")
    install("replayed-blend", home)
    assert cli("status", "--json").json["account"] == "replay"
    assert cli("restore", tmp_path / "old" / LEDGER_FILE, "--yes").code == 0
    status = cli("status", "--json").json
    assert {key: status[key] for key in released} == released
    assert verify(tmp_path / "old" / LEDGER_FILE) == "0001"
