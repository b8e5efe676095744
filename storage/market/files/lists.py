"""Users' universes and weights: typed lists, exports of holdings or watchlists, and pandas objects."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise
from math import fsum, isnan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from storage.errors import DataError
from storage.market.files import cells, holdings
from storage.market.files.documents import documents
from storage.market.files.frame import as_sheet, refuse_disorder
from storage.market.files.sheet import (
    HEADER_WITHIN,
    Header,
    Sheet,
    Titles,
    find_header,
    locate,
    plain,
    read_sheet,
    split,
)
from storage.market.symbols import KNOWN, NOT_A_SYMBOL, clean_symbol

UNIVERSE_LIMIT_MB, WEIGHTS_LIMIT_MB = 5, 50
TITLES: Titles = {
    "date": (
        *("date", "rebalancedate", "effectivedate", "asof", "asofdate"),
        *("day", "month", "period", "timestamp", "datetime"),
    ),
    **holdings.SYMBOL,
    "weight": (
        *("weight", "weights", "weighting", "targetweight", "target", "allocation", "targetallocation"),
        *("portfolioweight", "indexweight", "percent", "percentage", "pct"),
        *(
            f"{sign}of{whole}"
            for sign in ("", "percent")
            for whole in ("account", "acct", "portfolio", "fund")
        ),
        *("offunds", "ofnetassets", "percentofnetassets", "ofassets", "oftotal", "ofnav"),
    ),
    "value": ("marketvalue", "currentvalue", "mktval", "totalvalue", "positionvalue"),
}
ROUNDING, MOST_ROUNDING = 0.00049, 0.005  # of one weight given to a tenth of a percent, and of their sum
SHORT = 10  # symbols
SECTION = re.compile(r"###(?! )[^,\n]*,")  # of a watchlist on one line
ELSEWHERE = re.compile(r"[A-Z_]{2,}:[A-Z0-9][\w.!/-]*")  # like LSE:BP; a US exchange's ticker is a symbol
Schedule = dict[date, dict[str, float]]  # a fixed mix comes under `date.min`


@dataclass(frozen=True)
class Listing:
    """What a list names."""

    symbols: list[str]  # once each, in Yahoo's spelling
    exported: bool = False  # by a fund, a broker or a charting site
    left_out: list[str] = field(default_factory=list)  # rows that are neither US stocks nor cash
    weights: Schedule = field(default_factory=dict)

    @property
    def typed(self) -> list[str]:
        """Those for which a lack of prices means a typo: a short list's, unless foreign or preferred."""
        if self.exported or len(self.symbols) > SHORT:
            return []
        return [symbol for symbol in self.symbols if not re.search("-(?![A-C]$)", symbol)]


def parse_symbols(text: str, origin: object = "The universe") -> list[str]:
    """Symbols typed with commas or spaces between them, once each, in Yahoo's spelling."""
    symbols = []
    for number, line in _typed_lines(text):
        words = _words(line)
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
    return once_each(symbols)


def read_universe(path: Path) -> Listing:
    """A typed list, a watchlist, or a table with a symbol column."""
    text = _text(path, UNIVERSE_LIMIT_MB, _is_universe_header)
    if (table := holdings.find_table(text, _is_universe_header)) is None:
        return _watchlist(text, path)
    header, text = table
    if len(header.titles) == 1:
        return _watchlist("\n" * header.line + "".join(text.split("\n", header.line)[header.line :]), path)
    sheet = read_sheet(path, holdings.without_notices(text, header), header).without_totals()
    position = sheet.locate(TITLES)["symbol"]
    rows = _sorted_rows(sheet, position)
    codes, names = cells.symbols(sheet.where(rows.stock), position)
    return Listing(once_each([names[code] for code in codes]), True, rows.left_out)


def _watchlist(text: str, path: Path) -> Listing:
    text = SECTION.sub("", text)
    words = [word for _, line in _typed_lines(text) for word in _words(line)]
    elsewhere = dict.fromkeys(word for word in words if ELSEWHERE.fullmatch(word) and not clean_symbol(word))
    text = ELSEWHERE.sub(lambda found: "" if found[0] in elsewhere else found[0], text)
    return Listing(parse_symbols(text, path), all(":" in word for word in words), list(elsewhere))


def read_mix(source: Path | Mapping[Any, Any] | pd.Series | pd.DataFrame) -> Listing:
    """Weights from a file; by symbol in a dict or Series; or by date in a frame or a dict of dicts."""
    sheet = _weights_sheet(source) if isinstance(source, Path) else _object_sheet(source)
    exported, left_out = _is_export(sheet.header), list[str]()
    if exported and len(sheet.lines):
        sheet, left_out = _stocks_with_weights(sheet)
    if not len(sheet.lines):
        raise DataError(f"{sheet.path} holds no weights. Write a line like AAPL,0.25 for each stock.")
    schedule: Schedule = {}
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
    weights = {day: _at_most_one(sheet.path, day, schedule[day]) for day in sorted(schedule)}
    held = dict.fromkeys(symbol for mix in weights.values() for symbol, weight in mix.items() if weight)
    return Listing(list(held), exported, left_out, weights)


def _text(path: Path, limit_mb: int, accept: Callable[[list[str]], bool]) -> str:
    """Of a workbook's sheets or a zip's files, the first with such a header."""
    texts = [_title_series(part.read()) for part in documents(path, limit_mb)]
    return next((text for text in texts if find_header(text, accept)), texts[0])


def _title_series(text: str) -> str:
    """Fills in the titles that pandas leaves out when it saves a Series, or a frame with a nameless index."""
    lines = text.split("\n", HEADER_WITHIN)
    filled = [number for number, line in enumerate(lines[:HEADER_WITHIN]) if line.strip(" ,;\t")]
    for number, below in pairwise(filled):
        separator = max(",;\t", key=lines[number].count)
        titles, row = (split(lines[at].rstrip(f" {separator}"), separator) for at in (number, below))
        is_titled = "symbol" in locate(titles, TITLES)
        if row[0] and (not titles[0] or titles == ["0"] or (titles[-1] == "0" and locate(titles, TITLES))):
            lines[number] = separator.join(_series_titles(titles, row[0]))
            return "\n".join(lines)
        if is_titled or titles[0].isupper() or titles[0][:1].isdigit():  # the table has begun
            break
    return text


def _series_titles(titles: list[str], first_label: str) -> list[str]:
    if len(titles) == 1:
        return ["symbol"]
    if first_label.isdigit() and len(first_label) < 5:  # the index counts the rows
        return ["", "symbol"] if len(titles) == 2 else titles
    first, *middle, last = titles
    first = first or ("date" if first_label[0].isdigit() else "symbol")
    if last == "0" or (first == "symbol" and not middle and not locate([last], TITLES)):
        return [first, *(title or "symbol" for title in middle), "weight"]
    return [first, *middle, last]


def _weights_sheet(path: Path) -> Sheet:
    text = _text(path, WEIGHTS_LIMIT_MB, _is_weights_header)
    if table := holdings.find_table(text, _is_weights_header):
        header, text = table
        if _is_export(header.titles):
            text = holdings.without_notices(text, header)
        return read_sheet(path, text, header).without_totals()
    if wide := find_header(text, _is_wide):
        return read_sheet(path, text, wide).without_totals()
    # No titles: `AAPL 25%` or `2024-01-02,AAPL,0.25`, rewritten line for line as a table.
    rows, dated = [""] * (text.count("\n") + 1), False
    for number, line in _typed_lines(text.replace('"', "")):
        match = re.fullmatch(
            r"(?:(\d[\d./-]{7,9})[\s,;]+)?([^\s,;=]+?)[\s,;:=]+([-+.\d][^\t;]*?)[,;]?", line[:200]
        )
        if match:
            rows[number - 1], dated = "\t".join(match.groups("")), dated or bool(match[1])
        elif line.strip(",; ") and not _has(line.split(), "symbol", "weight"):
            raise DataError(
                f"{path}, line {number}: {line[:40]!r} is not a symbol and a weight. Write lines like "
                "AAPL,0.25, or title the columns symbol, weight and, for a schedule, date."
            )
    titles = ["date" if dated else "", "symbol", "weight"]
    return read_sheet(path, "\n".join(rows), Header(0, "\t", titles)).without_totals()


def _object_sheet(source: Mapping[Any, Any] | pd.Series | pd.DataFrame) -> Sheet:
    if isinstance(source, Mapping):
        nested = source and all(isinstance(value, Mapping | pd.Series) for value in source.values())
        source = (
            pd.DataFrame([dict(mix) for mix in source.values()], list(source))
            if nested
            else pd.Series(dict(source))
        )
    sheet = as_sheet(
        source.to_frame("weight") if isinstance(source, pd.Series) else source, "The table of weights"
    )
    if sheet.header[1:] == ["weight"]:
        sheet = replace(sheet, header=["symbol", "weight"])
    if len(sheet.lines) and not (_is_weights_header(sheet.header) or _is_wide(sheet.header)):
        raise DataError(
            f"{sheet.path} has the columns {', '.join(sheet.header[:12])}. "
            "Give it a row for each date and a column for each ticker, or the columns symbol and weight."
        )
    text = [column.cast(pa.string()).fill_null("") for column in sheet.cells.columns]
    sheet, found = Sheet.of(sheet.path, sheet.header, text), locate(sheet.header, TITLES)
    if "date" in found and len(sheet.lines):
        keys = (
            cells.symbols(sheet, found["symbol"])
            if "symbol" in found
            else (np.zeros(len(sheet.lines), int), [])
        )
        refuse_disorder(sheet.path, cells.dates(sheet, found["date"]), *keys)
    return sheet


def _stocks_with_weights(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """An export's stocks, with weights as fractions. What the other rows weigh stays in cash."""
    found = sheet.locate(TITLES)
    rows = _sorted_rows(sheet, found["symbol"])
    stocks = sheet.where(rows.stock)
    codes, names = cells.symbols(stocks, found["symbol"])
    symbols = [names[code] for code in codes]
    days = [found["date"]] if "date" in found and stocks.column(found["date"])[0].as_py() else []
    keys = list(zip(symbols, *(stocks.column(at).to_pylist() for at in days), strict=True))
    several = len({key[1:] for key in keys}) > 1
    if "weight" not in found or (len(set(keys)) < len(keys) and "value" in found and not several):
        if several:
            raise DataError(f"{sheet.path} has values on several dates, but no weights. Add a weight column.")
        # A stock may stand in several accounts or lots.
        values = np.nan_to_num(cells.numbers(sheet.where(rows.counted), [found["value"]])[0])
        weights = pd.Series(values[rows.stock[rows.counted]]).groupby(symbols).transform("sum").to_numpy()
        weights, first = (
            weights / max(values.sum(), values[rows.stock[rows.counted]].sum(), 1e-9),
            ~pd.Index(symbols).duplicated(),
        )
    else:
        weights, first = _fractions(stocks, found["weight"]), np.ones(len(symbols), dtype=bool)
        if not several and 50 < np.nansum(weights) < 101:  # percentages without their sign
            weights = weights / 100
    # Holdings carry the day of their report, but only several dates make a schedule.
    titles = ["date" if several else "", "symbol", "weight"]
    columns = [
        stocks.column(days[0] if several else found["symbol"]),
        pa.array([f"NASDAQ:{symbol}" if symbol == "CASH" else symbol for symbol in symbols]),
        pa.array(weights).cast(pa.string()),
    ]
    return replace(Sheet.of(sheet.path, titles, columns), lines=stocks.lines).where(first), rows.left_out


def _sorted_rows(sheet: Sheet, position: int) -> holdings.Holdings:
    rows = holdings.sort_rows(sheet, position)
    if len(sheet.lines) and not rows.stock.any():
        raise sheet.fault(0, position, f"{NOT_A_SYMBOL}, as no row names a US stock")
    return rows


def _fractions(sheet: Sheet, position: int) -> np.ndarray:
    weights = cells.numbers(sheet, [position], "%")[0]
    if not re.search("%|percent|pct", sheet.header[position].lower()):
        return weights
    signed = np.array([cell.endswith("%") for cell in sheet.column(position).to_pylist()])
    # A workbook stores 25% as 0.25.
    return (
        weights
        if 0.9 < np.nansum(weights) <= 1 + MOST_ROUNDING and ".xl" in str(sheet.path)
        else weights / np.where(signed, 1, 100)
    )


def _entries(sheet: Sheet) -> Iterator[tuple[int, int, date, str, float]]:
    """Row, column, date, symbol and weight of each entry."""
    found = sheet.locate(TITLES)
    days = cells.dates(sheet, found["date"]).tolist() if "date" in found else [date.min] * len(sheet.lines)
    if "symbol" not in found:  # a column per symbol, blank where it is not held
        positions = [p for p, title in enumerate(sheet.header) if title and p != found["date"]]
        for position, weights in zip(positions, cells.numbers(sheet, positions, "%"), strict=True):
            symbol = _stock(sheet.path, sheet.header[position])
            for row, weight in enumerate(np.nan_to_num(weights).tolist()):
                yield row, position, days[row], symbol, weight
        return
    position = found["weight"]
    weights = _fractions(sheet, position)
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


def _is_weights_header(titles: list[str]) -> bool:
    return _has(titles, "symbol", "weight") or _has(titles, "symbol", "value")


def _is_export(titles: list[str]) -> bool:
    """Whether a table of weights says more of each row than a person would type."""
    found = locate(titles, TITLES)
    return _is_weights_header(titles) and (
        "value" in found or any(title and at not in found.values() for at, title in enumerate(titles))
    )


def _is_universe_header(titles: list[str]) -> bool:
    """A lone `Stocks` may head one part of a list, and what stands above a header is passed over."""
    return _has(titles, "symbol") and (len(titles) > 1 or plain(titles[0]).startswith(("symbol", "ticker")))


def _is_wide(titles: list[str]) -> bool:
    others = [title for title in titles[1:] if title]
    tickers = all(clean_symbol(title) and not title[0].isdigit() for title in others)
    words = _has(titles, "symbol") or "weight" in map(plain, others)
    return locate(titles[:1], TITLES) == {"date": 0} and bool(others) and tickers and not words


def _typed_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines without remarks, bullets and code fences."""
    for number, line in enumerate(text.split("\n"), 1):
        if bare := re.sub(r"^\s*([-*•]|\d+[.)])\s|#.*|^```.*", "", line).strip():
            yield number, bare


def _words(line: str) -> list[str]:
    return re.findall(r"[^\s,;|\"'\[\]]+", line)


def once_each(symbols: list[str]) -> list[str]:
    first: dict[str, str] = {}
    for symbol in symbols:
        first.setdefault(KNOWN.today(symbol), symbol)
    return list(first.values())
