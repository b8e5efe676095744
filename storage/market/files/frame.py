"""pandas objects as tables, held to the same rules as files."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.market.files.layout import layout_of, rows_of
from storage.market.files.sheet import Sheet
from storage.market.grid import Rows

DATES = ("date", "datetime", "datetime64", "period")  # as pandas infers them


def as_sheet(frame: pd.DataFrame, origin: str) -> Sheet:
    """A copy, with the index as columns unless it only counts the rows."""
    titles, columns = [], []
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        dated = level.inferred_type in DATES or (level.inferred_type == "string" and level[0][:4].isdigit())
        title = "date" if dated else level.name or ("symbol" if level.inferred_type == "string" else None)
        if title is not None and str(title).lower() not in (str(column).lower() for column in frame.columns):
            titles.append(str(title))
            columns.append(_array(level.to_series()))
    for title, column in frame.items():
        parts = tuple(str(part) for part in title if part != "") if isinstance(title, tuple) else (title,)
        titles.append(str(parts[0] if len(parts) == 1 else parts))
        columns.append(_array(column))
    return Sheet.of(Path(origin), titles, columns)


def _array(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype("str")
    return pa.array(column.copy(), from_pandas=True)


def refuse_disorder(origin: object, days: np.ndarray, codes: np.ndarray, symbols: list[str]) -> None:
    """Each symbol's dates must rise. In a frame, disorder is the mark of a merge or a shift gone wrong."""
    order = np.argsort(codes, kind="stable")
    days, codes = days[order].astype("datetime64[D]"), codes[order]
    wrong = np.flatnonzero((days[1:] <= days[:-1]) & (codes[1:] == codes[:-1]))
    if len(wrong):
        row, code = wrong[0], codes[wrong[0]]
        whose = f" for {symbols[code]}" if len(symbols) > 1 else ""
        if np.count_nonzero((days == days[row + 1]) & (codes == code)) > 1:
            raise DataError(
                f"{origin} has repeated dates: {days[row + 1]} is a duplicate{whose}. Keep one row."
            )
        raise DataError(
            f"{origin} has unsorted dates: {days[row + 1]} comes after {days[row]}{whose}. "
            "Sort it by date, as with sort_index()."
        )


class FrameBars:
    def __init__(self, frame: pd.DataFrame | pd.Series) -> None:
        sheet = as_sheet(pd.DataFrame(frame), "The price frame")
        self.path, self.layout = sheet.path, layout_of(sheet.header, sheet.path)
        parsed = rows_of(sheet, self.layout)
        refuse_disorder(self.path, parsed[0].days, parsed[0].codes, parsed[0].symbols)
        self._parsed, self.symbols = parsed, {symbol for rows in parsed for symbol in rows.symbols}

    def rows(self, wanted: set[str] | None, start: date, end: date) -> Iterator[Rows]:
        return iter(self._parsed)
