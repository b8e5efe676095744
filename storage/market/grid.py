"""Lays rows of bars out as tables with a row per date and a column per symbol."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from storage.errors import DataError

MAX_CELLS = 100_000_000  # dates times symbols: 4.8 GB in six tables
Kept = np.ndarray | slice  # a mask of rows, or all of them


class TooLarge(DataError):
    """More was asked for than fits in memory."""


@dataclass(frozen=True)
class Rows:
    """Some of a file's bars. Values are read a column at a time, to keep the peak of memory low."""

    path: Path
    days: np.ndarray  # since 1970
    codes: np.ndarray  # into `symbols`
    symbols: list[str]
    fields: Collection[str]
    read: Callable[[str, Kept], np.ndarray]  # a field, in those rows
    lines: np.ndarray | None = None  # in a text file
    ignored: Collection[str] = ()  # symbols that another table serves


@dataclass
class _Placed:
    rows: Rows
    kept: Kept
    cells: np.ndarray


def day_number(day: date) -> int:
    return day.toordinal() - date(1970, 1, 1).toordinal()


class Grid:
    """Only dates and symbols that have a row from `start` to `end` get a place."""

    def __init__(
        self, chunks: Iterable[Rows], wanted: Collection[str] | None, start: date, end: date
    ) -> None:
        first, last = day_number(start), day_number(end)
        picked, days, names = [], set[int](), set[str]()
        for rows in chunks:
            listed = np.array(
                [(wanted is None or s in wanted) and s not in rows.ignored for s in rows.symbols], dtype=bool
            )
            keep = (rows.days >= first) & (rows.days <= last)
            if not listed.all():
                keep &= listed[rows.codes]
            if keep.any():
                kept: Kept = slice(None) if keep.all() else keep
                days.update(_distinct(rows.days[kept]))
                codes = _distinct(rows.codes[kept]) if len(rows.symbols) > 1 else [0]
                names.update(rows.symbols[code] for code in codes)
                picked.append((rows, kept))
        self.dates = np.array(sorted(days), dtype="datetime64[D]")
        self.symbols = sorted(names)
        self.fields = {name for rows, _ in picked for name in rows.fields}
        self._shape = (len(days), len(names))
        if len(days) * len(names) > MAX_CELLS:
            raise TooLarge(
                f"{len(names):,} symbols over {len(days):,} days are over the limit of {MAX_CELLS:,} bars. "
                "Choose a smaller universe or fewer years."
            )
        self._placed = self._place(picked) if picked else []
        taken = np.zeros(len(days) * len(names), dtype=np.bool_)
        for chunk in self._placed:
            taken[chunk.cells] = True
        self._repeats = np.count_nonzero(taken) < sum(len(chunk.cells) for chunk in self._placed)

    def _place(self, picked: list[tuple[Rows, Kept]]) -> list[_Placed]:
        days = self.dates.astype(np.int32)
        row_start = np.zeros(days[-1] - days[0] + 1, dtype=int)
        row_start[days - days[0]] = np.arange(len(days)) * len(self.symbols)
        column = {symbol: index for index, symbol in enumerate(self.symbols)}
        placed = []
        for rows, kept in picked:
            cells = row_start[rows.days[kept] - days[0]]
            cells += np.array([column.get(s, 0) for s in rows.symbols], np.int32)[rows.codes[kept]]
            placed.append(_Placed(rows, kept, cells))
        return placed

    def table(self, field: str) -> np.ndarray:
        """NaN where no file has a value."""
        flat = np.full(self._shape[0] * self._shape[1], np.nan)
        for chunk in self._placed:
            if field in chunk.rows.fields:
                values = chunk.rows.read(field, chunk.kept)
                if self._repeats:
                    self._put_checked(flat, chunk, values, field)
                else:
                    flat[chunk.cells] = values
        return flat.reshape(self._shape)

    def _put_checked(self, flat: np.ndarray, chunk: _Placed, values: np.ndarray, field: str) -> None:
        """A bar may be given twice, as in overlapping exports, but not with different values."""
        earlier, given = flat[chunk.cells], ~np.isnan(values)
        flat[chunk.cells[given]] = values[given]
        for other in (earlier, flat[chunk.cells]):
            if (clash := np.abs(other - values) > 1e-6 * np.abs(values)).any():
                index = clash.argmax()
                row, column = divmod(chunk.cells[index], len(self.symbols))
                line = "" if chunk.rows.lines is None else f", line {chunk.rows.lines[chunk.kept][index]}"
                raise DataError(
                    f"{chunk.rows.path}{line}: {self.symbols[column]} has duplicate bars on "
                    f"{self.dates[row]}, with {field} {values[index]:.10g} and {other[index]:.10g}. "
                    "Keep one bar a day."
                )


def _distinct(values: np.ndarray) -> list[int]:
    """Quicker than sorting, as the values span a short range."""
    values = values[np.append(True, values[1:] != values[:-1])]  # a sorted column shrinks to almost nothing
    low = int(values.min())
    present = np.zeros(int(values.max()) - low + 1, dtype=bool)
    present[values - low] = True
    return (np.flatnonzero(present) + low).tolist()
