from datetime import timedelta
from decimal import Decimal
from secrets import token_hex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import text
from sqlalchemy.exc import StatementError

from storage.errors import LedgerError
from storage.ledger.database import DryLedger
from storage.ledger.outbox import Outbox
from storage.ledger.records import EVERY, Pause
from tests.storage.ledger.samples import (
    DAY,
    EQUITY,
    NOW,
    account,
    decision,
    entry,
    fill,
    notice,
    order,
    run,
)


def test_a_commit_is_all_or_nothing(ledger):
    with pytest.raises(LedgerError):
        ledger.commit(run(), account(), entry(), notice(), fill(client_id="no such order"))
    assert (ledger.runs(), ledger.accounts(), ledger.balances("a"), ledger.notices()) == ([], [], {}, [])


def test_times_come_back_aware_and_a_naive_one_is_refused(ledger):
    ledger.commit(run())
    assert ledger.runs()[0].started_at.utcoffset() == timedelta(0)
    with pytest.raises(StatementError):
        ledger.commit(run("r2", started_at=NOW.replace(tzinfo=None)))


def test_a_dry_run_is_kept_apart(ledger):
    DryLedger(ledger.engine).commit(run(dry_run=True), account())
    DryLedger(ledger.engine).commit(EQUITY)
    assert (ledger.last_run("a", "rebalance"), ledger.accounts(), ledger.closes("a")) == (None, [], [])
    assert ledger.last_run("a", "rebalance", dry_run=True).session == DAY


amounts = st.decimals(-(10**12), 10**12, places=9)
words = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(words, amounts, amounts), max_size=6),
    st.dictionaries(words, st.floats(0, 1), max_size=4),
)
def test_any_amount_or_name_survives(ledger, trades, targets):
    key = token_hex(4)
    fills = [
        fill(f"{key}{i}", portfolio=key, client_id=key, symbol=symbol, quantity=quantity, value=value)
        for i, (symbol, quantity, value) in enumerate(trades)
    ]
    ledger.commit(run(key, portfolio=key, targets=targets), order(key, run_id=key), *fills)
    assert ledger.fills(key) == fills
    assert all(isinstance(found.value, Decimal) for found in ledger.fills(key))
    assert ledger.last_run(key, "rebalance").targets == targets


def test_each_channel_has_its_own_queue_from_the_day_it_is_enrolled(ledger):
    outbox = Outbox(ledger)
    ledger.commit(notice("old"))
    outbox.enrol(["slack", "email"])
    ledger.commit(notice("n1"), notice("n2"))
    outbox.enrol(["slack", "late"])
    outbox.postpone("slack", 1, NOW, "down")
    outbox.postpone("email", 2, NOW, "down")
    outbox.settle("slack", [notice("n1")], sent=True)
    states = outbox.channels()
    waiting = {name: [found.id for found in outbox.pending(state)] for name, state in states.items()}
    assert waiting == {"slack": ["n2"], "email": ["n1", "n2"], "late": []}
    assert (states["slack"][2:], states["email"][2:]) == ((0, None, None), (2, NOW, "down"))


def test_a_pause_or_an_alert_is_one_portfolios_or_everyones(ledger):
    ledger.commit(Pause("a", "fell", True), notice(portfolio="a"), notice("n2", key="job"))
    assert (ledger.pause("b"), list(ledger.alerts("b")), len(ledger.alerts("a"))) == (None, ["job"], 2)
    ledger.commit(Pause(EVERY, "by hand"))
    assert ledger.pause("a") == ledger.pause("b") == Pause(EVERY, "by hand")


def test_a_stored_field_that_was_renamed_is_an_error_and_no_default(ledger):
    ledger.commit(run(), decision())
    with ledger.transaction() as connection:
        connection.execute(
            text("UPDATE decisions SET parts = :parts"),
            {"parts": '[{"name": "x", "stakes": {}, "reasons": {}}]'},
        )
    with pytest.raises(LedgerError, match="wrong fields"):
        ledger.decision("r1", scores=False)
