"""Plants each kind of fault in each source many times: python -m tests.studies.bad_bars [TRIALS]

Exits 1 if any fault changed a return without being named.
"""

import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from tests.storage.market.planted import KINDS, SOURCES, can_show, trial

OUTCOMES = ("clean", "missing", "named", "silent")


def main(trials, root):
    os.environ["YF_DISABLE_CURL_CFFI"] = "1"  # so that the fake Yahoo gets the requests
    total = Counter()
    print(f"{'fault':30}" + "".join(f"{outcome:>9}" for outcome in OUTCOMES))
    for kind in KINDS:
        counts = Counter()
        for number, source in enumerate(SOURCES):
            for seed in range(number * trials, (number + 1) * trials) if can_show(source, kind) else ():
                counts[outcome := trial(source, kind, seed, Path(mkdtemp(dir=root)))] += 1
                if outcome == "silent":
                    print(f"  silent: {source}, {kind}, seed {seed}")
        print(f"{kind:30}" + "".join(f"{counts[outcome]:9}" for outcome in OUTCOMES), flush=True)
        total += counts
    print(f"{'all':30}" + "".join(f"{total[outcome]:9}" for outcome in OUTCOMES))
    return int(total["silent"] > 0)


if __name__ == "__main__":
    with TemporaryDirectory() as root:  # yfinance keeps using the first folder that it is given
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 20, root))
