"""Timing luck of `ensemble`, with and without tranches and half-way trading.

python -m tests.studies.timing_luck DATA
"""

import sys
from datetime import date

import pandas as pd

from bot.decision.allocations import load_allocations
from bot.decision.decider import Decider, build_decider
from bot.logs import quiet
from bot.research.backtest import run_backtest
from bot.settings import load_settings

START, END = date(2020, 1, 2), date(2024, 12, 31)
DAYS = (1, 2, 4, 6, 7, 9, 11, 12, 14, 16, 17, 19)
TRANCHED_DAYS = (1, 2, 4)  # later ones repeat these schedules
ROWS = {
    "as it is": (DAYS, {}),
    "four tranches": (TRANCHED_DAYS, {"tranches": 4}),
    "half way": (DAYS, {"trade_fraction": 0.5}),
    "both": (TRANCHED_DAYS, {"tranches": 4, "trade_fraction": 0.5}),
}


def main(data):
    base, memo = load_settings({"data": data}), {}
    loader = build_decider(base, None, (START, END)).loader
    for name, (days, changes) in ROWS.items():
        results = []
        for day in days:
            settings = base.replace(rebalance_day=day, **changes)
            decider = Decider(load_allocations(settings), loader, settings, memo)
            with quiet():
                results.append(run_backtest(settings, START, END, decider=decider))
        figures = pd.DataFrame(result.figures() for result in results)
        # The deviation of a day's return between the schedules, scaled to a year.
        luck = (252 * pd.DataFrame([result.returns for result in results]).var().mean()) ** 0.5
        returns = figures["total_return"]
        print(
            f"| {name} | {luck:.1%} | {returns.min():+.0%} to {returns.max():+.0%} "
            f"| {figures['turnover'].mean():.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
