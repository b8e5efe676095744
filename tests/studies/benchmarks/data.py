"""Times the loading of ten years of bars: python -m tests.studies.benchmarks.data [SYMBOLS ...]

Each figure is the best of three fresh processes, after their imports: CPU seconds, wall seconds, and the
growth in peak memory.
"""

import resource
import subprocess
import sys
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from storage.market import quality
from storage.market.files.export import export_bars
from storage.market.files.source import Files
from storage.market.market import FIELDS
from storage.market.online.cache import Cache
from storage.market.online.source import Online
from storage.market.online.vendor import History
from storage.market.synthetic import synthetic_market, write_folder

START, END = date(2015, 1, 1), date(2024, 12, 31)
CASES = {
    "cache": "cache",
    "folder of Parquet": "folder",
    "one Parquet file": "folder/prices/bars.parquet",
    "a CSV per symbol": "csv",
    "one CSV file": "long.csv",
}
LARGEST_CSV = 1000  # symbols; more would pass the size limit of one file


class CacheOnly:
    """Stands in for Yahoo, so that a cache that lacks something stops the benchmark and calls no host."""

    name = "Yahoo"

    def history(self, symbols, start, answers):
        raise SystemExit(f"The cache lacks {symbols[0]}.")


def names(count):
    return [*(f"S{i:04d}" for i in range(count - 1)), "SPY"]


def prepare(folder, count):
    market = synthetic_market(START, END, names(count)[:-1])
    write_folder(market, folder / "folder")
    if count <= LARGEST_CSV:
        export_bars(market, folder / "long.csv")
    (folder / "csv").mkdir()
    cache = Cache(folder / "cache" / "yahoo.parquet")
    with cache.locked():
        for column, symbol in enumerate(market.symbols):
            values = np.column_stack([getattr(market, name)[:, column] for name in FIELDS])
            cache.put(symbol, History(market.dates, values), True, START, END)
            table = pa.table([market.dates, *values.round(6).T], ["date", *FIELDS])
            pyarrow.csv.write_csv(table, folder / "csv" / f"{symbol}.csv")
        cache.save()


def measure(path, count):
    source = Online([CacheOnly()], path) if path.name == "cache" else Files(path)
    peak, cpu, wall = peak_megabytes(), time.process_time(), time.perf_counter()
    market = source.load(names(count), START, END)
    figures = time.process_time() - cpu, time.perf_counter() - wall, peak_megabytes() - peak
    assert market.close.shape == (2516, count)
    cpu = time.process_time()
    for day in market.days[-100:]:
        quality.check(market, market.symbols, day)
    print(*figures, (time.process_time() - cpu) * 10)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def child(*args):
    command = [sys.executable, "-m", "tests.studies.benchmarks.data", *map(str, args)]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def main(counts):
    print(f"{'source':20}{'symbols':>8}{'CPU s':>8}{'wall s':>8}{'MB':>7}{'gate ms':>9}")
    for count in counts:
        with TemporaryDirectory() as folder:
            child("prepare", folder, count)  # a child would inherit this process's peak of memory
            for title, name in CASES.items():
                if (path := Path(folder, name)).exists():
                    cpu, wall, memory, gate = min(child("measure", path, count) for _ in range(3))
                    print(f"{title:20}{count:8}{cpu:8.2f}{wall:8.2f}{memory:7.0f}{gate:9.2f}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["prepare" | "measure" as step, path, count]:
            (prepare if step == "prepare" else measure)(Path(path), int(count))
        case counts:
            main([int(count) for count in counts] or [500, 5000])
