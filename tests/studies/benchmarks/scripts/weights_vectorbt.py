"""The engine's case in vectorbt, for its own environment. Usage: vectorbt_peer.py FOLDER START END CASH"""

import json
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import vectorbt as vbt

folder, start, end = Path(sys.argv[1]), *map(date.fromisoformat, sys.argv[2:4])
bars = pd.read_parquet(
    folder / "prices",
    columns=["date", "symbol", "open", "close", "adj_close"],
    filters=[("date", ">=", start), ("date", "<=", end)],
)
bars["open"] *= bars["adj_close"] / bars["close"]
wide = bars.assign(date=pd.to_datetime(bars["date"])).pivot(index="date", columns="symbol")
weights = pd.read_csv(folder / "weights.csv", parse_dates=["date"]).pivot(index="date", columns="symbol")[
    "weight"
]
portfolio = vbt.Portfolio.from_orders(
    wide["adj_close"][weights.columns],
    weights.fillna(0).reindex(wide.index),
    size_type="targetpercent",
    price=wide["open"][weights.columns],
    fees=0.001,
    init_cash=float(sys.argv[4]),
    cash_sharing=True,
    call_seq="auto",
    freq="D",
)
print(json.dumps({"final_equity": float(portfolio.final_value()), "orders": int(portfolio.orders.count())}))
