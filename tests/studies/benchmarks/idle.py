"""The idle daemon's memory and CPU, all processes: python -m tests.studies.benchmarks.idle [SECONDS]"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from storage.market.synthetic import synthetic_market, write_folder
from tests.bot.service.harness import Daemon, move_to, trading_env
from tests.fakes.alpaca import FakeAlpaca

MOST_MB, MOST_CPU = 68, 0.005
SCRAPE = 15  # seconds between Prometheus's visits


def cpu_seconds(process):
    """Its finished jobs' time included."""
    return sum(process.cpu_times()[:4])


def main(seconds):
    with tempfile.TemporaryDirectory() as folder, FakeAlpaca() as alpaca, chdir(folder):
        write_folder(market := synthetic_market(), Path("data"))
        move_to(alpaca, market, "2024-03-01 10:00")
        with Daemon(KELLYBOT_HOME=f"{folder}/home", **trading_env(alpaca, "data")) as daemon:
            assert daemon.settle()["status"] == "done"
            process, peak = daemon.process, 0
            before = cpu_seconds(process)
            daemon.wake()
            hourly = cpu_seconds(process) - before
            daemon.get("/")
            before = cpu_seconds(process)
            for second in range(seconds):
                if second % SCRAPE == 0:
                    daemon.get("/metrics")
                time.sleep(1)
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(True))) / 1e6)
            idle = (cpu_seconds(process) - before) / seconds
    print(f"Memory (RSS): {peak:.1f} MB, limit {MOST_MB}")
    print(f"CPU between jobs: {idle:.3%} of a core")
    print(f"With the hourly look of {hourly:.1f} s: {idle + hourly / 3600:.3%}, limit {MOST_CPU:.1%}")
    return peak <= MOST_MB and idle + hourly / 3600 < MOST_CPU


if __name__ == "__main__":
    for name in [name for name in os.environ if name.upper().startswith(("KELLYBOT_", "APCA_"))]:
        del os.environ[name]
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 60))
