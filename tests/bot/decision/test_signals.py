"""The user's own point-in-time data."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from bot import api
from storage.errors import DataError
from storage.market.files.signals import read_signals
from strategies.base import Selection
from tests.bot.decision.support import backtest, prices, strategy

ROWS = pd.DataFrame(
    {
        "available": pd.to_datetime(["2024-02-01", "2024-01-31", "2023-12-01", "2024-03-30"]),
        "symbol": ["CCC", "bbb", "AAA", "DDD"],
        "score": [0.3, 0.2, 0.1, 0.4],
    }
)
LATEST = """
from strategies.base import *
class Latest(Strategy):
    history = 1
    def select(self, view, previous):
        return Selection(weights={view.signals["symbol"].iloc[-1]: 1})
"""


def latest(view, previous):
    row = view.signals.iloc[-1]
    return Selection(weights={row["symbol"]: row["score"]})


@pytest.mark.parametrize("kind", ["frame", "indexed", "csv", "parquet"])
def test_a_row_is_seen_from_the_close_of_its_day(kind):
    ROWS.to_csv("s.csv"), ROWS.to_parquet("s.parquet")
    signals = {"frame": ROWS, "indexed": ROWS.set_index(["available", "symbol"])}.get(kind, f"s.{kind}")
    result = backtest(strategy=strategy(latest), signals=signals)
    assert [run.targets for run, _ in result.rebalances] == [{"AAA": 0.1}, {"BBB": 0.2}, *[{"CCC": 0.3}] * 2]


def test_a_file_as_a_spreadsheet_saves_it():
    Path("s.csv").write_text(
        "My signals\r\nTicker;Available;eps;beat;note\r\n"
        "brk.b;31.01.2024;1,5;TRUE;good\r\nKO;15.01.2024;;FALSE;\r\n",
        "utf-16",
    )
    table = read_signals(Path("s.csv"))
    assert table["available"].dt.day.tolist() == [15, 31] and table["symbol"].tolist() == ["KO", "BRK-B"]
    assert table.iloc[:, 2:].fillna({"eps": 0, "note": ""}).to_numpy().tolist() == [
        [0, False, ""],
        [1.5, True, "good"],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,symbol,x\n2024-01-02,AAA,1", "no column titled `available`"),
        ("available,x\n2024-01-02,1", "no column titled `symbol`"),
        ("available,symbol,x\n2024-01-02,AAA,1\n,BBB,2", "line [23]: available '' is not a date"),
        ("available,symbol,x\n01/02/2024,AAA,1", "ambiguous"),
        ("available,symbol,x\n", "no rows"),
    ],
)
@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_bad_signals_name_their_cause(text, cause, read):
    Path("s.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        backtest(strategy="equal", signals=read("s.csv"))


def test_a_slip_does_not_turn_numbers_into_text():
    Path("s.csv").write_text("available,symbol,x\n2024-01-02,A,1\n2024-01-02,B,1O\n2024-01-02,C,3\n")
    with pytest.raises(DataError, match="line 3: x '1O' is not a number"):
        read_signals(Path("s.csv"))


def test_each_job_reads_them_afresh_and_a_bad_file_trades_nothing(on_simulator):
    Path("latest.py").write_text(LATEST)
    rig = on_simulator(strategy="latest.py:Latest", universe="AAPL,KO", signals="s.csv")
    Path("s.csv").write_text("available,symbol\n2024-02-01,KO\n")
    assert rig.rebalance().run.targets == {"KO": 1}
    Path("s.csv").write_text("day,symbol\n2024-03-28,AAPL\n")
    with pytest.raises(DataError, match="available"):
        rig.rebalance(on="2024-04-01")
    assert set(rig.positions) == {"KO"}
    Path("s.csv").write_text("available,symbol\n2024-03-28,AAPL\n")
    assert rig.rebalance().run.targets == {"AAPL": 1}


def test_an_edited_file_is_swept_again():
    def sweep(rows):
        rows.to_csv("s.csv")
        options = {"data": prices(), "universe": "all", "strategy": "latest.py:Latest", "signals": "s.csv"}
        return api.sweep("2024-01-02", "2024-02-05", {"cost_bps": [0]}, jobs=1, **options).reused

    Path("latest.py").write_text(LATEST)
    assert [sweep(ROWS), sweep(ROWS), sweep(ROWS[1:].assign(symbol="AAA"))] == [0, 1, 0]


def test_the_look_ahead_test_scrambles_later_rows():
    def peeks(view, previous):
        frame = sys._getframe()
        while "signals" not in frame.f_locals:
            frame = frame.f_back
        return Selection(weights={"AAA": frame.f_locals["signals"].table["score"].iloc[-1]})

    options = {"data": prices(), "signals": ROWS, "seeds": 0, "days": 0, "draws": 0}
    passed = [
        api.audit("2024-01-02", "2024-03-08", strategy=strategy(select), **options).lookahead.passed
        for select in (latest, peeks)
    ]
    assert passed == [True, False]
