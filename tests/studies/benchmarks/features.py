"""Times a backtest under each of the settings that change its work, through the command and the API."""

import shlex
import sys
from pathlib import Path

from tests.studies.benchmarks.timing import print_table, rounds

EXAMPLES = Path(__file__).parents[3] / "examples"
START, END = "2022-01-03", "2024-12-31"
FEATURES = {
    "`equal`": {},
    "weekly": {"cadence": "weekly"},
    "daily, with a `band`": {"cadence": "daily", "band": 0.01},
    "`tranches`, `trade_fraction`": {"tranches": 4, "trade_fraction": 0.5},
    "`exclude`": {"exclude": "SYN001,SYN002"},
    "`top50`": {"universe": "top50"},
    "`cash_yield`, `monthly_deposit`": {"cash_yield": "tbills", "monthly_deposit": 500},
    "a mix as `benchmark`": {"benchmark": "SPY:0.6,SYN001:0.4"},
    "`ignore_actions`": {"ignore_actions": True},
    "`drawdown_halt`": {"drawdown_halt": 0.9},
    "`view.weights`": {"strategy": f"{EXAMPLES}/momentum.py:Momentum"},
    "`state`": {"strategy": f"{EXAMPLES}/retrained.py:Retrained"},
    "daily, with holds": {"strategy": f"{EXAMPLES}/trend.py:Trend"},
    "`signals`": {"strategy": f"{EXAMPLES}/surprise.py:Surprise", "signals": "{folder}/signals.csv"},
}
FRAME = f"api.prices('all', '2021-01-04', '{END}', data='{{folder}}')"


def time_features(markets, repeat):
    titles, columns = [*FEATURES, "a frame as `data`, with its loading"], []
    for folder in markets.values():
        base = {"strategy": "equal", "universe": "all", "starting_cash": 10**7, "data": str(folder)}
        each = [base | changes for changes in FEATURES.values()]
        calls = [f"**{settings!r}" for settings in each] + [f"strategy='equal', data={FRAME}"]
        flags = [" ".join(f"--set {name}={value}" for name, value in settings.items()) for settings in each]
        commands = [f"kellybot backtest --start {START} --end {END} --json {words}" for words in flags]
        scripts = [f"from bot import api; api.backtest('{START}', '{END}', {call}).equity" for call in calls]
        for lines in (commands, [shlex.join([sys.executable, "-c", script]) for script in scripts]):
            timings = rounds([line.replace("{folder}", str(folder)) for line in lines], repeat)
            columns.append([*timings, ""][: len(titles)])
    header = [f"{count:,} stocks, {interface}" for count in markets for interface in ("command", "API")]
    print_table(["Three years", *header], zip(titles, *columns, strict=True))
