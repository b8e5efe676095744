"""One contract for the ledger and for a backtest's journal in memory."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal as D
from random import Random

import pytest
from msgspec.structs import replace

from storage.ledger.journal import MemoryJournal
from storage.ledger.records import EVERY, USER, Balance, Pause, Resume
from tests.storage.ledger.samples import DAY, EQUITY, account, decision, entry, notice, order, portfolio, run


@pytest.fixture
def journals(ledger):
    return ledger, MemoryJournal()


def test_every_record_comes_back_as_it_went_in(journals):
    for journal in journals:
        journal.commit(run(), decision(), order(), entry(), EQUITY, account(), portfolio(), notice())
        assert [journal.last_run("a", "rebalance")] == journal.unfinished_runs("a") == [run()]
        assert [journal.decision("r1")] == journal.decisions_of("a", 3) == [decision()]
        assert journal.orders("r1") == journal.unsettled_orders("a") == [order()]
        assert journal.find_orders(["c1", "other"]) == {"c1": order()}
        assert (journal.entries("a", DAY), journal.closes("a")) == ([entry()], [EQUITY])
        assert (journal.account_state("a"), journal.portfolios("a")) == (account(), [portfolio()])
        assert journal.alerts("a") == {"outage:broker": notice()}


def test_a_second_commit_updates_in_place_and_keeps_the_order(journals):
    later = replace(EQUITY, day=DAY + timedelta(days=1))
    for journal in journals:
        journal.commit(run(), run("r2"), order(), order("c2"), order("c3"), notice(), EQUITY, later)
        journal.commit(run(state="done"), order(status="filled"), order("c3", status="abandoned"))
        journal.commit(notice(resolved=True), replace(EQUITY, growth=2.0, benchmark=None))
        assert journal.last_run("a", "rebalance") == run("r2") and journal.unfinished_runs("a") == [run("r2")]
        assert [found.status for found in journal.orders("r1")] == ["filled", "open", "abandoned"]
        assert [found.client_id for found in journal.unsettled_orders("a")] == ["c2", "c3"]
        assert [(row.growth, row.benchmark) for row in journal.closes("a")] == [(2.0, None), (1.1, 0.9)]
        assert (journal.alerts("a"), journal.closes("a", 1)) == ({}, [later])


def test_the_later_pause_holds(journals):
    for journal in journals:
        journal.commit(Pause("a", "fell", True))
        journal.commit(Pause(EVERY, "by hand"))
        assert journal.pause("a").reason == "by hand"
        journal.commit(Pause("a", "flatten"))
        assert journal.pause("a").reason == "flatten"
        journal.commit(Resume("a"))
        assert journal.pause("a").reason == "by hand"
        journal.commit(Resume(EVERY))
        assert journal.pause("a") is None


@pytest.mark.parametrize("seed", range(3))
def test_balances_are_the_sums_of_the_entries_however_often_each_is_heard_of(journals, seed):
    pick = Random(seed)
    entries = [
        entry(
            f"s{n}",
            portfolio=pick.choice(["a", USER]),
            day=DAY - timedelta(days=pick.randrange(5)),
            kind=pick.choice(["trade", "split"]),
            symbol=pick.choice(["KO", "AAPL"]),
            shares=pick.choice([D("0.000000001"), D("-0.000000001"), D(7), D(-7)]),
            cash=D(pick.randrange(-(10**14), 10**14)) / 100,
        )
        for n in range(30)
    ]
    expected = defaultdict(Balance)
    for owner in ("a", USER):
        own = [found for found in entries if found.portfolio == owner]
        sums = {s: sum(found.shares for found in own if found.symbol == s) for s in ("KO", "AAPL")}
        expected[owner] = Balance(sum(found.cash for found in own), {s: n for s, n in sums.items() if n})
    for journal in journals:
        for first in range(0, 30, 5):
            journal.commit(*entries[max(first - 3, 0) : first + 5], entries[first])
        journal.balances("a")["a"].shares.clear()
        assert journal.balances("a") == expected
    for kinds in (None, ["split"]):
        for since in (date.min, DAY - timedelta(days=2)):
            assert journals[0].entries("a", since, kinds) == journals[1].entries("a", since, kinds) != []


def test_errors_since_the_last_trade_before_a_day(journals):
    days = [DAY + timedelta(days=n) for n in range(5)]
    errors = [entry(f"e{n}", kind="error", day=day) for n, day in enumerate(days)]
    others = [entry("theirs", kind="error", portfolio="b"), entry("t", portfolio="b", day=days[3])]
    for journal in journals:
        journal.commit(*errors, *others, entry("t1", day=days[1]), entry("t4", day=days[4]))
        assert journal.errors_since_trade("a", "a", days[1]) == errors
        assert journal.errors_since_trade("a", "a", days[4]) == errors[2:]
