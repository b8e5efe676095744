"""The backtest command, its tear sheet, and the notebook API."""

import re
import subprocess
import sys
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from bot import api
from bot.decision.universe import LARGE_50
from bot.research.caveats import caveats
from storage.market.market import FIELDS
from storage.market.synthetic import synthetic_market, write_folder
from tests.bot.research.support import backtest, plugin, prose, strict_json

SPAN = ("--start", "2024-09-03", "--end", "2024-12-31")


def test_the_table_sets_strategies_beside_their_controls(cli, data_folder):
    common = ("backtest", *SPAN, "--data", data_folder, "--universe", "all")
    both = (*common, "--strategy", "equal", "--strategy", plugin("Momentum"), "--set", "lookback=60")
    equal, momentum = strict_json(cli(*both, "--json"))["backtests"]
    assert equal == cli(*common, "--strategy", "equal", "--json").json
    text = prose(cli(*both))
    for name, figures in {"momentum": momentum, "equal weight": equal, "SPY": equal["benchmark"]}.items():
        assert f"{name} {figures['total_return']:+.1%} {figures['sharpe']:.2f}" in text
    assert "members had prices" not in text
    assert "A year" not in text and equal["cagr"] is None
    assert "synthetic" in text and "survivors" not in text


@pytest.mark.parametrize(
    ("universe", "kind"),
    [
        ("large50", "large50"),
        ("large50,SPY", "large50"),
        ("AAPL,KO", "list"),
        ("SPY", None),
        ("sp500,SPY", None),
    ],
)
def test_survivorship_is_named_only_where_it_applies(universe, kind):
    market = replace(synthetic_market(date(2024, 6, 1), stocks=LARGE_50.split()), notes=())
    summary = backtest(market, "equal", date(2024, 12, 2), universe=universe).summary()
    assert summary["hindsight"] == kind
    assert ("survivors" in " ".join(caveats(summary))) == bool(kind)


def test_says_what_went_wrong_on_the_way(cli, market, tmp_path):
    tables = {name: getattr(market, name).copy() for name in FIELDS}
    for table in tables.values():
        table[market.rows_through(date(2024, 9, 10)) :, :5] = np.nan
        table[market.rows_through(date(2024, 9, 30)) - 1, 5:30] = np.nan
    write_folder(replace(market, **tables), tmp_path / "gappy")
    arguments = ("backtest", *SPAN, "--data", "gappy", "--universe", "sp500", "--strategy")
    text = prose(cli(*arguments, f"equal:0.5,{plugin('Cash')}:0.5"))
    for words in (
        "5 holdings became cash",
        "waited for sound data on 1 session: 2024-10-01",
        "Fallback in 4 decisions",
        "93.4% of the universe's members had prices. The rest",
        "Part Profit",
    ):
        assert words in text
    assert "survivors" not in text
    assert "Trading halted" in prose(cli(*arguments, "equal", "--set", "drawdown_halt=0.01"))


def test_a_plain_backtest_stays_light(data_folder):
    arguments = ["backtest", *SPAN, "--data", str(data_folder), "--strategy", "equal", "--universe", "all"]
    command = [sys.executable, "-X", "importtime", "-m", "bot", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\| +(statsmodels|plotly|joblib|scipy|sqlalchemy)\b", imports)


@pytest.mark.parametrize("path", [".", "prices.csv", "prices.csv/report.html", "x" * 300])
def test_a_bad_report_path_fails_before_the_work(cli, tmp_path, path):
    (tmp_path / "prices.csv").write_text("mine")
    outcome = cli("backtest", *SPAN, "--data", "missing", "--report", path)
    assert outcome.code == 2
    assert re.search("not an HTML file|cannot be written", outcome.message)


@pytest.mark.parametrize("end", ["2024-01-02", "2024-01-03", "2024-06-28"])
@pytest.mark.parametrize("name", ["Cash", "Scorer"])
def test_short_and_empty_backtests_have_reports(cli, data_folder, tmp_path, name, end):
    arguments = ("backtest", "--start", "2024-01-02", "--end", end, "--data", data_folder)
    prose(cli(*arguments, "--strategy", plugin(name), "--report", "new/report.html"))
    body = (tmp_path / "new/report.html").read_text().partition("</main>")[0]
    assert not re.search(r"\b(nan|inf|None)\b|<img|<b>no data", body)
    strict_json(cli(*arguments, "--strategy", plugin(name), "--json"))


def test_the_api_gives_frames(data_folder, market, home):
    prices = api.prices(
        ["SYN002", "SPY"], "2024-01-02", pd.Timestamp("2024-01-31"), "close", data=data_folder
    )
    assert prices.loc["2024-01-10", "SPY"] == market.close[market.days.index(date(2024, 1, 10)), -1]
    assert prices.shape == (21, 2)

    universe = list(market.symbols[:20])
    result = api.backtest(
        "2024-01-02", "2024-03-28", data=data_folder, strategy=plugin("Scorer"), universe=universe
    )
    assert result.scores.shape == (60, 5)
    assert result.targets.index.strftime("%m-%d").tolist() == ["01-02", "02-01", "03-01"]
    bought = result.trades[result.trades["date"] == "2024-01-02"]
    assert result.equity["cash"].iloc[0] == pytest.approx(
        100_000 - bought["value"].sum() - bought["fee"].sum()
    )
    assert not home.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((["NOPE"], "2024-01-02"), "no prices for NOPE"), ((["SPY"], "Jan 2"), "is not a date")],
)
def test_the_api_names_bad_input(data_folder, arguments, words):
    with pytest.raises(api.UsageError, match=words):
        api.prices(*arguments, "2024-02-01", data=data_folder)
