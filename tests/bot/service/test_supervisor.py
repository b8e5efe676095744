"""The supervisor's timekeeping and its HTTP server, with stand-ins for the jobs."""

import socket
import time
from threading import Event, Thread

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bot.errors import UsageError
from bot.home import wake_daemon
from bot.portfolios import load_roster
from bot.service import state, supervisor
from bot.service.supervisor import SAFETY, Supervisor, plan_wait
from tests.bot.service.harness import eventually, fetch
from tests.fakes.smtp import free_port


class Rig:
    def __init__(self):
        self.port, self.trades, self.signals, self.skew = free_port(), 0, [], 0
        self.results, self.gate = [], Event()
        self.gate.set()
        self.supervisor = Supervisor(load_roster({"http_port": self.port, "http_names": "Bot.lan, nas"}))

    def run_job(self, job, roster, *_, **arguments):
        if job == "trade":
            self.trades += 1
            self.gate.wait()
            return {"detail": ""} | (
                self.results.pop(0) if self.results else {"status": "not_due", "wait": 3000}
            )
        if job == "check":
            (roster.settings.home / state.PAGE).write_text("<p>page</p>")
        return {"status": "ok", "detail": "", "figures": {"equity_dollars": 5.5, "drawdown_ratio": None}}

    def finished(self, count):
        eventually(lambda: self.supervisor.state.health()["jobs"]["trade"] >= count, 10)


@pytest.fixture
def rig(monkeypatch):
    rig = Rig()
    monkeypatch.setattr(supervisor, "run_job", rig.run_job)
    monkeypatch.setattr(supervisor, "TICK", 0.01)
    monkeypatch.setattr(supervisor, "_clock_skew", lambda: rig.skew)
    monkeypatch.setattr(supervisor.systemd, "notify", rig.signals.append)
    (thread := Thread(target=rig.supervisor.run)).start()
    rig.finished(1)
    yield rig
    rig.gate.set()
    rig.supervisor.stopping.set()
    thread.join()


def test_it_wakes_when_the_job_asks_and_after_a_suspend_or_a_clock_change(rig):
    rig.results = [{"status": "not_due", "wait": 0.05}]
    rig.skew = 8 * 3600
    rig.finished(3)
    rig.skew = -3600
    rig.finished(4)
    time.sleep(0.1)
    assert rig.trades == 4


def test_a_command_during_a_job_brings_one_more(rig, home):
    rig.gate.clear()
    wake_daemon(home)
    eventually(lambda: rig.trades == 2)
    for _ in range(3):
        time.sleep(0.03)
        wake_daemon(home)
    time.sleep(0.1)
    rig.gate.set()
    rig.finished(3)
    time.sleep(0.1)
    assert rig.trades == 3


def test_a_failure_is_unhealthy_and_retried_but_feeds_the_watchdog(rig, home, monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_RETRY", 1)
    rig.results = [{"status": "deferred"}]
    wake_daemon(home)
    rig.finished(2)
    rig.signals.clear()
    assert fetch(rig.port, "/healthz")[0] == 503
    rig.finished(3)
    assert fetch(rig.port, "/healthz")[0] == 200 and "WATCHDOG=1" in rig.signals


def test_a_stuck_supervisor_starves_the_watchdog(rig):
    rig.supervisor.state.expect("trade", -state.SLACK - 1)
    time.sleep(0.05)
    rig.signals.clear()
    time.sleep(0.1)
    assert rig.signals == [] and fetch(rig.port, "/healthz")[0] == 503


def test_an_hours_outage_is_a_handful_of_tries():
    waits = [plan_wait(None, failures) for failures in range(1, 10)]
    assert waits == sorted(waits) and waits[0] >= 10 and sum(waits) > 3600
    assert plan_wait(None, 10**6) == supervisor.LAST_RETRY and plan_wait(5, 9) == 5
    assert (plan_wait(3 * 86400, 0), plan_wait(SAFETY + 60, 0)) == (SAFETY, SAFETY + 60)


def test_it_serves_only_its_own_pages(rig, home):
    status, body, headers = fetch(rig.port, "/?x=1")
    assert (status, body) == (200, "<p>page</p>")
    assert fetch(rig.port, "/", "HEAD")[:2] == (200, "")
    assert fetch(rig.port, "/", **{"If-None-Match": headers["ETag"]})[0] == 304
    for path in ("/daemon.holder", "/dashboard.html", "/../.env", f"{home}/ledger.db", "/healthz/x"):
        assert fetch(rig.port, path)[0] == 404
    assert {fetch(rig.port, "/", method)[0] for method in ("POST", "PUT", "DELETE")} == {405}
    hosts = {
        "localhost:1": 200,
        "[::1]:1": 200,
        "bot.lan": 200,
        "other.example": 403,
        "127.0.0.1.example": 403,
    }
    assert {host: fetch(rig.port, "/", Host=host)[0] for host in hosts} == hosts


def test_prometheus_can_read_the_metrics(rig):
    eventually(lambda: "figures" in rig.supervisor.state.report)
    with socket.create_connection(("127.0.0.1", rig.port)):  # an idle client holds up no other
        families = text_string_to_metric_families(fetch(rig.port, "/metrics")[1])
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert (values["kellybot_equity_dollars"], values["kellybot_healthy"]) == (5.5, 1)
    assert values["kellybot_jobs_total"] >= 1 and "kellybot_drawdown_ratio" not in values


def test_a_busy_port_is_a_clear_error(rig, tmp_path):
    with pytest.raises(UsageError, match=f"port {rig.port}.*KELLYBOT_HTTP_PORT"):
        Supervisor(load_roster({"http_port": rig.port, "home": tmp_path / "other"})).run()
