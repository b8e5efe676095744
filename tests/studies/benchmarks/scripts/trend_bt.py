"""The daily trend filter in bt, trading at the open. Usage: trend_bt.py FOLDER START END SYMBOLS"""

import json
import sys
from datetime import date, timedelta
from pathlib import Path

import bt
import pandas as pd

folder, start, end = Path(sys.argv[1]), *map(date.fromisoformat, sys.argv[2:4])
symbols, first = sys.argv[4].split(","), start - timedelta(days=320)
bars = pd.read_parquet(
    folder / "prices",
    columns=["date", "symbol", "open", "close", "adj_close"],
    filters=[("date", ">=", first), ("date", "<=", end), ("symbol", "in", symbols)],
)
wide = bars.assign(date=pd.to_datetime(bars["date"])).pivot(index="date", columns="symbol")
prices, opens = wide["adj_close"], wide["open"] * wide["adj_close"] / wide["close"]
weights = (prices > prices.rolling(200).mean()).shift(fill_value=False) * 0.99 / len(symbols)
strategy = bt.Strategy("trend", [bt.algos.WeighTarget(weights), bt.algos.Rebalance()])
test = bt.Backtest(
    strategy,
    opens[str(start) :],
    initial_capital=100_000,
    commissions=lambda shares, price: abs(shares) * price * 0.001,
    integer_positions=False,
)
test.run()
print(json.dumps({"final_equity": test.strategy.value}))
