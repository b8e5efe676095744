"""What the columns of a table of prices hold. The same rules serve text, workbooks, Parquet and frames."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from storage.errors import DataError
from storage.market.files import cells
from storage.market.files.sheet import Sheet, Titles, locate, plain
from storage.market.grid import Kept, Rows
from storage.market.symbols import NOT_A_SYMBOL, clean_symbol, symbol_in_name

KEYS: Titles = {
    "date": (
        "date",
        "dates",
        "exchangedate",
        "tradedate",
        "timestamp",
        "datetime",
        "time",
        "day",
        "indexlevel0",
    ),
    "symbol": ("symbol", "ticker", "tickersymbol", "tic", "code", "stock", "asset", "name"),
}
VALUES: Titles = {
    "open": ("open", "openprice"),
    "high": ("high", "highprice"),
    "low": ("low", "lowprice"),
    "close": ("close", "closelast", "closeprice", "closingprice", "last", "lastprice", "price"),
    "adj_close": ("adjclose", "adjustedclose", "closeadj", "adjcloseprice", "adjusted"),
    "volume": ("volume", "vol"),
    "dividend": ("dividend", "dividends", "dividendamount", "divcash", "exdividend"),
    "gain": ("capitalgains", "capitalgain"),
    "split": ("split", "splits", "stocksplits", "splitcoefficient", "splitfactor", "splitratio"),
}
FIELD_TITLED = {title: name for name, titles in VALUES.items() for title in titles}
WANTED = "Give it the columns date, symbol and close, or a date column and a column for each ticker."
Positions = dict[str, int]  # by field


class NoPrices(DataError):
    """The table holds something else."""


@dataclass(frozen=True)
class Layout:
    """A long table has `fields`, of the symbol in a column or the file's name. A wide one has `tickers`."""

    date: int
    symbol: int | None
    fields: Positions
    tickers: dict[str, Positions]
    bare: bool = False  # its titles are tickers alone, so it could as well hold weights or signals

    @property
    def names(self) -> set[str]:
        return set(self.fields).union(*self.tickers.values())


class Table(Protocol):
    """A file's bars, or a frame's."""

    path: Path
    layout: Layout

    @property
    def symbols(self) -> set[str]: ...

    def rows(self, wanted: set[str] | None, start: date, end: date) -> Iterator[Rows]:
        """At least those of the `wanted` symbols from `start` to `end`."""


def long_layout(titles: list[str]) -> Layout | None:
    keys, fields = _keys(titles), _fields(titles)
    if "date" not in keys or not {"close", "adj_close"} & fields.keys():
        return None
    return Layout(keys["date"], keys.get("symbol"), fields, {})


def wide_layout(titles: list[str], path: Path) -> Layout | None:
    """Titles like `AAPL`, or with a field: `Close_AAPL`, `AAPL.Close` or `('Close', 'AAPL')`.

    Bare tickers head closes, unless the file is named for another field, like volume.csv.
    """
    if (day := _keys(titles).get("date")) is None:
        return None
    others = {position: title for position, title in enumerate(titles) if title and position != day}
    blocks: dict[str, list[str]] = {}
    for position, title in others.items():
        if pair := _field_and_ticker(title):
            blocks.setdefault(pair[1], [""] * len(titles))[position] = pair[0]
    if blocks:
        tickers = {ticker: _fields(block) for ticker, block in blocks.items()}
        return (
            Layout(day, None, {}, tickers)
            if any({"close", "adj_close"} & f.keys() for f in tickers.values())
            else None
        )
    if not _are_tickers(list(others.values())):
        return None
    others = {
        position: title for position, title in others.items() if not re.match("[A-Z][a-z]", title)
    }  # remarks
    if len(set(others.values())) < len(others):
        twice = next(title for title in others.values() if titles.count(title) > 1)
        raise DataError(f"{path} has several columns titled {twice}. Keep one.")
    field = FIELD_TITLED.get(plain(path.stem), "close")
    return Layout(day, None, {}, {title: {field: position} for position, title in others.items()}, bare=True)


def layout_of(titles: list[str], path: Path) -> Layout:
    if layout := long_layout(titles) or wide_layout(titles, path):
        return layout
    raise NoPrices(f"{path} has the columns {', '.join(title[:20] for title in titles[:12])}. {WANTED}")


def _keys(titles: list[str]) -> Positions:
    """pandas leaves its index untitled, and yfinance titles it Price. DAY and TIME are tickers too."""
    keys = locate(["" if title in ("DAY", "TIME") else title for title in titles], KEYS)
    if "date" not in keys and titles[:1] in ([""], ["Price"]):
        return keys | {"date": 0}
    return locate(titles, KEYS) | keys


def _fields(titles: list[str]) -> Positions:
    """Any title in the first column heads the dates, if no other does."""
    fields = locate(["", *titles[1:]] if _keys(titles).get("date") == 0 else titles, VALUES)
    if "close" in fields and "adj_close" not in fields and "stocksplits" in map(plain, titles):
        # By default, yfinance's closes include the payouts that it lists beside them.
        fields = {name: at for name, at in fields.items() if name not in ("dividend", "gain")}
        fields["adj_close"] = fields["close"]
    return fields


def _field_and_ticker(title: str) -> tuple[str, str] | None:
    if pair := re.fullmatch(r"\('(.+)', '(.+)'\)", title):
        halves = [(pair[1], pair[2])]
    else:
        halves = [(title[: cut.start()], title[cut.end() :]) for cut in re.finditer("[ ._]", title[:40])]
    readings = [
        (field, ticker)
        for half in halves
        for field, ticker in (half, half[::-1])
        if plain(field) in FIELD_TITLED
        and (pair or (ticker.isupper() and ticker != "USD" and clean_symbol(ticker)))
    ]
    return max(
        readings, key=lambda reading: (reading[1].isupper(), len(reading[0])), default=None
    )  # LOW is a ticker


def _are_tickers(titles: list[str]) -> bool:
    words = [plain(title) for title in titles]
    if {"symbol", "ticker"} & set(words) or sum(word in FIELD_TITLED for word in words) >= min(3, len(words)):
        return False
    capitals = sum(title.isupper() and clean_symbol(title) is not None for title in titles)
    return 2 * capitals > len(titles) or (
        len(titles) > 1 and all(re.fullmatch(r"[a-z]{1,5}([.-][a-c])?", t) for t in titles)
    )


def rows_of(sheet: Sheet, layout: Layout) -> list[Rows]:
    """All of a table's bars."""
    if not len(sheet.lines):
        raise DataError(f"{sheet.path} has titles but no prices. Export it again.")
    days = cells.bar_dates(sheet, layout.date)
    positions = sorted(
        set(layout.fields.values()).union(*(found.values() for found in layout.tickers.values()))
    )
    values = dict(zip(positions, cells.numbers(sheet, positions), strict=True))
    if (
        layout.bare
        and layout.names == {"close"}
        and not any((column > 1).any() for column in values.values())
    ):
        raise NoPrices(f"{sheet.path} has no value above 1, so it holds returns or weights. Give it prices.")

    def rows(fields: Positions, codes: np.ndarray, symbols: list[str]) -> Rows:
        columns = {name: values[position] for name, position in fields.items()}
        return Rows(sheet.path, days, codes, symbols, set(columns), partial(_kept_of, columns), sheet.lines)

    if layout.fields:
        sheet.locate({**KEYS, **VALUES})  # refuses a title that is there twice
        return [rows(layout.fields, *symbols_of(sheet, layout.symbol))]
    if wrong := [ticker for ticker in layout.tickers if not clean_symbol(ticker)]:
        raise DataError(f"{sheet.path}: {wrong[0][:40]!r} {NOT_A_SYMBOL}.")
    codes = np.zeros(len(days), np.int8)
    return [rows(fields, codes, [str(clean_symbol(ticker))]) for ticker, fields in layout.tickers.items()]


def _kept_of(columns: dict[str, np.ndarray], name: str, kept: Kept) -> np.ndarray:
    return columns[name][kept]


def symbols_of(sheet: Sheet, position: int | None) -> tuple[np.ndarray, list[str]]:
    """As `cells.symbols` gives them; from the file's name if it has none, or only a company's name."""
    if position is not None and plain(sheet.header[position]) == "name":
        first, *others = map(str, sheet.column(position).unique().to_pylist())
        position = position if others or (first.isupper() and clean_symbol(first)) else None
    if position is None:
        return np.zeros(len(sheet.lines), np.int8), [named_symbol(sheet.path)]
    return cells.symbols(sheet, position)


def named_symbol(path: Path) -> str:
    if symbol := symbol_in_name(path):
        return symbol
    rename = f", or name the file like AAPL{path.suffix}" if path.suffix else ""
    raise DataError(f"{path} has no symbol column. Add one{rename}.")
