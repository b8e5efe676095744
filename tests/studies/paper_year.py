"""The default strategy through a year of real prices, run by the real daemon at the loopback Alpaca.

The account has the recorded asset list, pays each dividend three weeks late with no `qty`, charges fees,
and ignores the splits and spin-offs that it announces. Run it by name: pytest -s tests/studies/paper_year.py
"""

import json
from datetime import date, timedelta

import pytest

from bot.reports.status import read_status
from storage.market.files.source import Files
from tests.bot.service.harness import Daemon
from tests.conftest import REFERENCE
from tests.fakes.alpaca import FakeAlpaca
from tests.real_prices import AsTraded

START, END = date(2024, 1, 2), date(2024, 12, 31)


def test_twelve_months(real_data, ledger, slack, monkeypatch):
    prices = AsTraded(Files(real_data).load(None, START - timedelta(days=200), END))
    (recorded,) = json.loads(next(REFERENCE.glob("alpaca/recordings/*/assets--*")).read_text())
    with FakeAlpaca(f"{START} 09:00") as alpaca:
        alpaca.other_assets, alpaca.charges_fees = json.loads(recorded["body"]), True
        for split in prices.market.splits:
            alpaca.announce_split(split.symbol, split.day, split.ratio)
        for name, value in (alpaca.env() | {"KELLYBOT_DATA": str(real_data)}).items():
            monkeypatch.setenv(name, value)
        for symbol in prices.market.symbols:
            alpaca.set_closes(symbol, prices.market.days, prices.closes(symbol))
        ever_held = set()
        ex_dates = {(split.symbol, split.day) for split in prices.market.splits}
        alpaca.set_prices(prices.on(START, "open"))
        with Daemon() as daemon:
            daemon.settle()
            sessions = [
                day for day, _, _ in alpaca.sessions(START - timedelta(days=9), END + timedelta(days=9))
            ]
            for before, day, after in zip(sessions, sessions[1:], sessions[2:], strict=False):
                if not START <= day <= END:
                    continue
                alpaca.set_time(f"{day} 09:00")
                for symbol, amount in prices.dividends(day).items():
                    alpaca.declare_dividend(symbol, amount, paid_on=day + timedelta(days=21))
                ever_held |= alpaca.positions.keys()
                # The daemon looks every hour. To save time, this wakes it only when it may have work.
                is_eventful = any((symbol, when) in ex_dates for symbol in ever_held for when in (day, after))
                for hour, field, wakes in (
                    ("10:00", "open", is_eventful or day.month != before.month),
                    ("16:30", "close", day.weekday() == 4 or day.month != after.month),
                ):
                    alpaca.set_prices(prices.on(day, field))
                    alpaca.set_time(f"{day} {hour}")
                    assert not wakes or daemon.wake()["healthy"], day
        status, (last,) = read_status(ledger), ledger.closes(alpaca.account_id, 1)
        kinds = [row["activity_type"] for row in alpaca.activities]
        print(
            f"\nEquity {last.equity}, at the broker {alpaca.equity:.2f}. Return {status['return']:.4%}, with "
            f"unpaid dividends {status['return_with_dividends']:.4%}. {len(alpaca.orders)} orders, "
            f"{kinds.count('DIV')} dividends, {kinds.count('FEE')} fees, "
            f"{sum(request.path == '/v2/assets' for request in alpaca.requests)} reads of the asset list."
        )
        runs = [run for run in ledger.runs() if not run.dry_run]
        assert [run.state for run in runs if run.kind == "rebalance"] == ["done"] * 12
        assert [notice.title for notice in ledger.notices() if notice.kind == "alert"] == []
        assert (last.day, float(last.equity)) == (END, pytest.approx(float(alpaca.equity), rel=0.001))
        assert last.growth == pytest.approx(float(alpaca.equity) / 100_000, rel=0.001)
