"""Market data from a user's file, folder or DataFrame. Nothing here downloads."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.market import adjust
from storage.market.adjust import shows_in_prices
from storage.market.files.folder import Folder
from storage.market.files.frame import FrameBars
from storage.market.files.layout import Table
from storage.market.files.reference import Reference
from storage.market.grid import Grid, Rows
from storage.market.market import SYNTHETIC, Market, Membership, Progress
from storage.wording import some


@dataclass(frozen=True)
class _OneTable:
    main: Sequence[Table]
    spare: Sequence[Table] = ()
    skipped: Sequence[str] = ()
    has_spare: bool = False


class Tables:
    """A Source over tables of prices, and the reference files beside them."""

    def __init__(
        self, tables: Folder | _OneTable, reference: Reference, progress: Progress | None = None
    ) -> None:
        self._tables, self._reference, self._progress = tables, reference, progress

    def membership(self) -> Membership:
        return self._reference.membership

    def load(
        self, symbols: Collection[str] | None, start: date, end: date, extras: Collection[str] = ()
    ) -> Market:
        reference = self._reference
        bars, tables = self._bars(symbols, start, end)
        absent = [symbol for symbol in symbols or () if set(self._names(symbol)).isdisjoint(bars.symbols)]
        seen = {symbol for table in tables for symbol in table.symbols} if absent else set()
        if self._tables.skipped:
            bars.notes.append(f"Files without prices are left out: {some(self._tables.skipped)}.")
        if reference.is_synthetic:
            bars.notes.insert(0, SYNTHETIC)
        market = bars.market(
            membership=reference.membership,
            sectors=reference.sectors,
            caps=reference.caps,
            factors=reference.factors,
            tickers=reference.tickers,
            splits_unlisted=self._splits_unlisted(bars, tables),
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

    def _splits_unlisted(self, bars: adjust.Bars, tables: list[Table]) -> frozenset[str]:
        """A table lists splits in a column, or in actions.csv unless that names none of its many symbols."""
        listed, acting = {split.symbol for split in bars.splits}, self._reference.acting
        for table in tables:
            if "split" in table.layout.names or (
                self._reference.lists_actions
                and (len(tables) == 1 or len(table.symbols) == 1 or not acting.isdisjoint(table.symbols))
            ):
                listed |= table.symbols
        return frozenset(bars.symbols) - listed

    def _names(self, symbol: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((symbol, *self._reference.tickers.names(symbol))))

    def _bars(
        self, symbols: Collection[str] | None, start: date, end: date
    ) -> tuple[adjust.Bars, list[Table]]:
        wanted = None if symbols is None else {name for symbol in symbols for name in self._names(symbol)}
        tables = self._serving(symbols)
        fields = set[str]().union(*(table.layout.names for table in tables))
        adjusted = self._reference.lists_actions and "split" not in fields
        # Later splits rescale earlier prices, and every period must come out on the same scale.
        last = end if adjusted else date.max
        grid = Grid(self._rows(tables, wanted, start, last), wanted, start, last)
        bars = adjust.Bars.of(grid)
        adjust.drop_impossible(bars)
        adjust.drop_closed_days(bars)
        adjust.join_renamed(bars, self._reference.tickers)
        if not adjusted:
            adjust.apply_splits(bars)
        elif not {"adj_close", "dividend"} & fields:
            bars.tables["dividend"] = self._listed_dividends(bars)
        adjust.fill_gaps(bars)
        rows = bars.dates <= np.datetime64(end)
        bars.keep(rows, np.any(bars.tables["close"][: rows.sum()] > 0, axis=0))
        return bars, tables

    def _listed_dividends(self, bars: adjust.Bars) -> np.ndarray:
        paid = np.zeros_like(bars.tables["close"])
        rows = {day: row for row, day in enumerate(bars.dates.tolist())}
        columns = {name: column for column, symbol in enumerate(bars.symbols) for name in self._names(symbol)}
        for symbol, day, amount in self._reference.dividends():
            if symbol in columns and day in rows and amount > 0:
                paid[rows[day], columns[symbol]] += amount
        return paid

    def _serving(self, symbols: Collection[str] | None) -> list[Table]:
        """The main tables, and the spare ones if those lack a symbol."""
        main = list(self._tables.main)
        if not self._tables.has_spare:
            return main
        known = self._main_symbols()
        if symbols is not None and not any(known.isdisjoint(self._names(symbol)) for symbol in symbols):
            return main
        return main + list(self._tables.spare)

    def _main_symbols(self) -> set[str]:
        return {symbol for table in self._tables.main for symbol in table.symbols}

    def _rows(self, tables: list[Table], wanted: set[str] | None, start: date, end: date) -> Iterator[Rows]:
        main = len(self._tables.main)
        served = self._main_symbols() if len(tables) > main else set()
        for done, table in enumerate(tables, 1):
            for rows in table.rows(wanted, start, end):
                yield rows if done <= main else replace(rows, ignored=served)
            if self._progress:
                self._progress(done, len(tables))


class Files(Tables):
    def __init__(self, path: Path, progress: Progress | None = None) -> None:
        if not path.exists():
            raise DataError(f"There is no data file or folder at {path}. Give yahoo, alpaca or a path.")
        super().__init__(Folder(path), Reference(path if path.is_dir() else None), progress)
        self.path = path


class Frame(Tables):
    """Prices from a long frame, a wide one with a column for each ticker, or yfinance's. It keeps a copy."""

    def __init__(self, frame: pd.DataFrame | pd.Series) -> None:
        super().__init__(_OneTable([FrameBars(frame)]), Reference(None))
