"""`kellybot data update`, `check` and `export`."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from bot.decision.universe import LARGE_50
from storage.market.files.source import Files
from storage.market.market import FIELDS
from storage.market.synthetic import synthetic_market, write_folder
from tests.fakes.yahoo import FakeYahoo

START, END = date(2024, 1, 2), date(2024, 5, 31)


@pytest.fixture
def small():
    return synthetic_market(START, END, 20)


def test_with_no_settings_update_fetches_the_default_universe_from_yahoo(cli):
    today = LARGE_50.replace(" BK ", " BNY ").split()
    with FakeYahoo(synthetic_market(START, END, today), date(2024, 6, 3)) as yahoo:
        result = cli("data", "update", "--json")
        assert (result.code, result.json["symbols"], result.json["end"]) == (0, 51, "2024-05-31")
        assert result.json["unknown"] == result.json["failed"] == []
        yahoo.requests.clear()
        assert cli("data", "check", "--json").json["coverage"] == 1
        assert yahoo.requests == []


def test_an_outage_exits_1_with_its_cause(cli, small):
    with FakeYahoo(small, date(2024, 6, 3)) as yahoo:
        yahoo.fault = lambda symbol: "429"
        result = cli("data", "update")
    assert result.code == 1 and "Yahoo is limiting the rate" in result.message


def test_check_names_what_is_wrong_and_exits_1_only_to_defer(cli, small, tmp_path):
    small.close[-1, 0] = np.nan
    small.close[30, 1] = -1
    for name in FIELDS[:5]:
        getattr(small, name)[50:, 2] *= 0.4
    write_folder(small, tmp_path / "data")
    result = cli("data", "check", "--data", "data", "--json")
    assert (result.code, result.json["status"], result.json["coverage"]) == (0, "ok", 0.95)
    assert (result.json["bad"], result.json["missing_bars"]) == (
        {"SYN000": "no bar since 2024-05-30"},
        {"SYN001": 1},
    )
    assert [(jump["symbol"], jump["date"]) for jump in result.json["jumps"]] == [
        ("SYN002", str(small.days[50]))
    ]
    shown = cli("data", "check", "--data", "data").out
    assert all(word in shown for word in ("SYN000", "non-positive", "SYN002", "95.0%"))
    assert max(map(len, shown.splitlines())) <= 80
    assert cli("data", "check", "--data", "data", "--as-of", "2024-05-26").code == 0
    assert cli("data", "check", "--data", "data", "--as-of", "2024-06-28").code == 1
    assert cli("data", "check", "--data", "data", "--universe", "SYN000,SYN001").code == 1


def test_an_export_reads_back_exactly(cli, small, tmp_path):
    write_folder(small, tmp_path / "data")
    assert cli("data", "export", "out.csv", "--data", "data").code == 0
    again = Files(tmp_path / "out.csv").load(None, START, END)
    columns = [again.columns[symbol] for symbol in small.symbols]
    assert all(np.array_equal(getattr(again, name)[:, columns], getattr(small, name)) for name in FIELDS)

    cli("data", "export", "out.csv", "--data", "data", "--universe", "syn003", "--start", "2024-05-31")
    table = pd.read_csv("out.csv")
    assert (list(table), table.symbol.tolist()) == (["date", "symbol", *FIELDS], ["SPY", "SYN003"])


@pytest.mark.parametrize(
    ("target", "data"),
    [
        ("in/A.csv", "in/A.csv"),
        ("link.csv", "in/A.csv"),
        ("in/new.csv", "in"),
        ("in", "in"),
        ("x.parquet", "in"),
    ],
)
def test_an_export_never_touches_its_input(cli, tmp_path, target, data):
    (tmp_path / "in").mkdir()
    (source := tmp_path / "in" / "A.csv").write_text(text := "Date,Close\n2024-06-03,5\n")
    (tmp_path / "link.csv").symlink_to(source)
    assert cli("data", "export", target, "--data", data).code == 2
    assert [file.read_text() for file in source.parent.iterdir()] == [text]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "nowhere"], "no data file or folder at nowhere"),
        (["--data", "empty"], "holds no prices"),
        (["--data", "data", "--universe", "NOPE", "--start", "2025-01-01"], "has no prices"),
        (["--data", "data", "--start", "2024-03-01", "--end", "2024-02-01"], "is after the end"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, small, tmp_path, options, message):
    write_folder(small, tmp_path / "data")
    (tmp_path / "empty").mkdir()
    result = cli("data", "export", "out/x.csv", *options)
    assert result.code == 2 and message in result.message and not (tmp_path / "out").exists()
