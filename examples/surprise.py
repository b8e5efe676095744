"""Trades on a signal file: holds the stocks whose latest earnings surprise, within a quarter, was best.

Run it with `--set signals=examples/surprises.csv`. The figures in that file are made up.
"""

import pandas as pd

from strategies.base import Selection, Strategy


class Surprise(Strategy):
    name = "surprise"
    universe = "AAPL,MSFT,JPM,KO,XOM"
    history = 1

    def select(self, view, previous):
        recent = view.signals[view.signals["available"] > pd.Timestamp(view.as_of) - pd.DateOffset(months=3)]
        latest = recent.groupby("symbol")["surprise"].last().filter(view.symbols)
        best = latest[latest > 0].nlargest(3)
        return Selection(
            weights=dict.fromkeys(best.index, 1 / 3),
            reasons={symbol: f"its last surprise was {value:+.1%}" for symbol, value in latest.items()},
            details={"why": "it has no surprise from the last three months"},
        )
