"""Columns of text as numbers, dates and symbols. What could be read two ways is refused."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.market.files.sheet import Sheet
from storage.market.symbols import NOT_A_SYMBOL, clean_symbol

BLANKS = pa.array(["", "-", "--", "—", "NA", "N/A", "#N/A", "NAN", "NULL", "NONE"])
NUMBER = r"^[+-]?(([1-9]\d{0,2}(G\d{3})+|\d+)(D\d*)?|D\d+)(E[+-]?\d+)?$"
WITH_POINT = NUMBER.replace("G", ",").replace("D", r"\.")
WITH_COMMA = NUMBER.replace("G", r"\.").replace("D", ",")
SCALES = {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12, "%": 0.01}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
EPOCH, SPREADSHEET_EPOCH = date(1970, 1, 1), date(1899, 12, 30)


def numbers(sheet: Sheet, positions: Sequence[int], suffixes: str = "KMBT") -> list[np.ndarray]:
    """NaN where blank. One decimal mark holds for all the columns, so that each can vouch for the others."""
    cells = pa.concat_arrays([sheet.column(position) for position in positions])
    values = _plain_numbers(cells) if sheet.separator != ";" else None
    if values is None:
        values = _dressed_numbers(sheet, positions, cells, suffixes)
    _refuse(sheet, positions, np.isinf(values), "is not a finite number. Correct it or leave it empty")
    return np.split(values, len(positions))


def _plain_numbers(cells: pa.Array) -> np.ndarray | None:
    try:
        filled = pc.if_else(pc.equal(cells, ""), None, cells)
        return filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _dressed_numbers(sheet: Sheet, positions: Sequence[int], cells: pa.Array, suffixes: str) -> np.ndarray:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    cells = pc.ascii_upper(cells)
    for dressing in ("USD", "$", " ", "'"):
        cells = pc.replace_substring(cells, dressing, "")
    blank, scale = np.asarray(pc.is_in(cells, BLANKS)), np.ones(len(cells))
    for suffix in suffixes:
        scale[np.asarray(pc.ends_with(cells, suffix))] = SCALES[suffix]
    cells = pc.if_else(scale != 1, pc.utf8_slice_codeunits(cells, 0, -1), cells)

    point, comma = (np.asarray(pc.match_substring_regex(cells, p)) | blank for p in (WITH_POINT, WITH_COMMA))
    _refuse(sheet, positions, ~(point | comma), "is not a number. Correct it or leave it empty")
    if point.all() and comma.all():
        marks = "[.,]" if sheet.separator == ";" else ","
        unclear = np.asarray(pc.match_substring_regex(cells, marks))
        problem = "could have decimals or thousands. Write it like 1234 or 1.2340"
        _refuse(sheet, positions, unclear, problem)
    fits, group, mark = (comma, ".", ",") if comma.sum() > point.sum() else (point, ",", ".")
    _refuse(sheet, positions, ~fits, f"lacks the decimal mark {mark!r} of the other numbers. Use one mark")
    cells = pc.replace_substring(pc.replace_substring(cells, group, ""), mark, ".")
    return pc.if_else(blank, None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False) * scale


def _refuse(sheet: Sheet, positions: Sequence[int], wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        column, row = divmod(int(wrong.argmax()), len(sheet.lines))
        raise sheet.fault(row, positions[column], problem)


def symbols(sheet: Sheet, position: int) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the list of symbols, in which one may repeat."""
    encoded = sheet.column(position).dictionary_encode()
    codes, names = encoded.indices.to_numpy(), [clean_symbol(t) or "" for t in encoded.dictionary.to_pylist()]
    if "" in names:
        _refuse(sheet, [position], codes == names.index(""), NOT_A_SYMBOL)
    return codes, names


def dates(sheet: Sheet, position: int) -> np.ndarray:
    """As datetime64[D]. A time of day or zone is ignored: a daily bar belongs to the date as written."""
    cells = sheet.column(position)
    try:
        return cells.cast(pa.date32()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        encoded = cells.dictionary_encode()
    readings = np.array([_readings(text) for text in encoded.dictionary.to_pylist()])
    readings = readings[encoded.indices.to_numpy()]
    valid = readings > 0
    _refuse(sheet, [position], ~valid.any(axis=1), "is not a date. Write it as YYYY-MM-DD")
    best = valid.sum(axis=0).argmax()
    problem = "has its day and month in another order than the other dates. Write them all as YYYY-MM-DD"
    _refuse(sheet, [position], ~valid[:, best], problem)
    unclear = (readings[:, valid.all(axis=0)] != readings[:, [best]]).any(axis=1)
    problem = "is ambiguous: the dates could be day-first or month-first. Write them as YYYY-MM-DD"
    _refuse(sheet, [position], unclear, problem)
    return (readings[:, best] - EPOCH.toordinal()).astype("datetime64[D]")


@lru_cache(maxsize=50_000)  # a folder's files share their dates
def _readings(text: str) -> tuple[int, ...]:
    """The ordinal if read month-first, day-first and year-first; 0 where that gives no date."""
    text = re.sub(r"[t ]\s*\d{1,2}:\d\d.*", "", normalize("NFKC", text[:60]).lower())
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return (SPREADSHEET_EPOCH.toordinal() + int(text[:5]),) * 3
    if re.fullmatch(r"\d{9,10}|\d{12,13}", text):  # Unix time, in seconds or milliseconds
        return ((EPOCH + timedelta(seconds=int(text[:-3] if len(text) > 10 else text))).toordinal(),) * 3
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", text)
    pieces = (
        [text[:4], text[4:6], text[6:]] if re.fullmatch(r"\d{8}", text) else re.findall(r"\d+|[a-z]+", text)
    )
    if len(pieces) != 3:
        return (0, 0, 0)
    a, b, c = pieces
    if len(a) == 4 and a.isdigit():
        return (_ordinal(a, b, c),) * 3
    if a.isalpha() or b.isalpha():
        return (_ordinal(c, a, b) or _ordinal(c, b, a),) * 3
    return _ordinal(c, a, b), _ordinal(c, b, a), _ordinal(a, b, c)


def _ordinal(year: str, month: str, day: str) -> int:
    try:
        full = int(year)
        if len(year) == 2:
            full += 2000 if 2000 + full <= date.today().year + 1 else 1900
        if full < (1960 if len(year) < 4 else 1800):
            return 0
        return date(
            full, MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month), int(day)
        ).toordinal()
    except (ValueError, OverflowError):
        return 0
