"""Bars from a Parquet file, a row group and a column at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from storage.errors import DataError
from storage.market.files import cells
from storage.market.files.sheet import Sheet, locate
from storage.market.grid import BAR_TITLES, Rows
from storage.market.symbols import NOT_A_SYMBOL, clean_symbol, symbol_in_name

MAX_ROWS = 100_000_000


class ParquetBars:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self.metadata = pq.read_metadata(path)
        titles = self.metadata.schema.names
        self._positions = locate(titles, BAR_TITLES)
        self._titles = {name: titles[position] for name, position in self._positions.items()}
        self.fields = self._titles.keys() - {"date", "symbol"}
        self._named = symbol_in_name(path)
        if "date" not in self._titles or not {"close", "adj_close"} & self.fields:
            raise DataError(
                f"{path} needs the columns date, symbol and close; it has {', '.join(titles[:12])}."
            )
        if "symbol" not in self._titles and not self._named:
            raise DataError(f"{path} has no symbol column. Add one, or name the file like AAPL.parquet.")
        if self.metadata.num_rows > MAX_ROWS:
            raise DataError(f"{path} is over the limit of {MAX_ROWS:,} rows. Keep daily bars only.")
        self._groups = [g for g in range(self.metadata.num_row_groups) if self.metadata.row_group(g).num_rows]

    def rows(self, start: date, end: date) -> Iterator[Rows]:
        for group in self._groups:
            if self._may_overlap(group, start, end):
                codes, symbols = self._symbols(group)
                yield Rows(
                    self.path, self._days(group), codes, symbols, self.fields, partial(self._read, group)
                )

    @cached_property
    def symbols(self) -> set[str]:
        return {symbol for group in self._groups for symbol in self._symbols(group)[1]}

    def _may_overlap(self, group: int, start: date, end: date) -> bool:
        known = self.metadata.row_group(group).column(self._positions["date"]).statistics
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

    def _column(self, group: int, name: str) -> pa.Array:
        title = self._titles[name]
        with (
            self._reading(),
            pq.ParquetFile(
                self.path,
                metadata=self.metadata,
                read_dictionary=[title] if name == "symbol" else None,
                page_checksum_verification=True,
            ) as file,
        ):
            column = file.read_row_group(group, [title], use_threads=False).column(0)
        if name in ("date", "symbol") and column.null_count:
            raise DataError(f"{self.path} has rows with no {name}. Fill them in or remove them.")
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def _symbols(self, group: int) -> tuple[np.ndarray, list[str]]:
        if "symbol" not in self._titles:
            return np.zeros(self.metadata.row_group(group).num_rows, np.int8), [str(self._named)]
        column = self._column(group, "symbol")
        encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        texts = [str(text) for text in encoded.dictionary.to_pylist()]
        names = [clean_symbol(text) or "" for text in texts]
        if "" in names:
            raise DataError(f"{self.path}: {texts[names.index('')][:40]!r} {NOT_A_SYMBOL}.")
        return encoded.indices.to_numpy().astype(np.min_scalar_type(len(names))), names

    def _days(self, group: int) -> np.ndarray:
        column = self._column(group, "date")
        if not pa.types.is_temporal(column.type):
            return cells.dates(self._as_sheet(column, "date"), 0).astype(np.int32)
        with self._reading():  # a time stamp becomes the date in its own zone
            return column.cast(pa.date32()).view(pa.int32()).to_numpy().copy()

    def _read(self, group: int, name: str) -> np.ndarray:
        column = self._column(group, name)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return column.to_numpy(zero_copy_only=False)
        return cells.numbers(self._as_sheet(column, name), [0])[0]

    def _as_sheet(self, column: pa.Array, name: str) -> Sheet:
        with self._reading():
            text = pa.table([column.cast(pa.string()).fill_null("")], [name])
        return Sheet(self.path, ",", [name], text, np.arange(1, len(column) + 1))
