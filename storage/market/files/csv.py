"""Bars from text: one long or wide table, or one symbol's as a vendor exports it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from storage.market.files.documents import Document
from storage.market.files.layout import (
    WANTED,
    NoPrices,
    layout_of,
    long_layout,
    named_symbol,
    rows_of,
    wide_layout,
)
from storage.market.files.sheet import Header, Sheet, find_header, read_sheet, split
from storage.market.grid import Rows

LIMIT_MB = 500


class CsvBars:
    """Opening it reads only the header, so that other symbols' files in a folder cost little."""

    def __init__(self, document: Document) -> None:
        self.path, self._read = document
        text = self._read()
        header = find_header(text, lambda titles: bool(long_layout(titles))) or find_header(
            text, lambda titles: bool(wide_layout(titles, self.path))
        )
        if header is None:
            raise NoPrices(f"{self.path} has no row of titles for prices. {WANTED}")
        self._header = _with_tickers(header, text)
        self.layout = layout_of(self._header.titles, self.path)
        self._only = named_symbol(self.path) if self.layout.fields and self.layout.symbol is None else None

    def rows(self, wanted: set[str] | None, start: date, end: date) -> Iterator[Rows]:
        if wanted is None or self._only is None or self._only in wanted:
            yield from self._parsed

    @cached_property
    def symbols(self) -> set[str]:
        return {self._only} if self._only else {symbol for rows in self._parsed for symbol in rows.symbols}

    @cached_property
    def _parsed(self) -> list[Rows]:
        sheet = read_sheet(self.path, self._read(), self._header).without_totals()
        return rows_of(sheet.where(self._holds_bar(sheet)), self.layout)

    def _holds_bar(self, sheet: Sheet) -> np.ndarray:
        """False for rows of units, repeated titles and footers: no digit starts the date or is in a price."""
        holds = np.array(pc.utf8_is_digit(pc.utf8_slice_codeunits(sheet.column(self.layout.date), 0, 1)))
        if not holds.all():
            undated = sheet.where(~holds)
            closes = [
                fields.get("close", fields.get("adj_close", min(fields.values())))
                for fields in self.layout.tickers.values() or [self.layout.fields]
            ]
            priced = [pc.match_substring_regex(undated.column(at), r"^[^\pL]*\d") for at in closes]
            holds[~holds] = np.any(priced, axis=0)
        return holds


def _with_tickers(header: Header, text: str) -> Header:
    """yfinance gives the tickers a row of their own, above or below the titles."""
    near = text[:1_000_000].split("\n", header.line + 1)[max(header.line - 2, 0) : header.line + 1]
    for row in (split(line, header.separator) for line in near):
        if row[:1] == ["Ticker"] and row != header.titles:
            pairs = zip(header.titles[1:], row[1:], strict=False)
            return replace(header, titles=["Date", *(str(pair) if all(pair) else "" for pair in pairs)])
    return header
