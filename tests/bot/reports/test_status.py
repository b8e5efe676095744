"""What `status`, `history`, the page, /healthz and /metrics say of portfolios, read without a browser."""

import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

from bot.reports.dashboard import write_dashboard
from bot.reports.standing import benchmark_name
from bot.service.jobs.report import report
from bot.service.state import State
from bot.service.web import render_metrics
from bot.settings import load_settings
from bot.trading.manual import start_flatten
from storage.ledger.records import EVERY, Pause, Version
from storage.market.synthetic import InMemory
from tests.bot.reports.pages import charts_of, text_of
from tests.fakes.alpaca import NEVER, Fill
from tests.rig import steady_market
from tests.storage.ledger import samples

HALVES = {"AAPL": 0.5, "KO": 0.5}
CLOSED = {"status": "market_closed", "detail": ""}
PAGE = Path("page.html")


def page(ledger):
    write_dashboard(PAGE, ledger)
    return text_of(PAGE)


@pytest.fixture
def two(ledger):
    """`trend` is up 20% and in its second version; `plain` is down 10%."""
    versions = [
        Version(1, date(2024, 5, 1), "t.py:T", []),
        Version(2, samples.DAY, "t.py:T", ["top_n: 5 to 9"]),
    ]
    ledger.commit(samples.account())
    for name, growth, own in (("trend", 1.2, versions), ("plain", 0.9, versions[:1])):
        ledger.commit(
            replace(samples.portfolio(), id=name, name=name, versions=own, retired=None),
            replace(samples.EQUITY, portfolio=name, growth=growth, total_growth=growth),
            samples.entry(name, portfolio=name, shares=Decimal(0), cash=Decimal(str(1000 * growth))),
            samples.run(name, portfolio=name, state="done", version=len(own)),
        )
    return ledger


def test_status_and_history_of_several_and_of_one(cli, two):
    found = cli("status", "--json").json["portfolios"]
    assert {name: (s["portfolio"], s["equity"], s["version"]) for name, s in found.items()} == {
        "trend": ("trend", 1200, 2),
        "plain": ("plain", 900, 1),
    }
    assert {"strategy", "next_rebalance", "verdict", "edge", "expected"} <= found["trend"].keys()
    assert cli("status", "--portfolio", "Trend", "--json").json == found["trend"]
    assert "trend $1,200 +20.0%" in " ".join(cli("status").out.split())
    for command in ("status", "history"):
        assert "Version 2, since 2024-06-03: top_n: 5 to 9" in cli(command, "--portfolio", "trend").out
    assert [run["id"] for run in cli("history", "--json").json["portfolios"]["plain"]["runs"]] == ["plain"]
    assert "It has: trend, plain." in cli("status", "--portfolio", "trned").err


def test_the_page_compares_them_marks_versions_and_says_a_common_pause_once(cli, two):
    two.commit(Pause(EVERY, "Paused by `kellybot pause`"))
    assert cli("dashboard", PAGE).code == 0 and cli("dashboard", "ledger.db").code == 2
    overview = text_of(PAGE).partition("Alerts and notices")[0].partition("Runs")[0]
    assert overview.count("Paused. You ran kellybot pause") == 1 and "Paused by" not in overview
    comparison, growth, *_ = charts_of(PAGE)
    assert {line["name"]: line["y"] for line in comparison["data"][:2]} == {"trend": [0.2], "plain": [-0.1]}
    assert [(mark["x0"], mark["label"]["text"]) for mark in growth["layout"]["shapes"]] == [
        ("2024-06-03", "v2")
    ]


def test_a_portfolio_that_fails_before_it_has_a_record_alarms_no_other(cli, two):
    Path("portfolios.toml").write_text('[trend]\n[plain]\n[new]\nstrategy = "equal"\n')
    two.commit(samples.notice(key="failed:new"))
    found = cli("status", "--json").json["portfolios"]
    assert {name: len(status["alerts"]) for name, status in found.items()} == {
        "trend": 0,
        "plain": 0,
        "new": 1,
    }
    assert cli("status", "--portfolio", "new", "--json").json["strategy"] == "equal"


def test_metrics_are_labelled_by_portfolio(two):
    metrics = render_metrics(State(report=report(load_settings(), CLOSED, [], ping=False))).decode()
    assert 'kellybot_equity_dollars{portfolio="trend"} 1200.0' in metrics
    assert 'kellybot_equity_dollars{portfolio="plain"} 900.0' in metrics


def test_a_rebalance_under_way_and_then_partial(on_alpaca):
    rig = on_alpaca()
    rig.want(HALVES)
    rig.set_fill(NEVER, "KO")
    rig.set_fill(Fill(after=7), "AAPL")
    rig.trader().advance()
    rig.sleep(7)
    rig.trader().advance()
    state = State(CLOSED, report(rig.settings, CLOSED, [], ping=False), trading=True)
    assert state.health()["status"] == "working" and state.health()["healthy"]
    text = page(rig.ledger)
    for said in (state.health()["detail"], text):
        assert "is under way. 1 of 2 trades filled, 1 order open at the broker" in said
    assert "buy AAPL $50,000.00 $50,000.00 250 $200.00 filled 10:00:07" in text
    assert "buy KO $50,000.00 - - $50.00 open" in text and "$100,000.00 50.0% in cash" in text

    rig.rebalance(on="2024-03-01 16:05")
    assert "is partial. 1 of 2 trades filled. Left for later: KO." in page(rig.ledger)


def test_old_prices_raise_an_alert_that_ends_with_them(on_alpaca):
    rig = on_alpaca(market=steady_market(end=date(2024, 3, 5)))
    rig.rebalance(HALVES)
    rig.set_price("AAPL", 220)
    rig.rebalance(on="2024-03-21")
    report(rig.settings, CLOSED, [], ping=False)
    text = page(rig.ledger)
    assert len(rig.alerts) == 1 and "Total return +0.0% to the close of 2024-03-05" in text
    assert "Equity $105,000.00 0.0% in cash, as of 2024-03-21 10:00" in text

    rig.source = InMemory(steady_market())
    rig.rebalance()
    report(rig.settings, CLOSED, [], ping=False)
    assert not rig.alerts


def test_a_preview_hides_no_real_order_and_a_flatten_leaves_no_target(on_alpaca):
    rig = on_alpaca()
    rig.alpaca.set_position("TSLA", 3)
    rig.rebalance(HALVES)
    rig.dry_run({"MSFT": 1}, force=True)
    text = page(rig.ledger)
    assert "Preview for 2024-03-01" in text and "rebalance, done, 2 orders" in text
    assert "leaves alone and does not count: 3 TSLA" in text and "with $100,000.00" in text

    start_flatten(rig.trader())
    rig.rebalance()
    assert "It holds only cash" in page(rig.ledger) and rig.status["targets"] == {}


def test_a_replayed_record_can_be_seen_after_a_live_one_has_followed_it(cli, ledger):
    for account in ("replay", "simulated"):
        portfolio = replace(samples.portfolio(), id=account, account=account, retired=None)
        ledger.commit(replace(samples.account(), id=account), portfolio)
    ledger.commit(replace(samples.EQUITY, portfolio="replay", total_growth=1.5))
    assert "--account replay" in " ".join(cli("status").out.split())
    assert "Total return +50.0%" in page(ledger).rpartition("main (replay)")[2]


def test_a_mixed_benchmark_reads_as_one():
    assert list(map(benchmark_name, ("QQQ", "SPY:0.6,AGG:0.4"))) == ["QQQ", "60% SPY + 40% AGG"]


def test_neither_status_nor_the_report_job_imports_pandas():
    script = (
        "import sys, bot.cli.status; assert 'numpy' not in sys.modules;"
        "import bot.service.jobs.report; assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
