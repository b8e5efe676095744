"""Market data from a user's file or folder. Nothing here downloads."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from storage.errors import DataError
from storage.market import adjust
from storage.market.adjust import shows_in_prices
from storage.market.files.csv import CsvBars, NoPrices
from storage.market.files.parquet import ParquetBars
from storage.market.files.reference import COLUMNS, Reference
from storage.market.grid import Grid, Rows
from storage.market.market import Market, Membership, Progress
from storage.market.symbols import symbol_in_name
from storage.wording import some

PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt")


class Files:
    def __init__(self, path: Path, progress: Progress | None = None) -> None:
        if not path.exists():
            raise DataError(f"There is no data file or folder at {path}. Give yahoo, alpaca or a path.")
        self.path, self._progress = path, progress
        self._reference = Reference(path)
        self._skipped: list[str] = []

    def membership(self) -> Membership:
        return self._reference.membership

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        reference = self._reference
        bars, seen = self._bars(symbols, start, end)
        absent = [symbol for symbol in symbols or () if seen.isdisjoint(self._names(symbol))]
        if absent:
            seen = {symbol for file in self._files for symbol in file.symbols}
        if self._skipped:
            bars.notes.append(f"Files without prices are left out: {some(self._skipped)}.")
        market = bars.market(
            membership=reference.membership,
            sectors=reference.sectors,
            caps=reference.caps,
            factors=reference.factors,
            tickers=reference.tickers,
            splits_unlisted=self._splits_unlisted(bars),
            unknown=frozenset(symbol for symbol in absent if seen.isdisjoint(self._names(symbol))),
        )
        splits = {
            (name, split.day): split._replace(symbol=name)
            for split in bars.splits + reference.splits
            for name in market.resolve([split.symbol])
            if split.day >= start
        }
        if missed := [f"{s.symbol} ({s.day})" for s in splits.values() if shows_in_prices(market, s)]:
            bars.notes.append(
                f"Prices look unadjusted for a listed split: {some(missed)}. Use split-adjusted prices."
            )
        pa.default_memory_pool().release_unused()
        return replace(market, splits=tuple(sorted(splits.values())), notes=tuple(bars.notes))

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        """The day's opens."""
        bars, _ = self._bars(symbols, day, day)
        opens = dict(zip(bars.symbols, bars.tables["open"].ravel().tolist(), strict=True))
        found = ((s, opens.get(name, 0)) for s in symbols for name in reversed(self._names(s)))
        return {symbol: price for symbol, price in found if price > 0}

    def _splits_unlisted(self, bars: adjust.Bars) -> frozenset[str]:
        """A file lists splits in a column, or in actions.csv unless that names none of its many symbols."""
        listed, acting = {split.symbol for split in bars.splits}, self._reference.acting
        for file in self._files:
            if "split" in file.fields or (
                self._reference.lists_actions
                and (len(self._files) == 1 or len(file.symbols) == 1 or not acting.isdisjoint(file.symbols))
            ):
                listed |= file.symbols
        return frozenset(bars.symbols) - listed

    def _names(self, symbol: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((symbol, *self._reference.tickers.names(symbol))))

    def _bars(self, symbols: Collection[str] | None, start: date, end: date) -> tuple[adjust.Bars, set[str]]:
        wanted = None if symbols is None else {name for symbol in symbols for name in self._names(symbol)}
        adjusted = self._reference.lists_actions and not any("split" in file.fields for file in self._files)
        # Later splits rescale earlier prices, and every period must come out on the same scale.
        last = end if adjusted else date.max
        grid = Grid(self._rows(wanted, start, last), wanted, start, last)
        bars = adjust.Bars.of(grid)
        adjust.drop_impossible(bars)
        adjust.drop_closed_days(bars)
        adjust.join_renamed(bars, self._reference.tickers)
        if not adjusted:
            adjust.apply_splits(bars)
        elif not any({"adj_close", "dividend"} & file.fields for file in self._files):
            bars.tables["dividend"] = self._listed_dividends(bars)
        adjust.fill_gaps(bars)
        rows = bars.dates <= np.datetime64(end)
        bars.keep(rows, np.any(bars.tables["close"][: rows.sum()] > 0, axis=0))
        return bars, grid.seen

    def _listed_dividends(self, bars: adjust.Bars) -> np.ndarray:
        paid = np.zeros_like(bars.tables["close"])
        rows = {day: row for row, day in enumerate(bars.dates.tolist())}
        columns = {name: column for column, symbol in enumerate(bars.symbols) for name in self._names(symbol)}
        for symbol, day, amount in self._reference.dividends():
            if symbol in columns and day in rows and amount > 0:
                paid[rows[day], columns[symbol]] += amount
        return paid

    def _rows(self, wanted: set[str] | None, start: date, end: date) -> Iterator[Rows]:
        for done, file in enumerate(self._files, 1):
            if wanted is None or not isinstance(file, CsvBars) or file.only is None or file.only in wanted:
                yield from file.rows(start, end)
            if self._progress:
                self._progress(done, len(self._files))

    @cached_property
    def _files(self) -> list[ParquetBars | CsvBars]:
        if not self.path.is_dir():
            return [_open(self.path)]
        files = []
        for path in self._price_files():
            try:
                files.append(_open(path))
            except NoPrices:
                if path.stem.isupper() and symbol_in_name(path) and path.suffix.lower() != ".txt":
                    raise
                self._skipped.append(path.name)
        if not files:
            raise DataError(
                f"{self.path} holds no prices. It needs a prices folder, or files named like AAPL.csv "
                "with date and close columns."
            )
        return files

    def _price_files(self) -> list[Path]:
        if (self.path / "prices").is_dir():
            found = list(self.path.glob("prices/**/*"))
        else:
            found = [*self.path.glob("*"), *self.path.glob("*=*/**/*")]  # the second as Arrow partitions
        return sorted(
            path
            for path in found
            if path.suffix.lower() in PARQUET + TEXT
            and path.name not in COLUMNS
            and not path.name.startswith((".", "~$"))
            and path.is_file()
        )


def _open(path: Path) -> ParquetBars | CsvBars:
    return ParquetBars(path) if path.suffix.lower() in PARQUET else CsvBars(path)
