"""One vendor's bars in one Parquet file, with a record of what has been asked for."""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial
from pathlib import Path
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from storage.atomic import replacing
from storage.errors import DataError, DataUnavailable
from storage.market.checks.bars import Bars
from storage.market.checks.road import to_market
from storage.market.files.parquet import ParquetBars
from storage.market.grid import Grid, TooLarge
from storage.market.market import FIELDS, Market, Split
from storage.market.online.vendor import NO_BARS, History
from storage.market.symbols import KNOWN

log = logging.getLogger(__name__)
LOCK_WAIT = 900  # seconds; the holder may be on its first, long download
ROW_GROUP = 250_000
RESERVED = timedelta(days=365)  # for so long after a rename, a former ticker is taken to be nobody else's


class Corrupt(DataError):
    """The cache cannot be read."""


@dataclass(frozen=True)
class Coverage:
    known: bool  # False if the vendor has no such symbol
    start: date
    through: date  # asking again up to this day would bring nothing new
    rows: int
    splits: dict[date, float]
    note: str
    dividends: dict[date, float]


class Cache:
    """Use it within `locked`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.coverage: dict[str, Coverage] = {}
        self._changed: dict[str, History] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path.with_suffix(".lock"), timeout=LOCK_WAIT):
                try:
                    self.coverage = self._read_coverage()
                    yield
                except Corrupt:
                    log.warning(
                        "the price cache is corrupt, and will be rebuilt", extra={"path": str(self.path)}
                    )
                    self.path.replace(self.path.with_suffix(".corrupt"))
                    raise
                finally:
                    self._changed = {}
                    self.__dict__.pop("_stored", None)
        except Timeout:
            raise DataUnavailable(
                f"Another process is still updating {self.path}. Try again later."
            ) from None

    def name_of(self, symbol: str, asked: Collection[str], today: date) -> str:
        """Today's ticker. A former one serves only if the vendor, when `asked`, did not know the later ones,
        and no other security can have it yet."""
        newest, *former = KNOWN.names(symbol)
        names = [
            newest,
            *(n for n in former if not KNOWN.is_reused(n) and today - KNOWN.retired(n) < RESERVED),
        ]
        denied = {
            name
            for name in names
            if name in asked and name in self.coverage and not self.coverage[name].known
        }
        return next((name for name in names if name not in denied), names[0])

    def market(self, symbols: Collection[str], start: date, end: date) -> Market:
        return to_market(partial(self._bars, symbols, start), end, adjusted=True)

    def _bars(self, symbols: Collection[str], start: date, end: date) -> Bars:
        with self._reading():
            rows = ParquetBars(self.path).rows(None, start, end) if self.path.exists() else ()
            bars = Bars.of(Grid(rows, set(symbols), start, end))
        return with_actions(bars, [self.coverage[symbol] for symbol in bars.symbols])

    def history(self, symbol: str) -> History:
        if symbol in self._changed:
            return self._changed[symbol]
        if symbol not in self._stored:
            return NO_BARS
        table, covered = self._stored[symbol], self.coverage[symbol]
        values = np.column_stack([table[name].to_numpy() for name in FIELDS])
        return History(table["date"].to_numpy(), values, covered.splits, covered.note, covered.dividends)

    def put(self, symbol: str, history: History, known: bool, start: date, through: date) -> None:
        self._stored.pop(symbol, None)
        self._changed[symbol] = history
        self.coverage[symbol] = Coverage(
            known, start, through, len(history.days), history.splits, history.note, history.dividends
        )

    def save(self) -> None:
        if not self._changed:
            return
        for symbol, history in self._changed.items():
            columns = [history.days, pa.repeat(symbol, len(history.days)), *history.values.T]
            self._stored[symbol] = pa.table(columns, ["date", "symbol", *FIELDS])
        self._changed = {}
        listed = [
            [
                symbol,
                e.known,
                e.start,
                e.through,
                e.rows,
                list(e.splits.items()),
                e.note,
                list(e.dividends.items()),
            ]
            for symbol, e in self.coverage.items()
        ]
        record = json.dumps(listed, default=str).encode()
        table = pa.concat_tables(self._stored[symbol] for symbol in self.coverage)
        for abandoned in self.path.parent.glob(f".{self.path.name}.*.part"):
            abandoned.unlink()
        with replacing(self.path) as file:
            pq.write_table(
                table.replace_schema_metadata({"entries": record, "checksum": str(crc32(record))}),
                file,
                row_group_size=ROW_GROUP,
                use_dictionary=["date", "symbol"],
                write_page_checksum=True,
            )

    def _read_coverage(self) -> dict[str, Coverage]:
        if not self.path.exists():
            return {}
        with self._reading():
            stored, day = pq.read_schema(self.path).metadata, date.fromisoformat
            if int(stored[b"checksum"]) != crc32(stored[b"entries"]):
                raise ValueError("wrong checksum")
            coverage = {}
            for symbol, known, start, through, rows, splits, note, *rest in json.loads(stored[b"entries"]):
                paid = rest[0] if rest else ()  # 0.1.0 kept no dividends
                ratios, dividends = ({day(d): value for d, value in events} for events in (splits, paid))
                coverage[symbol] = Coverage(known, day(start), day(through), rows, ratios, note, dividends)
            return coverage

    @cached_property
    def _stored(self) -> dict[str, pa.Table]:
        """Each symbol's rows lie together, in the order of the coverage."""
        if not self.coverage:
            return {}
        with self._reading(), pq.ParquetFile(self.path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        ends = np.cumsum([covered.rows for covered in self.coverage.values()])
        return {
            s: table.slice(end - e.rows, e.rows)
            for (s, e), end in zip(self.coverage.items(), ends, strict=True)
        }

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError, MemoryError, TooLarge:
            raise
        except pa.ArrowException, DataError, OSError, ValueError, KeyError, TypeError:
            raise Corrupt(f"The price cache {self.path} is corrupt. Run kellybot data update.") from None


def with_actions(bars: Bars, listings: Sequence[Coverage | History]) -> Bars:
    """Adds the splits and dividends that the vendor lists for each of the symbols."""
    rows = {day: row for row, day in enumerate(bars.dates.tolist())}
    cells, fractions = [], []
    for column, (symbol, listing) in enumerate(zip(bars.symbols, listings, strict=True)):
        bars.splits += [Split(symbol, day, ratio) for day, ratio in listing.splits.items()]
        for day in listing.dividends.keys() & rows.keys():
            cells.append(rows[day] * len(listings) + column)
            fractions.append(listing.dividends[day])
    if cells:
        bars.tables["dividend"] = np.zeros(bars.close.shape, np.float32)
        bars.tables["dividend"].flat[cells] = bars.close.flat[cells] * fractions
    return bars
