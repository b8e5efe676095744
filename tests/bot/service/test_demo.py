"""The demo, and the two pages that it writes."""

from datetime import date
from pathlib import Path

import pytest

from bot.ledger import open_ledger
from bot.service import demo
from bot.settings import load_settings
from tests.bot.reports.pages import text_of
from tests.storage.ledger import samples


@pytest.fixture
def two_months(monkeypatch):
    monkeypatch.setattr(demo, "START", date(2024, 11, 1))


def test_it_heeds_only_the_home_and_writes_only_its_own_folder(cli, home, monkeypatch, two_months):
    for name, value in {"BROKER": "alpaca", "STRATEGY": "none", "DATABASE_URL": "x", "DRY_RUN": "1"}.items():
        monkeypatch.setenv(f"KELLYBOT_{name}", value)
    first, second = cli("demo", "--json").json, cli("demo", "--json").json
    assert first["synthetic"] and first["holdings"] and first["holdings"] == second["holdings"]
    assert all(path.name.startswith("demo") for path in home.iterdir())

    report, dashboard = (text_of(Path(first[page])) for page in ("report", "dashboard"))
    assert "synthetic market" in report and "synthetic market" in dashboard
    assert f"Return {first['return_with_dividends']:+.1%} equal weight" in report


def test_it_replaces_no_live_record(cli, home):
    with open_ledger(load_settings({"home": home / "demo"})) as ledger:
        ledger.commit(samples.account())
        assert cli("demo").code == 2 and ledger.accounts() == ["a"]


@pytest.mark.slow
def test_the_whole_demo_names_its_strategy_and_finds_no_edge(cli, home):
    result = cli("demo")
    assert result.code == 0 and "synthetic" in result.out and "2024-12-31" in result.out
    report = text_of(home / "demo" / "report.html")
    assert report.startswith("Backtest of ensemble") and "Could be luck" in report
