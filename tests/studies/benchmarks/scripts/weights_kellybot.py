"""The engine's case through `bot.api`. Usage: weights_kellybot.py FOLDER START END CASH"""

import json
import sys

from bot import api

folder, start, end, cash = sys.argv[1:]
weights = f"{folder}/weights.csv"
result = api.backtest(
    start, end, strategy="weights", data=folder, weights=weights, min_trade=0, starting_cash=cash
)
print(json.dumps({"final_equity": result.equity["equity"].iloc[-1], "orders": len(result.fills)}))
