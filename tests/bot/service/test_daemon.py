"""The real daemon, as a process."""

import json
import socket
import tempfile
from pathlib import Path

import pytest

from tests.bot.service.harness import SYMBOLS, Daemon, eventually
from tests.fakes import slack as fake_slack
from tests.fakes import smtp as fake_smtp
from tests.fakes.alpaca import NEVER, Fill

LEAKY = """
import os
from strategies.equal import Equal

class Leaky(Equal):
    def select(self, view, previous):
        if os.path.exists("leak"):
            raise RuntimeError([v for k, v in os.environ.items() if k.startswith(("APCA", "KELLYBOT"))])
        return super().select(view, previous)
"""


@pytest.fixture
def systemd(monkeypatch):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        listener.bind(f"{folder}/notify")
        listener.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        yield lambda: listener.recv(4096).decode()


@pytest.mark.slow
def test_it_trades_reports_and_obeys_commands(cli, alpaca, slack, systemd, monkeypatch):
    with Daemon(KELLYBOT_HEARTBEAT_URL=slack.url, TZ="Asia/Tokyo") as daemon:
        assert systemd() == "READY=1"
        eventually(lambda: systemd() == "WATCHDOG=1")
        assert daemon.settle()["status"] == "done"
        assert (len(alpaca.orders), len(slack.texts), slack.pings) == (len(SYMBOLS), 1, 1)
        assert "2024-03-01 16:30" in daemon.get("/")[1]
        assert f"kellybot_holdings {len(SYMBOLS)}.0" in daemon.get("/metrics")[1]
        assert not [m.path for m in daemon.process.memory_maps() if "numpy" in m.path or "pandas" in m.path]
        assert daemon.process.memory_info().rss < 68e6

        monkeypatch.setenv("KELLYBOT_HTTP_PORT", str(daemon.port))
        assert cli("health").code == 0
        with Daemon() as second:
            assert second.wait() == 1
        assert f"process {daemon.process.pid} " in " ".join("".join(second.log).split())

        assert len(cli("status", "--json").json["holdings"]) == len(SYMBOLS)
        cli("pause")
        assert daemon.settle(trades=2)["status"] == "paused"
        assert "<b>Paused.</b>" in daemon.get("/")[1]
        assert daemon.stop() == 0
    run = cli("history", "--json").json["runs"][0]["id"]
    assert any(json.loads(line).get("run") == run for line in daemon.log)
    assert all(json.loads(line)["timestamp"] for line in daemon.log)
    assert cli("health").code == 1


def test_sigterm_in_mid_rebalance_stops_cleanly_and_nothing_is_sent_twice(cli, alpaca, slack):
    alpaca.set_fill(NEVER)
    with Daemon() as daemon:
        eventually(lambda: len(alpaca.orders) >= 2)
        jobs = daemon.process.children()
        assert daemon.stop() == 0
    assert not any(job.is_running() for job in jobs) and "Traceback" not in "".join(daemon.log)
    assert cli("status", "--json").json["alerts"] == []
    alpaca.set_fill(Fill())
    for order in list(alpaca.open_orders):
        alpaca.fill(order)
    assert cli("rebalance", "--json").json["status"] == "done"
    assert sorted(order.symbol for order in alpaca.orders) == list(SYMBOLS)


@pytest.mark.slow
def test_a_hung_job_is_killed_at_its_deadline_with_an_alert(alpaca, slack):
    alpaca.fail("silence", path="/v2/clock", times=None)
    with Daemon(KELLYBOT_JOB_DEADLINE="1") as daemon:
        assert daemon.settle()["status"] == "failed"
        assert daemon.get("/healthz")[0] == 503
    (alert,) = slack.texts
    assert "deadline" in alert


@pytest.mark.slow
def test_planted_secrets_reach_no_log_page_notice_or_backup(cli, alpaca, slack, smtp, home, monkeypatch):
    Path("leaky.py").write_text(LEAKY)
    Path("leak").touch()
    heartbeat = "planted-heartbeat-0123456789"
    monkeypatch.setenv("KELLYBOT_STRATEGY", "leaky.py:Leaky")
    monkeypatch.setenv("KELLYBOT_HEARTBEAT_URL", f"http://127.0.0.1:{fake_smtp.free_port()}/{heartbeat}")
    monkeypatch.setenv("KELLYBOT_NOTIFY_URLS", f"{smtp.url} {smtp.url.replace('bot:', 'bot:wrong-')}")
    seen = [str(cli("doctor", "--notify", "--set", "http_port=0")), str(cli("rebalance"))]
    with Daemon(KELLYBOT_LOG_LEVEL="debug") as daemon:
        assert daemon.settle()["status"] == "failed"
        seen += [daemon.get(path)[1] for path in ("/", "/healthz", "/metrics")]
        Path("leak").unlink()
        seen += [" ".join(daemon.process.cmdline()), str(daemon.wake()), daemon.get("/")[1]]
    assert [len(slack.titled(words)) for words in ("failing", "working again", ": done")] == [1, 1, 1]
    assert "[hidden]" in slack.titled("failing")[0] and list(home.glob("backups/*.db"))
    seen += [*daemon.log, *slack.texts, *(mail.get_body().get_content() for mail in smtp.mails)]
    seen += [file.read_text("latin-1") for file in home.rglob("*") if file.is_file()]
    for secret in (alpaca.key, alpaca.secret, fake_slack.TOKEN, fake_smtp.PASSWORD, heartbeat):
        assert not [text for text in seen if secret in text]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"APCA_API_SECRET_KEY": "an-old-secret"}, "does not accept the keys"),
        ({"KELLYBOT_STRATEGY": "ensembel"}, "Did you mean ensemble?"),
        ({"KELLYBOT_KELLY_FRACTOIN": "0.5"}, "Did you mean KELLYBOT_KELLY_FRACTION?"),
        ({"KELLYBOT_NOTIFY_URLS": "me@example.com"}, "KELLYBOT_NOTIFY_URLS"),
    ],
)
def test_bad_settings_or_keys_exit_2_with_the_cause(alpaca, variables, cause):
    with Daemon(**variables) as daemon:
        assert daemon.wait() == 2
    said = " ".join("".join(daemon.log).split())
    assert cause in said and "Traceback" not in said and alpaca.writes == []


@pytest.mark.slow
def test_a_portfolio_that_kills_its_job_stops_no_other_and_the_file_is_read_again(alpaca, ledger):
    Path("fatal.py").write_text(LEAKY.replace('if os.path.exists("leak")', "if os._exit(1)"))
    tables = '[fatal]\nstrategy = "fatal.py:Leaky"\nstarting_cash = 1000\n[sound]\nstarting_cash = 2000\n'
    Path("portfolios.toml").write_text(tables)
    with Daemon() as daemon:
        assert daemon.settle()["status"] == "failed"
        daemon.wake()
        assert len(ledger.fills(ledger.named()["sound"].id)) == len(alpaca.orders) == len(SYMBOLS)
        Path("portfolios.toml").write_text("[sound]")
        eventually(lambda: daemon.health()["healthy"])
        assert ledger.named()["fatal"].retired
        Path("portfolios.toml").write_text("[sound")
        eventually(lambda: "portfolios" in ledger.alerts())
        assert not ledger.named()["sound"].retired
