"""Writes a synthetic market and a weights schedule for it. Usage: markets.py FOLDER STOCKS"""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from storage.market.synthetic import synthetic_market, write_folder

HELD = 0.3  # of the stocks, drawn afresh each month

folder, count = Path(sys.argv[1]), int(sys.argv[2])
market = synthetic_market(date(2014, 1, 1), date(2024, 12, 31), count, seed=count)
write_folder(market, folder)
rng, held = np.random.default_rng(0), int(count * HELD)
firsts = [day for before, day in zip(market.days, market.days[1:], strict=False) if day.month != before.month]
rows = [
    (day, symbol, 1 / held)
    for day in firsts
    for symbol in rng.choice(market.symbols[:-1], held, replace=False)
]
pd.DataFrame(rows, columns=["date", "symbol", "weight"]).to_csv(folder / "weights.csv", index=False)
