"""Bars from a text file: one long table, or one symbol's as a vendor exports it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import DataError
from storage.market.files import cells
from storage.market.files.sheet import Sheet, find_header, locate, plain, read_sheet, split
from storage.market.grid import BAR_TITLES, Rows
from storage.market.symbols import NOT_A_SYMBOL, clean_symbol, symbol_in_name
from storage.text import read_text

LIMIT_MB = 500


class NoPrices(DataError):
    """The file holds something else."""


class CsvBars:
    """Opening it reads only the header, so that other symbols' files in a folder cost little."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path, LIMIT_MB)
        header = find_header(text, _is_header)
        if header is None:
            raise NoPrices(
                f"{path} has no row of titles with a date and a close. "
                "Its columns should be like date,symbol,open,high,low,close,adj_close,volume."
            )
        # yfinance titles its first column Price, and gives the tickers a row of their own.
        near = text[:1_000_000].split("\n", header.line + 1)[max(header.line - 2, 0) : header.line + 1]
        rows = [split(line, header.separator) for line in near]
        self._tickers = next((row[1:] for row in rows if row[:1] == ["Ticker"] and row != header.titles), [])
        if "date" not in locate(header.titles, BAR_TITLES):
            header = replace(header, titles=["Date", *header.titles[1:]])
        self._header, found = header, locate(header.titles, BAR_TITLES)
        self.fields = found.keys() - {"date", "symbol"}
        self.only = None if self._tickers or "symbol" in found else self._symbol_in_name()

    def rows(self, start: date, end: date) -> Iterator[Rows]:
        return iter(self._parsed)

    @property
    def symbols(self) -> set[str]:
        return {self.only} if self.only else {symbol for rows in self._parsed for symbol in rows.symbols}

    @cached_property
    def _parsed(self) -> list[Rows]:
        sheet = read_sheet(self.path, read_text(self.path, LIMIT_MB), self._header).without_totals()
        if not self._tickers:
            return [self._bars(sheet, self.only)]
        chunks = []
        for ticker in dict.fromkeys(filter(None, self._tickers)):
            if not (symbol := clean_symbol(ticker)):
                raise DataError(f"{self.path}: {ticker[:40]!r} {NOT_A_SYMBOL}.")
            own = [0, *(i for i, t in enumerate(self._tickers[: len(sheet.header) - 1], 1) if t == ticker)]
            block = replace(sheet, header=[sheet.header[i] for i in own], cells=sheet.cells.select(own))
            chunks.append(self._bars(block, symbol))
        return chunks

    def _bars(self, sheet: Sheet, symbol: str | None) -> Rows:
        found = sheet.locate(BAR_TITLES)
        price = found.get("close", found.get("adj_close"))
        if price is None:
            raise DataError(f"{self.path} has no close for {symbol}. Export it again.")
        sheet = sheet.where(_holds_bar(sheet.column(found["date"]), sheet.column(price)))
        if not len(sheet.lines):
            raise DataError(f"{self.path} has titles but no prices. Export it again.")
        if "adj_close" not in found and "stocksplits" in map(plain, sheet.header):
            found.pop("dividend", None)  # yfinance's closes then include the dividends already
        days = cells.dates(sheet, found.pop("date")).astype(np.int32)
        position = found.pop("symbol", None)
        if position is None or self._is_company_name(sheet, position):
            codes, names = np.zeros(len(days), np.int8), [symbol or self._symbol_in_name()]
        else:
            codes, names = cells.symbols(sheet, position)
        values = dict(zip(found, cells.numbers(sheet, list(found.values())), strict=True))
        return Rows(self.path, days, codes, names, values.keys(), values.__getitem__, sheet.lines)

    def _is_company_name(self, sheet: Sheet, position: int) -> bool:
        if plain(sheet.header[position]) != "name":
            return False
        first, *others = sheet.column(position).unique().to_pylist()
        return not others and not (first.isupper() and clean_symbol(first))

    def _symbol_in_name(self) -> str:
        if symbol := symbol_in_name(self.path):
            return symbol
        raise DataError(f"{self.path} has no symbol column. Add one, or name the file like AAPL.csv.")


def _is_header(titles: list[str]) -> bool:
    found = locate(titles, BAR_TITLES)
    if "date" in found:
        return "close" in found or "adj_close" in found
    return len(titles) > 1 and titles[0] in ("", "Price") and "close" in map(plain, titles)


def _holds_bar(day: pa.Array, price: pa.Array) -> np.ndarray:
    """False for rows of units, repeated titles and footers: no digit starts the date or is in the price."""
    dated = np.asarray(pc.utf8_is_digit(pc.utf8_slice_codeunits(day, 0, 1)))
    return dated if dated.all() else dated | np.asarray(pc.match_substring_regex(price, r"^[^\pL]*\d"))
