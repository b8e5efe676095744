"""Plug-ins that import the user's other files."""

import json
import subprocess
import sys

import pytest

from bot import api

DAYS = "2024-01-02", "2024-02-05"
PLUGIN = """
from strategies.base import Selection, Strategy
from {helper} import PICK
class Mine(Strategy):
    name = "mine-" + PICK
    history = 1
    regime_scaled = False
    def select(self, view, previous):
        return Selection(weights={{PICK: 1.0}})
"""


def save(folder, pick, helper="picks"):
    folder.mkdir(exist_ok=True)
    (folder / "picks.py").write_text(f"PICK = {pick!r}")
    (folder / "mine.py").write_text(PLUGIN.format(helper=helper))
    return f"{folder}/mine.py:Mine"


def test_each_plug_in_gets_the_file_next_to_it(tmp_path, data_folder):
    blend = f"{save(tmp_path / 'a', 'SYN001')}:0.5,{save(tmp_path / 'b', 'SYN002')}:0.5"
    result = api.backtest(*DAYS, data=data_folder, universe="all", strategy=blend)
    assert result.targets.iloc[0].to_dict() == {"SYN001": 0.5, "SYN002": 0.5}


def test_a_sweep_takes_the_helper_to_its_workers_and_sees_it_change(tmp_path, data_folder):
    def sweep(pick):
        options = {"data": data_folder, "universe": "all", "strategy": save(tmp_path / "a", pick)}
        return api.sweep(*DAYS, {"rebalance_day": [1, 2]}, jobs=2, **options)

    first, second = sweep("SYN001"), sweep("SYN002")
    assert second.reused == 0 and not first.returns.equals(second.returns)


@pytest.mark.parametrize("is_package", [False, True])
def test_the_users_strategies_folder_is_importable_beside_ours(tmp_path, data_folder, is_package):
    save(tmp_path / "strategies", "SYN003", helper="strategies.picks")
    if is_package:
        (tmp_path / "strategies/__init__.py").write_text("from strategies.mine import Mine")
    script = "from bot import api; from strategies.mine import Mine; print(Mine.name)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "mine-SYN003\n"

    flags = ["--start", DAYS[0], "--end", DAYS[1], "--data", data_folder, "--universe", "all", "--json"]
    command = [sys.executable, "-P", "-m", "bot", "backtest", "--strategy", "strategies/mine.py:Mine", *flags]
    assert json.loads(subprocess.check_output(command))["rebalances"][0]["targets"] == {"SYN003": 1.0}


def test_a_plug_in_may_annotate_with_names_that_only_a_type_checker_imports(tmp_path, data_folder):
    (tmp_path / "typed.py").write_text(
        "from strategies.base import Selection, Strategy\n"
        "class Typed(Strategy):\n"
        "    name = 'typed'\n"
        "    def __init__(self, settings: NotImported): pass\n"
        "    def select(self, view: NotImported, previous): return Selection(weights={'SYN001': 1})\n"
    )
    result = api.backtest(*DAYS, data=data_folder, universe="all", strategy=f"{tmp_path}/typed.py:Typed")
    assert result.targets.iloc[0].to_dict() == {"SYN001": 1.0}
