"""Bars from a Parquet file, a row group and a column at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from storage.errors import DataError
from storage.market.files import cells
from storage.market.files.layout import layout_of, named_symbol, rows_of, symbols_of
from storage.market.files.sheet import Sheet
from storage.market.grid import Kept, Rows

SUFFIXES = (".parquet", ".pq")
MAX_ROWS = 100_000_000
BATCH = 2**17  # rows, and bytes of the file, that are read at a time


class ParquetBars:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self.metadata = pq.read_metadata(path)
        self._titles = self.metadata.schema.names
        self.layout = layout_of(self._titles, path)
        self._only = named_symbol(path) if self.layout.fields and self.layout.symbol is None else None
        if self.metadata.num_rows * max(len(self.layout.tickers), 1) > MAX_ROWS:
            raise DataError(f"{path} is over the limit of {MAX_ROWS:,} bars. Keep daily bars only.")
        self._groups = [g for g in range(self.metadata.num_row_groups) if self.metadata.row_group(g).num_rows]
        self._listed: dict[int, list[str]] = {}  # the symbols of each group that has been read

    def rows(self, wanted: set[str] | None, start: date, end: date) -> Iterator[Rows]:
        if self.layout.tickers:
            yield from self._wide
        elif wanted is None or self._only is None or self._only in wanted:
            for group in self._groups:
                if self._may_overlap(group, start, end):
                    days = cells.bar_dates(self._column(group, self.layout.date), 0)
                    yield Rows(
                        self.path, days, *self._symbols(group), self.layout.names, partial(self._read, group)
                    )

    @cached_property
    def symbols(self) -> set[str]:
        if self.layout.tickers:
            return {rows.symbols[0] for rows in self._wide}
        return {
            symbol for group in self._groups for symbol in self._listed.get(group) or self._symbols(group)[1]
        }

    @cached_property
    def _wide(self) -> list[Rows]:
        with self._reading(), pq.ParquetFile(self.path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        return rows_of(Sheet.of(self.path, table.column_names, table.columns), self.layout)

    def _may_overlap(self, group: int, start: date, end: date) -> bool:
        known = self.metadata.row_group(group).column(self.layout.date).statistics
        if known is None or not known.has_min_max or not isinstance(known.min, date):
            return True
        first, last = (day.date() if isinstance(day, datetime) else day for day in (known.min, known.max))
        return (first - end).days <= 1 and (start - last).days <= 1  # a day's slack for time zones

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).partition("\n")[0][:120]
            raise DataError(f"{self.path} cannot be read as Parquet ({reason}). Export it again.") from None

    def _batches(self, group: int, position: int) -> Iterator[Sheet]:
        """A column of a group, in pieces small enough for their memory to be used again."""
        title, first = self._titles[position], 1
        with (
            self._reading(),
            pq.ParquetFile(
                self.path,
                metadata=self.metadata,
                read_dictionary=[title] if position == self.layout.symbol else None,
                page_checksum_verification=True,
                buffer_size=BATCH,
                pre_buffer=False,
            ) as file,
        ):
            for batch in file.iter_batches(BATCH, [group], [title], use_threads=False):
                yield Sheet(
                    self.path, ",", [title], pa.table(batch), pd.RangeIndex(first, first + len(batch))
                )
                first += len(batch)

    def _column(self, group: int, position: int) -> Sheet:
        whole = pa.concat_tables(sheet.cells for sheet in self._batches(group, position))
        return Sheet.of(self.path, whole.column_names, whole.columns)

    def _symbols(self, group: int) -> tuple[np.ndarray, list[str]]:
        if self.layout.symbol is None:
            return np.zeros(self.metadata.row_group(group).num_rows, np.int8), [str(self._only)]
        codes, self._listed[group] = symbols_of(self._column(group, self.layout.symbol), 0)
        return codes.astype(np.min_scalar_type(len(self._listed[group]))), self._listed[group]

    def _read(self, group: int, name: str, kept: Kept) -> np.ndarray:
        pieces = []
        for sheet in self._batches(group, self.layout.fields[name]):
            wanted = kept if isinstance(kept, slice) else kept[sheet.lines[0] - 1 : sheet.lines[-1]]
            pieces.append(cells.numbers(sheet, [0])[0][wanted])
        return np.concatenate(pieces)
