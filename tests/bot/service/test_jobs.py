"""The jobs, called directly at the times when the daemon would run them."""

from datetime import datetime

import pytest

from bot.portfolios import load_roster
from bot.service.jobs.report import report
from bot.service.jobs.trade import trade
from bot.settings import load_settings
from tests.bot.service.harness import SYMBOLS, move_to
from tests.fakes.alpaca.market import as_moment


@pytest.fixture
def at(alpaca, market):
    def work(when, **flags):
        move_to(alpaca, market, when)
        return trade(load_roster(flags))

    return work


def titles(ledger, kind):
    return [notice.title for notice in ledger.notices() if notice.kind == kind]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("2024-03-01 09:45", "2024-03-01 10:00"),
        ("2024-03-01 10:00", "2024-03-01 16:30"),
        ("2024-03-01 16:10", "2024-03-01 16:30"),
        ("2024-03-08 16:30", "2024-03-11 10:00"),  # the clocks change in between
        ("2024-03-28 17:00", "2024-04-01 10:00"),  # Good Friday
        ("2024-07-03 11:00", "2024-07-03 13:30"),  # an early close
        ("2024-03-04 17:00", "2024-03-06 10:00"),  # closed at short notice
    ],
)
def test_it_next_wakes_at_the_trade_time_or_after_the_close(cli, at, alpaca, now, expected):
    alpaca.close_day("2024-03-05")
    cli("pause")
    result = at(now)
    assert datetime.fromisoformat(result["next_run"]) == as_moment(expected)
    assert result["wait"] == (as_moment(expected) - as_moment(now)).total_seconds()


def test_a_flatten_waits_only_for_the_open(cli, at, alpaca):
    at("2024-03-01 10:00")
    alpaca.set_time("2024-03-01 17:00")
    cli("flatten", "--yes")
    assert datetime.fromisoformat(at("2024-03-01 17:01")["next_run"]) == as_moment("2024-03-04 09:30")
    at("2024-03-04 09:30")
    assert alpaca.positions == {}


def test_one_preview_the_evening_before_and_then_the_real_thing(at, alpaca, ledger):
    for when in ("03-01 10:00", "03-27 16:30", "03-28 16:10"):
        at(f"2024-{when}")
    assert not any(run.dry_run for run in ledger.runs())
    for when in ("03-28 16:30", "03-30 12:00", "04-01 09:00", "04-01 09:45"):
        at(f"2024-{when}")
        assert [str(run.session) for run in ledger.runs() if run.dry_run] == ["2024-04-01"]
    assert len(alpaca.orders) == len(SYMBOLS)
    assert at("2024-04-01 10:00")["status"] == "done"
    assert [(f"{run.period.start:%Y-%m}", run.dry_run) for run in ledger.runs()] == [
        *(("2024-03", False), ("2024-04", True), ("2024-04", False))
    ]
    assert str(ledger.closes(alpaca.account_id)[-1].day) == "2024-03-28"


def test_a_dry_daemon_plans_once_a_period_and_leaves_the_real_run_due(at, alpaca, slack):
    moments = ("03-01 10:00", "03-01 16:30", "03-15 10:00", "03-28 16:30", "04-01 10:00")
    results = [at(f"2024-{when}", dry_run=True) for when in moments]
    assert [result["status"] for result in results] == ["planned", "not_due", "not_due", "planned", "not_due"]
    report(load_settings(), results[-1], [], ping=False)
    assert len(slack.titled("Dry run")) == len(slack.texts) == 2 and alpaca.writes == []
    assert "Would buy" in slack.texts[0] and "Bought" not in slack.texts[0]
    assert at("2024-04-01 10:01")["status"] == "done"


def test_after_three_months_down_one_alert_one_rebalance_one_recovery(at, ledger):
    for when in ("03-01 10:00", "06-04 20:00", "06-05 08:00", "06-05 10:00", "06-05 16:30"):
        at(f"2024-{when}")
    assert [f"{run.period.start:%Y-%m}" for run in ledger.runs() if not run.dry_run] == ["2024-03", "2024-06"]
    assert [title for title in titles(ledger, "alert") if "overdue" in title] == ["The rebalance is overdue"]
    assert "The rebalance is no longer overdue" in titles(ledger, "recovery")


def test_a_pause_is_not_overdue_and_gets_no_preview(cli, at, ledger):
    at("2024-03-01 10:00")
    cli("pause")
    assert at("2024-04-03 20:00")["status"] == "paused"
    assert "overdue" not in ledger.alerts() and len(ledger.runs()) == 1


def test_an_outage_is_one_alert_and_one_recovery_and_stops_the_heartbeat(at, alpaca, slack, monkeypatch):
    monkeypatch.setattr("broker.alpaca.api.TRIES", 1)
    monkeypatch.setenv("KELLYBOT_HEARTBEAT_URL", slack.url)
    alpaca.fail("reset", times=None)
    for minute in (0, 20, 59):
        assert report(load_settings(), at(f"2024-03-01 10:{minute:02}"), [], ping=True)["status"] == "ok"
    assert (len(slack.texts), len(slack.titled("unavailable")), slack.pings) == (1, 1, 0)
    alpaca.heal()
    report(load_settings(), at("2024-03-01 11:00"), [], ping=True)
    assert (len(slack.texts), len(slack.titled("is back")), slack.pings) == (3, 1, 1)


def test_a_broken_ledger_still_gives_one_alert_and_one_recovery(at, slack, home):
    good = at("2024-03-01 10:00")
    report(load_settings(), good, [], ping=False)
    sound = (home / "ledger.db").read_bytes()
    (home / "ledger.db").write_bytes(b"garbage" * 1000)
    failed, told = {"status": "failed", "detail": "The ledger cannot be used."}, []
    for _ in range(3):
        told = report(load_settings(), failed, told, ping=False)["told"]
    assert "not a database" in (home / "dashboard.html").read_text()
    (home / "ledger.db").write_bytes(sound)
    for result in (failed, good, good):
        told = report(load_settings(), result, told, ping=False)["told"]
    assert [text.partition(":")[0] for text in slack.texts[1:]] == ["Kellybot alert", "Kellybot recovered"]


def test_a_failing_backup_holds_up_no_notice(at, slack, home):
    done, told = at("2024-03-01 10:00"), []
    (home / "backups").touch()
    for _ in range(2):
        told = report(load_settings(), done, told, ping=False)["told"]
    assert (len(slack.titled("Rebalance")), len(slack.titled("failing")), len(slack.texts)) == (1, 1, 2)
