"""Users' universe and weights files."""

import re
from collections.abc import Iterator
from datetime import date
from math import fsum, isnan
from pathlib import Path

import numpy as np

from storage.errors import DataError
from storage.market.files import cells
from storage.market.files.sheet import Header, Sheet, Titles, find_header, locate, plain, read_sheet
from storage.market.symbols import KNOWN, NOT_A_SYMBOL, clean_symbol
from storage.text import read_text

UNIVERSE_LIMIT_MB, WEIGHTS_LIMIT_MB = 5, 50
TITLES: Titles = {
    "date": (
        "date",
        "rebalancedate",
        "effectivedate",
        "asof",
        "asofdate",
        "day",
        "month",
        "period",
        "timestamp",
        "datetime",
    ),
    "symbol": ("symbol", "symbols", "ticker", "tickers", "tickersymbol", "stock", "stocks", "asset", "code"),
    "weight": ("weight", "weights", "targetweight", "target", "allocation", "percent", "percentage", "pct"),
}
ROUNDING, MOST_ROUNDING = 0.00049, 0.005  # of one weight given to a tenth of a percent, and of their sum


def parse_symbols(text: str, origin: object = "The universe") -> list[str]:
    """Symbols typed with commas or spaces between them, once each, in Yahoo's spelling."""
    symbols = []
    for number, line in _typed_lines(text):
        words = re.findall(r"[^\s,;|\"'\[\]]+", line)
        for word in words:
            symbol = clean_symbol(word)
            is_prose = len(words) > 1 and word.istitle() and not word.isupper()
            if not symbol or is_prose or not re.search("[A-Z]", symbol):
                where = f", line {number}" if "\n" in text else ""
                raise DataError(
                    f"{origin}{where}: {word[:40]!r} {NOT_A_SYMBOL}. "
                    "In a file, start a remark with #, and put the title symbol over a table's tickers."
                )
            symbols.append(symbol)
    return _once_each(symbols)


def read_universe(path: Path) -> list[str]:
    """A typed list, or a table with a symbol column."""
    text = read_text(path, UNIVERSE_LIMIT_MB)
    header = find_header(text, _is_universe_header)
    if header is None:
        return parse_symbols(text, path)
    if len(header.titles) == 1:
        return parse_symbols("\n" * header.line + "".join(text.split("\n", header.line)[header.line :]), path)
    sheet = read_sheet(path, text, header).without_totals()
    codes, names = cells.symbols(sheet, sheet.locate(TITLES)["symbol"])
    return _once_each([names[code] for code in codes])


def read_weights(path: Path) -> dict[date, dict[str, float]]:
    """Weights by date; a fixed mix comes under `date.min`."""
    sheet = _weights_sheet(path)
    if not len(sheet.lines):
        raise DataError(f"{path} holds no weights. Write a line like AAPL,0.25 for each stock.")
    schedule: dict[date, dict[str, float]] = {}
    listed: set[tuple[date, str]] = set()
    for row, position, day, symbol, weight in _entries(sheet):
        if isnan(weight):
            raise sheet.fault(row, position, "is not a number. Write a weight like 0.25 or 25%")
        if weight < 0:
            raise sheet.fault(row, position, "is negative, and Kellybot never sells short. Use 0 or more")
        if (key := (day, KNOWN.today(symbol))) in listed:
            raise sheet.fault(row, position, f"is a duplicate weight for {symbol}. Keep one")
        listed.add(key)
        schedule.setdefault(day, {})[symbol] = weight
    return {day: _at_most_one(path, day, schedule[day]) for day in sorted(schedule)}


def _weights_sheet(path: Path) -> Sheet:
    text = read_text(path, WEIGHTS_LIMIT_MB)
    header = find_header(text, lambda titles: _has(titles, "symbol", "weight")) or find_header(text, _is_wide)
    if header:
        return read_sheet(path, text, header).without_totals()
    # No titles: `AAPL 25%` or `2024-01-02,AAPL,0.25`, rewritten line for line as a table.
    rows, dated = [""] * (text.count("\n") + 1), False
    for number, line in _typed_lines(text):
        match = re.fullmatch(
            r"(?:(\d[\d./-]{7,9})[\s,;]+)?([^\s,;=]+?)[\s,;:=]+([-+.\d][^\t;]*?)[,;]?", line[:200]
        )
        if match:
            rows[number - 1], dated = "\t".join(match.groups("")), dated or bool(match[1])
        elif not _has(line.split(), "symbol", "weight"):
            raise DataError(
                f"{path}, line {number}: {line[:40]!r} is not a symbol and a weight. Write lines like "
                "AAPL,0.25, or title the columns symbol, weight and, for a schedule, date."
            )
    titles = ["date" if dated else "", "symbol", "weight"]
    return read_sheet(path, "\n".join(rows), Header(0, "\t", titles)).without_totals()


def _entries(sheet: Sheet) -> Iterator[tuple[int, int, date, str, float]]:
    """Row, column, date, symbol and weight of each entry."""
    found = sheet.locate(TITLES)
    days = cells.dates(sheet, found["date"]).tolist() if "date" in found else [date.min] * len(sheet.lines)
    if "weight" not in found:  # a column per symbol, blank where it is not held
        positions = [p for p, title in enumerate(sheet.header) if title and p != found["date"]]
        for position, weights in zip(positions, cells.numbers(sheet, positions, "%"), strict=True):
            symbol = _stock(sheet.path, sheet.header[position])
            for row, weight in enumerate(np.nan_to_num(weights).tolist()):
                yield row, position, days[row], symbol, weight
        return
    position = found["weight"]
    weights = cells.numbers(sheet, [position], "%")[0]
    if re.search("%|percent|pct", sheet.header[position].lower()):
        weights = weights / [1 if cell.endswith("%") else 100 for cell in sheet.column(position).to_pylist()]
    codes, names = cells.symbols(sheet, found["symbol"])
    for text in sheet.column(found["symbol"]).unique().to_pylist():
        _stock(sheet.path, text)
    for row, (code, weight) in enumerate(zip(codes.tolist(), weights.tolist(), strict=True)):
        yield row, position, days[row], names[code], weight


def _stock(path: Path, text: str) -> str:
    if text.upper().lstrip("$") == "CASH":
        raise DataError(
            f"{path} gives {text} a weight. Remove it, as whatever is left stays in cash; "
            "for the stock with that ticker, write NASDAQ:CASH."
        )
    return str(clean_symbol(text))


def _at_most_one(path: Path, day: date, weights: dict[str, float]) -> dict[str, float]:
    total = fsum(weights.values())
    if total > 1 + min(ROUNDING * len(weights), MOST_ROUNDING):
        when = "" if day == date.min else f" for {day}"
        raise DataError(
            f"{path}: the weights{when} sum to {total:.6g}, above 1. "
            "Lower them, or write percentages with their sign, like 25%."
        )
    return {symbol: weight / max(total, 1) for symbol, weight in weights.items()}


def _has(titles: list[str], *names: str) -> bool:
    return locate(titles, TITLES).keys() >= set(names) and not titles[0].startswith("#")


def _is_universe_header(titles: list[str]) -> bool:
    """A lone `Stocks` may head one part of a list, and what stands above a header is passed over."""
    return _has(titles, "symbol") and (len(titles) > 1 or plain(titles[0]).startswith(("symbol", "ticker")))


def _is_wide(titles: list[str]) -> bool:
    others = [title for title in titles[1:] if title]
    tickers = all(clean_symbol(title) and not title[0].isdigit() for title in others)
    return locate(titles, TITLES) == {"date": 0} and bool(others) and tickers


def _typed_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines without remarks, bullets and code fences."""
    for number, line in enumerate(text.split("\n"), 1):
        if bare := re.sub(r"^\s*([-*•]|\d+[.)])\s|#.*|^```.*", "", line).strip():
            yield number, bare


def _once_each(symbols: list[str]) -> list[str]:
    first: dict[str, str] = {}
    for symbol in symbols:
        first.setdefault(KNOWN.today(symbol), symbol)
    return list(first.values())
