import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from broker.alpaca import AlpacaBroker
from broker.base import AccessDenied, BrokerUnavailable
from tests.fakes.alpaca import FAULTS, QUICK_FAULTS


@pytest.mark.parametrize("kind", FAULTS)
def test_a_read_survives_a_fault(alpaca, kind):
    alpaca.set_position("AAPL", 3)
    alpaca.fail(kind)
    assert alpaca.broker(timeout=0.3).positions()["AAPL"].quantity == 3
    assert {request.path for request in alpaca.requests} == {"/v2/positions"}


@pytest.mark.parametrize("kind", QUICK_FAULTS)
def test_an_outage_backs_off_and_gives_up(alpaca, broker, kind):
    start = alpaca.timestamp()
    alpaca.fail(kind, times=None)
    with pytest.raises(BrokerUnavailable):
        broker.positions()
    assert len(alpaca.requests) == 4
    assert 3 <= alpaca.timestamp() - start < 10


def test_a_server_that_is_gone_is_unavailable(alpaca, broker):
    broker.clock()
    alpaca.close()
    with pytest.raises(BrokerUnavailable, match="could not be reached"):
        broker.clock()


@pytest.mark.parametrize("secret", ["wrong-secret", "wrong\nsecret", "wrong\u2019secret"])
def test_wrong_keys_give_one_message_without_them(alpaca, secret):
    with pytest.raises(AccessDenied, match=r"APCA_API_KEY_ID and APCA_API_SECRET_KEY") as denied:
        AlpacaBroker(alpaca.key, secret, alpaca.url, alpaca.url).account()
    shown = "".join(traceback.format_exception(denied.value))
    assert "wrong" not in str(denied.value)
    assert secret not in shown
    assert alpaca.key not in shown
    assert len(alpaca.requests) <= 1


def test_a_burst_is_not_slowed_and_a_long_run_stays_under_the_limit(alpaca, broker):
    alpaca.rate_limit = 200
    times = []
    alpaca.on_request = lambda _: times.append(alpaca.timestamp())
    for _ in range(420):
        broker.clock()
    assert times[150] == times[0]
    assert all(later - earlier >= 60 for earlier, later in zip(times, times[200:], strict=False))
    assert times[-1] - times[0] <= 125
    assert alpaca.rate_limited == 0


def test_an_allowance_spent_by_others_is_waited_out(alpaca, broker):
    alpaca.rate_limit = 10
    alpaca.set_time("2024-03-01 10:00:45")
    for _ in range(10):
        alpaca.broker().clock()
    assert f"{broker.clock().now:%M:%S}" == "01:00"
    assert alpaca.rate_limited == 1


def test_the_last_request_of_an_allowance_is_noticed_without_a_429(alpaca, broker):
    alpaca.rate_limit = 10
    for _ in range(9):
        alpaca.broker().clock()
    broker.clock()
    assert f"{broker.clock().now:%M:%S}" == "01:00"
    assert alpaca.rate_limited == 0


def test_importing_the_adapter_does_not_import_pandas():
    code = "import sys, broker.alpaca; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
