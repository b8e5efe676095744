"""The engine's case in polars-backtest. Usage: weights_polars.py FOLDER START END CASH

It gives only a curve of returns, and trades at the close after each signal.
"""

import json
import sys
from datetime import date
from pathlib import Path

import polars as pl
from polars_backtest import backtest

folder, start, end = Path(sys.argv[1]), *map(date.fromisoformat, sys.argv[2:4])
bars = (
    pl.scan_parquet(folder / "prices")
    .select(pl.col("date").cast(pl.Date), pl.col("symbol").cast(pl.String), "adj_close")
    .filter(pl.col("date").is_between(start, end))
)
weights = pl.scan_csv(folder / "weights.csv", try_parse_dates=True)
table = bars.join(weights, on=["date", "symbol"], how="left").sort("date")
weight = pl.col("weight")
table = table.with_columns(pl.when(weight.count().over("date") > 0).then(weight.fill_null(0)))
table = table.with_columns(weight.forward_fill().over("symbol")).collect()
curve = backtest(table, trade_at_price="adj_close", resample=None, fee_ratio=0.001, tax_ratio=0)
print(json.dumps({"final_equity": curve["creturn"][-1] * float(sys.argv[4])}))
