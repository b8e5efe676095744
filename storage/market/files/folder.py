"""Finds the tables of prices in a user's file or folder."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from storage.errors import DataError
from storage.market.files import parquet
from storage.market.files.csv import LIMIT_MB, CsvBars
from storage.market.files.documents import BUNDLES, COMPRESSED, TEXT, documents
from storage.market.files.layout import FIELD_TITLED, NoPrices, Table
from storage.market.files.reference import is_reference
from storage.market.files.sheet import plain
from storage.market.symbols import symbol_in_name

MAX_FILES = 200_000


class Folder:
    """A folder's `main` tables are those under prices/, or else its own files.

    Its sub-folders, zips and workbooks may hold anything, such as older copies. So they are `spare`: they
    serve only the symbols that the main tables lack, and what cannot be read there is named and left out.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: list[str] = []
        self._refusal = DataError(f"{path} holds no prices.")
        self._dedicated = (path / "prices").is_dir()

    @cached_property
    def main(self) -> list[Table]:
        paths = filter(self._is_main, self._files) if self.path.is_dir() else [self.path]
        tables = self._chosen([table for path in paths for table in self._open(path)])
        if not tables and not self.path.is_dir():
            raise self._refusal
        if not tables and not self.spare:
            raise DataError(
                f"{self.path} holds no prices. It needs a prices folder, or files named like AAPL.csv "
                "with date and close columns."
            )
        return tables

    @cached_property
    def spare(self) -> list[Table]:
        tables: list[Table] = []
        for path in self._files:
            if not self._is_main(path):
                try:
                    tables += self._open(path)
                except DataError:
                    self.skipped.append(path.name)
        return self._chosen(tables)

    @cached_property
    def has_spare(self) -> bool:
        return not all(map(self._is_main, self._files))

    def _is_main(self, path: Path) -> bool:
        top, *below = path.relative_to(self.path).parts
        return (
            self._dedicated or "=" in top or not (below or path.suffix.lower() in BUNDLES)
        )  # = marks a partition

    def _open(self, path: Path) -> list[Table]:
        tables: list[Table] = []
        parts = [None] if path.suffix.lower() in parquet.SUFFIXES else documents(path, LIMIT_MB)
        for part in parts:
            name = part.path if part else path
            try:
                tables.append(CsvBars(part) if part else parquet.ParquetBars(path))
            except NoPrices as error:
                if name.stem.isupper() and symbol_in_name(name) and name.suffix.lower() != ".txt":
                    raise
                self._skip(name, error)
        return tables

    def _chosen(self, tables: list[Table]) -> list[Table]:
        """Less the wide tables that hold something else, or stand beside what is surely prices."""
        chosen, sure = [], any(not table.layout.bare for table in tables)
        for table in tables:
            try:
                if table.layout.bare and sure and plain(table.path.stem) not in (*FIELD_TITLED, "prices"):
                    self.skipped.append(table.path.name)
                elif not table.layout.bare or table.symbols:
                    chosen.append(table)
            except NoPrices as error:
                self._skip(table.path, error)
        return chosen

    def _skip(self, path: Path, why: DataError) -> None:
        self.skipped.append(path.name)
        self._refusal = why

    @cached_property
    def _files(self) -> list[Path]:
        found = list(islice(_walk(self.path / "prices" if self._dedicated else self.path), MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise DataError(
                f"{self.path} holds over {MAX_FILES:,} files. Put the prices in a folder of their own."
            )
        return sorted(path for path in found if _may_hold_prices(path))


def _walk(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folders[:] = [
            name for name in folders if not name.startswith(".") and name not in ("factors", "site-packages")
        ]
        yield from (Path(parent, name) for name in files)


def _may_hold_prices(path: Path) -> bool:
    inner = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
    known = inner.suffix.lower() in TEXT or path.suffix.lower() in (*parquet.SUFFIXES, *BUNDLES)
    return known and not is_reference(path) and not path.name.startswith((".", "~$"))
