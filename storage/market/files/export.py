"""A market's bars as one long CSV file, which `--data` reads back."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from storage.atomic import replacing
from storage.market.market import FIELDS, Market

COLUMNS = ("date", "symbol", *FIELDS)


def export_bars(market: Market, path: Path) -> None:
    """By symbol, then date."""
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with replacing(path) as file:
        file.write(",".join(COLUMNS).encode() + b"\n")
        for column, symbol in enumerate(market.symbols):
            rows = np.flatnonzero(~np.isnan(market.close[:, column]))
            *prices, volume = (
                pa.array(getattr(market, name)[rows, column], from_pandas=True) for name in FIELDS
            )
            table = pa.table([market.dates[rows], pa.repeat(symbol, len(rows)), *prices, volume], COLUMNS)
            pyarrow.csv.write_csv(table, file, options)
