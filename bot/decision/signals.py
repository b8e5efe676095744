"""The user's signals, as they were known on a day."""

from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bot.given import Given
from storage.market.files.signals import read_signals
from storage.market.market import Market


class Signals:
    def __init__(self, table: pd.DataFrame) -> None:
        """`table` is sorted by `available`."""
        self.table = table
        self._days = table["available"].to_numpy().astype("datetime64[D]")

    def known(self, as_of: date, market: Market) -> pd.DataFrame:
        """A copy of the rows that were available by the close of `as_of`, under the market's tickers."""
        rows = self.table.iloc[: self._count(as_of)].copy()
        if renamed := {s: name for s in self._symbols if (name := market.spelling(s)) != s}:
            rows["symbol"] = rows["symbol"].replace(renamed)
        return rows

    def digest(self, as_of: date = date.max) -> bytes:
        """Changes if any row that was available by then does."""
        return self._running_hash[self._count(as_of)].tobytes()

    def _count(self, as_of: date) -> int:
        return int(self._days.searchsorted(np.datetime64(as_of), side="right"))

    @cached_property
    def _symbols(self) -> list[str]:
        return self.table["symbol"].unique().tolist()

    @cached_property
    def _running_hash(self) -> np.ndarray:
        hashable = self.table.astype(
            {name: str for name, kind in self.table.dtypes.items() if kind.kind == "O"}
        )
        return np.cumulative_sum(pd.util.hash_pandas_object(hashable).to_numpy(), include_initial=True)


def open_signals(setting: Given | Path) -> Signals:
    return setting.value if isinstance(setting, Given) else Signals(read_signals(setting))
