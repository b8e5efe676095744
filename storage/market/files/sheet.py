"""Finds the table in a text file, whatever its separator and whatever stands above it."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from storage.errors import DataError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
Titles = Mapping[str, Sequence[str]]  # each column's accepted titles, best first, as `plain` gives them


def plain(title: str) -> str:
    """`Adj. Close ($)` and `5. adj_close` are both `adjclose`."""
    return re.sub(r"^\d\. |\(.*\)|[\W_]", "", title.strip().lower())


def locate(header: Sequence[str], titles: Titles) -> dict[str, int]:
    """The position of each column that is there."""
    found = [plain(title) for title in header]
    best = {name: next((t for t in accepted if t in found), None) for name, accepted in titles.items()}
    return {name: found.index(title) for name, title in best.items() if title is not None}


@dataclass(frozen=True)
class Sheet:
    """The rows below a header: trimmed text, or the typed columns of a Parquet file or a frame."""

    path: Path
    separator: str
    header: list[str]
    cells: pa.Table
    lines: np.ndarray | pd.RangeIndex  # each row's line in the file

    @classmethod
    def of(cls, path: Path, titles: list[str], columns: Sequence[pa.Array]) -> Sheet:
        cells = pa.table(list(columns), [str(position) for position in range(len(titles))])
        return cls(path, ",", titles, cells, pd.RangeIndex(1, len(cells) + 1))

    def column(self, position: int) -> pa.Array:
        column = self.cells.column(position)
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def where(self, keep: Any) -> Sheet:
        keep = np.asarray(keep)
        return self if keep.all() else replace(self, cells=self.cells.filter(keep), lines=self.lines[keep])

    def locate(self, titles: Titles) -> dict[str, int]:
        found, seen = locate(self.header, titles), [plain(title) for title in self.header]
        for position in found.values():
            if seen.count(seen[position]) > 1:
                raise DataError(f"{self.path} has several columns titled {self.header[position]}. Keep one.")
        return found

    def without_totals(self) -> Sheet:
        """Less a closing row of sums or means."""
        if not len(self.lines):
            return self
        last = self.cells.slice(len(self.lines) - 1).to_pylist()[0].values()
        labels = {"total", "totals", "grandtotal", "sum", "average"} & set(map(plain, last))
        # SUM is a ticker too.
        return self.where(self.lines != self.lines[-1]) if labels and "SUM" not in last else self

    def fault(self, row: int | np.integer, position: int, problem: str) -> DataError:
        value, title = self.cells.column(position)[int(row)].as_py(), self.header[position][:40]
        return DataError(f"{self.path}, line {self.lines[row]}: {title} {str(value)[:40]!r} {problem}.")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    titles: list[str]


def find_header(text: str, accept: Callable[[list[str]], bool]) -> Header | None:
    """The first line that `accept` takes for a header, under any separator."""
    return next(find_headers(text, accept), None)


def find_headers(text: str, accept: Callable[[list[str]], bool]) -> Iterator[Header]:
    for number, line in enumerate(islice(StringIO(text[:1_000_000]), HEADER_WITHIN), 1):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            if accept(titles := split(line, separator)):
                yield Header(number, separator, titles)
                break
            if not line.count(separator):
                break


def split(line: str, separator: str) -> list[str]:
    clipped = line[: csv.field_size_limit()].rstrip("\n").replace("\n", " ")
    return [cell.strip() for cell in next(csv.reader([clipped], delimiter=separator, skipinitialspace=True))]


def read_sheet(path: Path, text: str, header: Header) -> Sheet:
    names = [str(position) for position in range(len(header.titles))]
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode() + b"\n\n"),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=header.line, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        raise DataError(f"{path} cannot be read as a table. Look for a quote that is not closed.") from None
    lines = header.line + 1 + np.arange(len(cells) + len(ragged))
    if len(lines) < text.count("\n") + 2 - header.line:
        _refuse_open_quote(path, text, header, cells)
    if ragged:
        rows = [_fit(path, line, row, header) for line, row in ragged.items()]
        lines = np.append(np.setdiff1d(lines, list(ragged)), list(ragged))
        cells = pa.concat_tables([cells, pa.table(list(map(list, zip(*rows, strict=True))), names)])
        cells, lines = cells.take(np.argsort(lines)), np.sort(lines)
    trimmed = [pc.utf8_trim(column, ' \t\xa0\0"') for column in cells.columns]
    filled = np.any([pc.binary_length(column).to_numpy() > 0 for column in trimmed], axis=0)
    remark = np.asarray(pc.starts_with(trimmed[0], "# ")) | np.asarray(pc.starts_with(trimmed[0], "```"))
    return Sheet(path, header.separator, header.titles, pa.table(trimmed, names), lines).where(
        filled & ~remark
    )


def _refuse_open_quote(path: Path, text: str, header: Header, cells: pa.Table) -> None:
    """A quoted value may span lines, but one that holds whole rows comes from a stray quote."""
    rows_inside = rf"\n.*[{header.separator}]"
    swallowed = any(pc.any(pc.match_substring_regex(column, rows_inside)).as_py() for column in cells.columns)
    if swallowed or text.count('"') % 2:
        below = enumerate(text.split("\n")[header.line :], header.line + 1)
        line = next((number for number, row in below if row.count('"') % 2), header.line)
        raise DataError(f"{path}, line {line}: a quote is not closed. Keep each row on one line.")


def _fit(path: Path, line: int, text: str, header: Header) -> list[str]:
    """A short row is padded. A long one has a stray separator, which would shift its values."""
    row, width = [] if text.startswith("#") else split(text, header.separator), len(header.titles)
    if any(row[width:]):
        raise DataError(
            f"{path}, line {line}: {text[:60]!r} has {len(row)} values under {width} titles. "
            f"Put quotes around a value that holds {header.separator!r}."
        )
    return (row + [""] * width)[:width]
