"""Market data from a user's file, folder or DataFrame. Nothing here downloads."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.market.caps import staleness
from storage.market.checks.bars import Bars
from storage.market.checks.road import CONTEXT, to_market
from storage.market.files.folder import Folder
from storage.market.files.frame import FrameBars
from storage.market.files.layout import Table
from storage.market.files.reference import Reference
from storage.market.grid import Grid, Rows
from storage.market.market import SYNTHETIC, Market, Membership, Progress, prices_on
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
        reference, tables = self._reference, self._serving(symbols)
        market = self._prices(tables, symbols, start, end)
        absent = [symbol for symbol in symbols or () if symbol not in market.columns]
        seen = {symbol for table in tables for symbol in table.symbols} if absent else set()
        notes = [SYNTHETIC] * reference.is_synthetic + list(market.notes)
        if self._tables.skipped:
            notes.append(f"Files without prices are left out: {some(self._tables.skipped)}.")
        caps = reference.caps if "caps" in extras else None
        if caps is not None and caps.columns.isin(market.columns).any():
            notes += staleness(caps, market.days)
        pa.default_memory_pool().release_unused()
        return replace(
            market,
            membership=reference.membership,
            sectors=reference.sectors,
            caps=caps,
            factors=reference.factors,
            splits_unlisted=self._splits_unlisted(market, tables),
            unknown=frozenset(
                symbol for symbol in absent if seen.isdisjoint(reference.tickers.names(symbol))
            ),
            notes=tuple(notes),
        )

    def latest_prices(self, symbols: Collection[str], day: date) -> dict[str, float]:
        """The day's opens."""
        return prices_on(
            self._prices(self._serving(symbols), symbols, day - CONTEXT, day), symbols, day, "open"
        )

    def _prices(self, tables: list[Table], symbols: Collection[str] | None, start: date, end: date) -> Market:
        reference = self._reference
        wanted = None if symbols is None else {name for s in symbols for name in reference.tickers.names(s)}
        fields = set[str]().union(*(table.layout.names for table in tables))

        def read(last: date) -> Bars:
            bars = Bars.of(Grid(self._rows(tables, wanted, start, last), wanted, start, last))
            bars.splits = [split for split in reference.actions.splits if split.day >= start]
            if "dividend" not in fields and (reference.actions.dividends > 0).any():
                columns = reference.tickers.positions(bars.symbols)
                bars.tables["dividend"] = reference.actions.dividend_table(
                    bars.dates, columns, len(bars.symbols)
                )
            return bars

        adjusted = reference.lists_actions and "split" not in fields
        return to_market(read, end, adjusted=adjusted, tickers=reference.tickers, asked=symbols)

    def _splits_unlisted(self, market: Market, tables: list[Table]) -> frozenset[str]:
        """A table lists splits in a column, or in actions.csv unless that names none of its many symbols."""
        listed, acting = {split.symbol for split in market.splits}, set(self._reference.actions.symbols)
        for table in tables:
            if "split" in table.layout.names or (
                self._reference.lists_actions
                and (len(tables) == 1 or len(table.symbols) == 1 or not acting.isdisjoint(table.symbols))
            ):
                listed |= table.symbols
        return frozenset(market.symbols) - listed

    def _serving(self, symbols: Collection[str] | None) -> list[Table]:
        """The main tables, and the spare ones if those lack a symbol."""
        main = list(self._tables.main)
        if not self._tables.has_spare:
            return main
        known = self._main_symbols()
        if symbols is not None and not any(
            known.isdisjoint(self._reference.tickers.names(symbol)) for symbol in symbols
        ):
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
