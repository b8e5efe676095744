"""A swap of 15 names on the loopback Alpaca, in real time: python -m tests.studies.benchmarks.orders"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fakes.alpaca import Fill
from tests.rig import AlpacaRig, stocks

prices = stocks(30)
with TemporaryDirectory() as folder, AlpacaRig(Path(folder, "home"), prices) as rig:
    rig.rebalance(dict.fromkeys(list(prices)[:15], 0.06))
    rig.go_to("2024-04-01")
    rig.set_fill(Fill(after=1))
    rig.want(dict.fromkeys(list(prices)[15:], 0.06))
    trader, before = rig.trader(), len(rig.alpaca.requests)
    trader.broker.clock()
    rig.alpaca.realtime, started = True, time.perf_counter()
    status = trader.finish(time.sleep).status
    print(
        f"{status}: {time.perf_counter() - started:.1f} s, {len(rig.alpaca.requests) - before - 1} requests"
    )
