"""Writes a market, a weights schedule, signals, and a copy with the dividends inside the prices.

Usage: markets.py FOLDER STOCKS, where STOCKS is a count of synthetic ones or a folder of real prices.
"""

import sys
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from storage.market.files.source import Files
from storage.market.market import EXTRAS
from storage.market.synthetic import InMemory, synthetic_market, write_folder

START, END = date(2014, 1, 1), date(2024, 12, 31)
HELD = 0.3  # of the stocks, drawn afresh each month
INVESTED = 0.99  # so that costs never leave a buy short of cash, which engines settle differently

folder, stocks = Path(sys.argv[1]), sys.argv[2]
if stocks.isdigit():
    market, held = synthetic_market(START, END, int(stocks), seed=int(stocks)), int(int(stocks) * HELD)
else:
    market, held = Files(Path(stocks)).load(None, START, END, EXTRAS), 150
    always_traded = np.array(market.symbols)[(market.volume > 0).all(axis=0)]
    market = InMemory(market).load(always_traded.tolist(), START, END)

rng, symbols = np.random.default_rng(0), [symbol for symbol in market.symbols if symbol != "SPY"]
firsts = [day for before, day in pairwise(market.days) if day.month != before.month]
rows = [
    (day, symbol, INVESTED / held) for day in firsts for symbol in rng.choice(symbols, held, replace=False)
]
factor = market.adj_close / market.close
folded = market.with_tables(
    lambda name: getattr(market, name) * (1 if name in ("volume", "adj_close") else factor)
)
for version, path in ((market, folder), (folded, folder / "folded")):
    write_folder(version, path)
    pd.DataFrame(rows, columns=["date", "symbol", "weight"]).to_csv(path / "weights.csv", index=False)
signals = pd.MultiIndex.from_product([firsts, symbols], names=["available", "symbol"]).to_frame(index=False)
signals.assign(surprise=rng.normal(0, 0.05, len(signals)).round(4)).to_csv(
    folder / "signals.csv", index=False
)
