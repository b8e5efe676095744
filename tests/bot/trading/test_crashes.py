"""Wherever the process dies, the next start ends with the holdings of an undisturbed run.

A quick run crashes at a sample of the moments. CRASH_STRIDE=1 crashes at every one.
"""

import os
import signal
import subprocess
import sys
from itertools import count

import pytest

from storage.market.synthetic import write_folder
from tests.fakes.alpaca import Fill
from tests.rig import AlpacaRig, Fuse, SharedRig, SimulatorRig, overlapping

MARCH = {"AAPL": 0.5, "MSFT": 0.5}
APRIL = {"MSFT": 0.2, "KO": 0.5, "TSLA": 0.3}
UNDISTURBED = {"MSFT": 50, "KO": 1000, "TSLA": 120}


@pytest.mark.parametrize("kind", [AlpacaRig, SimulatorRig])
def test_a_crash_at_every_commit_and_around_every_broker_call(kind, tmp_path):
    crashes, fuse = 0, Fuse(0)
    while fuse.count >= fuse.blow_at:
        with kind(tmp_path / f"home{crashes}") as rig:
            rig.rebalance(MARCH)
            rig.set_fill(Fill(after=0.2))
            rig.want(APRIL)
            rig.go_to("2024-04-01")
            fuse = Fuse(1 + crashes * int(os.environ.get("CRASH_STRIDE", 5)))
            crashes += fuse.run(rig) is None
            assert rig.rebalance().status in ("done", "not_due")
            assert rig.positions == rig.book.holdings == UNDISTURBED, f"after moment {fuse.blow_at}"
            assert rig.book.cash == rig.cash == rig.lowest_cash == 0
            assert len(rig.ledger.fills(rig.book.account)) == 6
            assert len(rig.titles("run")) == 2
    assert fuse.count > 80


@pytest.mark.slow
def test_three_portfolios_that_trade_against_each_other_in_one_account(tmp_path):
    march = {"a": {"AAPL": 1}, "b": {"KO": 1}, "c": {"AAPL": 0.5, "KO": 0.5}}
    april = {"a": {"KO": 1}, "b": {"AAPL": 1}, "c": {"AAPL": 0.25}}
    undisturbed = {"a": ({"KO": 400}, 0), "b": ({"AAPL": 150}, 0), "c": ({"AAPL": 50}, 30_000)}
    for moment in count(1, int(os.environ.get("CRASH_STRIDE", 37))):
        with SharedRig(tmp_path / f"home{moment}") as rig:
            for name in rig.turns():
                rig.rebalance(march[name])
                rig.want(april[name])
            rig.set_fill(Fill(after=0.2))
            rig.go_to("2024-04-01")
            fuse = Fuse(moment)
            if all(fuse.run(rig) for _ in rig.turns()):
                break
            rig.names = rig.names[::-1]  # another may now come first
            for name in rig.turns():
                assert rig.rebalance().status in ("done", "not_due")
                assert (rig.balance.shares, rig.balance.cash) == undisturbed[name], f"after moment {moment}"
            assert (rig.positions, rig.cash, len(rig.alpaca.orders)) == ({"KO": 400, "AAPL": 200}, 40_000, 10)
            assert not overlapping(rig)
    assert moment > 200


def test_a_real_kill_9_in_mid_rebalance(on_alpaca, tmp_path):
    rig = on_alpaca()
    rig.rebalance(MARCH)
    rig.want(APRIL)
    rig.go_to("2024-04-01")
    write_folder(rig.market, tmp_path / "data")
    command = [sys.executable, "-m", "bot", "rebalance", "--data", tmp_path / "data", "--strategy", "weights"]
    command += ["--set", f"weights={rig.weights}", "--set", "cash_buffer=0"]
    environment = os.environ | rig.alpaca.env()

    def kill_once_the_first_buy_is_booked(request):
        if request.method == "POST" and request.body["side"] == "buy":
            rig.alpaca.after_request = None
            os.kill(process.pid, signal.SIGKILL)

    rig.alpaca.after_request = kill_once_the_first_buy_is_booked
    process = subprocess.Popen(command, env=environment)
    assert process.wait(120) == -signal.SIGKILL
    assert subprocess.run(command, env=environment, timeout=120).returncode == 0
    assert rig.positions == rig.book.holdings == UNDISTURBED
    assert len(rig.alpaca.orders) == 6
