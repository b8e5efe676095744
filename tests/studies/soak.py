"""The real daemon through a year of the loopback Alpaca's clock, with a fault in most months.

Three portfolios hold the same stocks in the one account.

Too slow for every run, so pytest collects it only by name: pytest tests/studies/soak.py
"""

import resource
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import pytest

from bot.home import wake_daemon
from storage.ledger.backup import KEPT, verify
from tests.bot.service.harness import SYMBOLS, Daemon, eventually, move_to
from tests.fakes.alpaca import Fill

STAKES = {"a": 20_000, "b": 30_000, "c": 50_000}
UNLIMITED = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)


class Soak:
    def __init__(self, alpaca, market, slack):
        self.alpaca, self.market, self.slack, self.daemon = alpaca, market, slack, None

    def start(self):
        self.daemon = Daemon(TZ="Asia/Tokyo")
        self.daemon.settle()

    def at(self, when):
        move_to(self.alpaca, self.market, when)
        return self.daemon.wake()

    def strike_at_second_order(self, when, strike):
        """After the broker has booked it, and before the job has heard so."""
        second, done = len(self.alpaca.orders) + 2, self.daemon.health()["jobs"]["trade"]

        def hook(_):
            if len(self.alpaca.orders) == second:
                self.alpaca.after_request = None
                strike()

        self.alpaca.after_request = hook
        move_to(self.alpaca, self.market, when)
        wake_daemon(self.daemon.home)
        eventually(lambda: self.alpaca.after_request is None)
        return done + 1

    def fill_disk(self):
        """No process of the daemon's can write a byte to any file."""
        for process in (self.daemon.process, *self.daemon.process.children()):
            process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    def calm(self, when):
        pass

    def job_killed(self, when):
        assert (
            self.daemon.settle(self.strike_at_second_order(when, self.daemon.kill_jobs))["status"] == "failed"
        )

    def daemon_killed(self, when):
        self.strike_at_second_order(when, self.daemon.process.kill)
        self.daemon.wait()
        self.start()

    def daemon_stopped(self, when):
        self.strike_at_second_order(when, self.daemon.process.terminate)
        assert self.daemon.wait() == 0
        self.start()

    def disk_full(self, when):
        assert not self.daemon.settle(self.strike_at_second_order(when, self.fill_disk))["healthy"]
        assert not self.at(when + timedelta(minutes=20))["healthy"]
        self.daemon.process.rlimit(resource.RLIMIT_FSIZE, UNLIMITED)

    def broker_down(self, when):
        self.alpaca.fail("reset", times=None)
        for minutes in (0, 59):
            assert self.at(when + timedelta(minutes=minutes))["status"] == "deferred"
        self.alpaca.heal()

    def slack_down(self, when):
        self.slack.fault = 429
        assert self.at(when)["status"] == "done"
        self.slack.fault = None

    def replies_lost(self, when):
        self.alpaca.fail("504", method="POST", after=True, times=2)
        self.alpaca.set_fill(Fill(fraction="0.4"), times=1)

    def clock_set_back(self, when):
        assert self.at(when)["status"] == "done"
        self.at(when - timedelta(minutes=45))


MONTHS = [
    *(Soak.calm, Soak.daemon_killed, Soak.daemon_stopped, Soak.job_killed, Soak.broker_down, Soak.disk_full),
    *(Soak.slack_down, Soak.replies_lost, Soak.clock_set_back, Soak.job_killed, Soak.disk_full, Soak.calm),
]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_twelve_months(alpaca, market, slack, ledger, home):
    tables = (f"[{name}]\nstarting_cash = {cash}\n" for name, cash in STAKES.items())
    Path("portfolios.toml").write_text("".join(tables))
    soak, memory = Soak(alpaca, market, slack), []
    ledger.engine.dispose()
    move_to(alpaca, market, "2023-12-29 16:30")
    soak.start()
    try:
        for month, fault in enumerate(MONTHS, 1):
            first = date(2024, month, 1)
            before = alpaca.sessions(first - timedelta(days=9), first - timedelta(days=1))
            health = soak.at(before[-1][2] + timedelta(minutes=30))
            # The daemon's own plan, summer time included, must be 10:00 in New York on the first session.
            move_to(alpaca, market, health["next_run"])
            when, (_, opens, _) = alpaca.now, alpaca.sessions(first, first + timedelta(days=9))[0]
            assert when == opens + timedelta(minutes=30)
            fault(soak, when)
            assert soak.at(max(when, alpaca.now))["healthy"], fault.__name__
            assert soak.daemon.get("/")[0] == soak.daemon.get("/metrics")[0] == 200
            memory.append((soak.daemon.process.memory_info().rss / 1e6, soak.daemon.process.num_fds()))
        soak.at("2024-12-30 16:30")
        eventually(lambda: "kellybot_notices_pending 0.0" in soak.daemon.get("/metrics")[1])
    finally:
        assert soak.daemon.stop() == 0
    print("MB and open files, by month:", [(round(size, 1), files) for size, files in memory])

    sessions = [day for day, _, _ in alpaca.sessions(date(2024, 1, 1), date(2024, 12, 30))]
    named = ledger.named()
    assert list(named) == list(STAKES)
    for portfolio in named.values():
        runs = [
            (f"{run.period.start:%Y-%m}", run.state) for run in ledger.runs(portfolio.id) if not run.dry_run
        ]
        assert runs == [(f"2024-{m:02}", "done") for m in range(1, 13)]
        assert [row.day for row in ledger.closes(portfolio.id)] == sessions
    assert len(alpaca.orders) == sum(len(ledger.fills(p.id)) for p in named.values()) <= 36 * len(SYMBOLS) + 1
    balances = [ledger.balances(alpaca.account_id)[portfolio.id] for portfolio in named.values()]
    assert sum((Counter(balance.shares) for balance in balances), Counter()) == alpaca.positions
    assert sum(balance.cash for balance in balances) == alpaca.cash
    assert alpaca.lowest_cash >= 0 and alpaca.oversells == []
    assert len([verify(file) for file in (home / "ledger.db", *home.glob("backups/*.db"))]) == 1 + KEPT
    assert set(ledger.alerts()) <= {"drawdown"}

    expected = {": done": 36, "Dry run": 36, "failing": 4, "working again": 4, "unavailable": 1, "is back": 1}
    assert {words: len(slack.titled(words)) for words in expected} == expected
    # The last restart is in March.
    assert max(memory)[0] <= 68 and memory[-1][0] - memory[3][0] < 2 and memory[-1][1] <= memory[3][1] + 2
