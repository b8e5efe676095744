import pickle
import shutil
import socket
import sys
from dataclasses import replace
from datetime import date

import pytest

from bot import api
from bot.research.sweep import workers
from bot.research.sweep.grid import parse_grid
from bot.research.sweep.trials import plan_trials
from bot.settings import Settings
from storage.market.synthetic import write_folder
from tests.bot.research.support import PLUGINS, plugin, prose, strict_json

START, END = date(2024, 7, 1), date(2024, 12, 31)
SPAN = ("--start", START, "--end", END)
GRID = {"kelly_fraction": [0.1, 0.5], "top_n": [3, 10], "regime_window": [252, 1000], "rebalance_day": [1, 9]}


@pytest.fixture
def sweep(data_folder):
    def run(grid, **changes):
        return api.sweep(
            START, END, grid, **{"data": data_folder, "strategy": plugin("Scorer"), "jobs": 1} | changes
        )

    return run


@pytest.fixture
def scheduler(tmp_path):
    """A real cluster on loopback, whose worker is a process of its own."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
    ) as cluster:
        yield cluster.scheduler_address


@pytest.mark.slow
def test_identical_serially_on_two_cores_and_on_dask(sweep, scheduler):
    serial, *others = (sweep(GRID, fresh=True, **how) for how in ({}, {"jobs": 2}, {"scheduler": scheduler}))
    assert len(serial.trials) == 16
    assert serial.distinct.shape[1] > 8
    for other in others:
        assert other.summary() == serial.summary()
        assert other.returns.equals(serial.returns)


def test_each_trial_is_the_backtest_of_its_settings(sweep, data_folder):
    grid = {
        "strategy": [plugin("Momentum"), plugin("Scorer")],
        "lookback": [20, 200],
        "regime_window": [252, 900],
    }
    found = sweep(grid)
    for column, trial in enumerate(found.trials):
        alone = api.backtest(START, END, data=data_folder, **trial["settings"])
        assert found.returns[column].tolist() == alone.returns.tolist()
    assert found.table["sharpe"].is_monotonic_decreasing


def test_each_trial_gets_the_history_that_its_settings_need(sweep, data_folder):
    found = sweep({"sessions": [300, 500, 400]}, strategy=plugin("Trend"))
    assert found.distinct.shape[1] == 3
    for column, trial in enumerate(found.trials):
        alone = api.backtest(START, END, data=data_folder, strategy=plugin("Trend"), **trial["settings"])
        assert found.returns[column].tolist() == alone.returns.tolist()


def test_a_window_longer_than_the_history_is_not_repeated_in_silence(sweep):
    assert "very same result" in sweep({"sessions": [300, 500]}, strategy=plugin("ShortSighted")).caveats[-1]


def test_sizing_settings_share_their_selections(sweep, monkeypatch, tmp_path):
    monkeypatch.setenv("PLUGIN_LOG", str(log := tmp_path / "log"))
    sweep({"kelly_fraction": [0.1, 0.2, 0.3], "cost_bps": [0, 20]}, strategy=plugin("Counted"))
    assert len(log.read_text().split()) == 6  # months


def test_an_interrupted_sweep_goes_on_where_it_stopped(sweep, home):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    grid = {"top_n": range(1, 6)}
    with pytest.raises(KeyboardInterrupt):
        sweep(grid, progress=interrupt)
    next((home / "sweeps").iterdir()).write_text('{"cut short')
    resumed, whole = sweep(grid), sweep(grid, fresh=True)
    assert (resumed.reused, whole.reused) == (2, 0)
    assert resumed.trials == whole.trials
    assert sweep(grid | {"regime_window": [2520, 3000]}).reused == 5


def test_a_stale_result_is_never_reused(sweep, market, tmp_path):
    code, weights, data = tmp_path / "mine.py", tmp_path / "weights.csv", tmp_path / "data"
    shutil.copy(PLUGINS, code)
    weights.write_text("symbol,weight\nSYN001,1\n")
    write_folder(market, data)

    def reused(**changes):
        blend = f"{code}:Momentum:0.5,weights:0.5"
        return sweep({"cost_bps": [5]}, strategy=blend, weights=weights, data=data, **changes).reused

    assert (reused(), reused(), reused(log_level="debug")) == (0, 1, 1)
    assert (reused(lookback=100), reused(cash_buffer=0.1)) == (0, 0)
    weights.write_text("symbol,weight\nSYN002,1\n")
    assert reused() == 0
    code.write_text(code.read_text().replace("count=8", "count=4"))
    assert reused() == 0
    opens = market.open.copy()
    opens[-40, 2] *= 1.001
    write_folder(replace(market, open=opens), data)
    assert (reused(), reused()) == (0, 1)


def test_no_secret_is_kept_or_sent(sweep, data_folder, home):
    secrets = {"apca_api_key_id": "hush-1", "apca_api_secret_key": "hush-2", "notify_urls": "json://hush-3"}
    settings = Settings(data=str(data_folder), strategy="equal", universe="all", broker="alpaca", **secrets)
    assert b"hush" not in pickle.dumps(plan_trials(settings, [{"cost_bps": 1}], START, END))
    sweep({"cost_bps": [1]}, strategy=plugin("Keyed"), vendor_key="hush-4", **secrets)
    assert not any(b"hush" in path.read_bytes() for path in home.rglob("*.json"))
    with pytest.raises(api.UsageError, match="vendor_key is a secret"):
        sweep({"cost_bps": [1]}, strategy=plugin("Keyed"), vendor_key="hush-4", scheduler="tcp://127.0.0.1:1")


def test_a_failing_trial_stops_no_other(sweep):
    found = sweep({"lookback": [20, 999]}, strategy=plugin("Momentum"))
    assert [trial["settings"] for trial in found.trials + found.failed] == [
        {"lookback": 20},
        {"lookback": 999},
    ]
    assert "IndexError" in found.failed[0]["error"]
    assert found.overfitting_probability is None


def test_reads_lists_and_ranges():
    assert parse_grid(["top-n=5:15:5,40", "KELLY_FRACTION=0.1:0.3:0.1", "universe=A,B;sp500"]) == {
        "top_n": ["5", "10", "15", "40"],
        "kelly_fraction": ["0.1", "0.2", "0.3"],
        "universe": ["A,B", "sp500"],
    }


def test_the_command(cli, data_folder):
    arguments = ("sweep", *SPAN, "--data", data_folder, "--strategy", plugin("Scorer"), "--jobs", 1)
    found = strict_json(cli(*arguments, "--grid", "top_n=2:13:1", "--json"))
    assert sorted(trial["settings"]["top_n"] for trial in found["trials"]) == list(range(2, 14))
    assert 0 < found["deflated_sharpe"] < 1
    text = prose(cli(*arguments, "--grid", "top_n=2:13:1"))
    assert "12 of them kept" in text
    assert f"Probability of overfitting: {found['overfitting_probability']:.1%}" in text
    cash = cli(*arguments, "--strategy", plugin("Cash"), "--grid", "top_n=1,2", "--json")
    assert strict_json(cash)["deflated_sharpe"] is None


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ("top_n", "NAME=VALUES"),
        ("top_n=", "no values"),
        ("topn=1", "Did you mean KELLYBOT_TOP_N"),
        ("top_n=5,0", "greater than or equal to 1"),
        ("top_n=9:1:1", "is empty"),
        ("seed=1:99999999999:1", "over 2,000"),
        ("slack_webhook_url=https://a", "changes no backtest"),
    ],
)
def test_a_bad_grid(cli, data_folder, grid, words):
    outcome = cli("sweep", *SPAN, "--data", data_folder, "--strategy", "equal", "--grid", grid)
    assert outcome.code == 2
    assert words in outcome.message


def test_no_cluster_or_no_extra(cli, data_folder, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        arguments = (
            "sweep",
            *SPAN,
            "--data",
            data_folder,
            "--strategy",
            plugin("Scorer"),
            "--grid",
            "top_n=1",
        )
        arguments += ("--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
        assert "No Dask scheduler answers" in cli(*arguments).message
        monkeypatch.setitem(sys.modules, "distributed", None)
        outcome = cli(*arguments)
    assert outcome.code == 2
    assert "needs the dask extra" in outcome.message
