"""The examples: each gives the same orders however it is run, and the notebook runs."""

import multiprocessing
import os
import sys
from datetime import date
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from bot import api
from bot.cli.main import main
from storage.market.synthetic import synthetic_market, write_folder

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
CASES = {  # the first and last day in 2024, and settings
    "momentum.py:Momentum": (
        "02-29",
        "03-04",
        {"universe": "all", "momentum_names": 3, "momentum_buffer": 2},
    ),
    "trend.py:Trend": ("02-01", "02-07", {"sma": 3, "universe": "KO,XOM"}),
    "sixty_forty.py:SixtyForty": ("03-22", "04-02", {"drift": 0.005, "cadence": "weekly"}),
    "retrained.py:Retrained": ("03-22", "04-02", {"universe": "all", "cadence": "weekly"}),
    "surprise.py:Surprise": ("04-24", "05-02", {"signals": EXAMPLES / "surprises.csv"}),
}
PRELOADED = [
    __name__,
    "bot.cli.trade",
    "storage.ledger.database",
    "alembic.command",
    "sqlalchemy.dialects.sqlite",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    symbols = ["AAPL", "MSFT", "JPM", "KO", "XOM", "AGG", *(f"S{n}" for n in range(6))]
    path = tmp_path_factory.mktemp("examples")
    write_folder(synthetic_market(date(2022, 6, 1), date(2024, 6, 28), symbols), path)
    return path


def job(home, arguments):
    os.environ["KELLYBOT_HOME"], sys.argv = home, ["kellybot", *arguments]
    main()


@pytest.mark.parametrize("example", CASES)
def test_the_same_orders_in_a_backtest_a_replay_and_a_process_for_each_job(
    example, folder, cli, tmp_path, monkeypatch
):
    def journalled():
        runs = cli("history", "--json").json["runs"]
        return [(run["date"], o["symbol"], o["side"], o["quantity"]) for run in runs for o in run["orders"]]

    *days, settings = CASES[example]
    start, end = (f"2024-{day}" for day in days)
    settings = {"data": folder, "strategy": EXAMPLES / example, **settings}
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    result = api.backtest(start, end, **settings)
    orders = [(str(f.at.date()), f.symbol, f.side, float(f.quantity)) for f in result.fills]
    assert len({day for day, *_ in orders}) > 1

    assert cli("replay", "--start", start, "--end", end, *flags).code == 0
    assert sorted(journalled()) == sorted(orders)

    # Each is forked from a server that has imported Kellybot, and has never seen the strategy.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(PRELOADED)
    monkeypatch.setenv("KELLYBOT_HOME", home := str(tmp_path / "jobs"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for day in result.targets.index.date:
        process = processes.Process(target=job, args=(home, ["rebalance", "--now", str(day), *flags]))
        process.start()
        process.join()
        assert process.exitcode == 0
    assert sorted(journalled()) == sorted(orders)


def test_every_example_is_tested_and_in_the_manual():
    manual = (ROOT / "docs/strategies/plug-ins.md").read_text()
    assert {path.name for path in EXAMPLES.glob("*.py")} == {name.split(":")[0] for name in CASES}
    assert all(name.split(":")[0] in manual for name in CASES)


@pytest.mark.slow
def test_the_notebook_goes_from_a_frame_to_a_report(tmp_path, monkeypatch):
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(bool(line.strip()) for cell in cells for line in cell.source.splitlines()) < 20
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    backtest, sweep = (
        out.data["text/html"] for c in cells for out in c.outputs if "text/html" in out.get("data", ())
    )
    assert "<table" in backtest and backtest.count("<polyline") == 1  # the frame has no SPY
    assert sweep.count("<tr>") == 3
    assert "Trend" in (tmp_path / "trend.html").read_text()
