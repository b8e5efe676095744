"""Market data from a user's file or folder."""

from collections.abc import Collection
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from storage.errors import DataError
from storage.market.market import FACTORS, FIELDS, Market, Membership, StockSplit
from storage.market.renames import spellings


class Files:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DataError(f"There is no data file or folder at {path}.")
        self.path = path

    def membership(self) -> Membership:
        file = self.path / "membership.csv"
        if not file.exists():
            return Membership()
        rows = pd.read_csv(file, dtype=str, keep_default_na=False).itertuples(index=False)
        day = date.fromisoformat
        return Membership(tuple((r.symbol, day(r.start), day(r.end) if r.end else date.max) for r in rows))

    def load(self, symbols: Collection[str] | None, start: date, end: date) -> Market:
        keep: list[tuple[str, str, object]] = [("date", ">=", start), ("date", "<=", end)]
        if symbols is not None:
            keep.append(("symbol", "in", [name for symbol in symbols for name in spellings(symbol)]))
        table = pq.read_table(self.path / "prices", filters=keep)
        rows, dates = pd.factorize(table["date"].to_numpy(), sort=True)
        columns, names = pd.factorize(table["symbol"].to_pandas(), sort=True)
        fields = {name: np.full((len(dates), len(names)), np.nan) for name in FIELDS}
        for name, values in fields.items():
            values[rows, columns] = table[name].to_numpy()
        actions = pd.read_csv(self.path / "actions.csv").query("split != 1")
        caps = pd.read_csv(self.path / "market-caps.csv", parse_dates=["date"])
        factors = pd.read_csv(next((self.path / "factors").iterdir()), skiprows=4, index_col=0, dtype=str)
        factors = factors[factors.index.str.fullmatch(r"\d{6}", na=False)].astype(float) / 100
        factors.index = pd.to_datetime(factors.index, format="%Y%m") + pd.offsets.MonthEnd(0)
        return Market(
            dates.astype("datetime64[D]"),
            tuple(names),
            **fields,
            splits=tuple(
                StockSplit(r.symbol, date.fromisoformat(r.date), r.split) for r in actions.itertuples()
            ),
            membership=self.membership(),
            sectors=pd.read_csv(self.path / "sectors.csv", index_col="symbol")["sector"].to_dict(),
            caps=caps.pivot_table(index="date", columns="symbol", values="market_cap"),
            factors=factors[list(FACTORS)],
        )

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        market = self.load(symbols, day, day)
        return {s: float(market.open[0, market.columns[s]]) for s in symbols if s in market.columns}
