"""Columns as numbers, dates and symbols. What could be read two ways is refused."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.market import calendar
from storage.market.files.sheet import Sheet
from storage.market.symbols import NOT_A_SYMBOL, clean_symbol

BLANKS = pa.array(["", "-", "--", "—", "NA", "N/A", "#N/A", "NAN", "NULL", "NONE"])
NUMBER = r"^[+-]?(([1-9]\d{0,2}(G\d{3})+|\d+)(D\d*)?|D\d+)(E[+-]?\d+)?$"
WITH_POINT = NUMBER.replace("G", ",").replace("D", r"\.")
WITH_COMMA = NUMBER.replace("G", r"\.").replace("D", ",")
SCALES = {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12, "%": 0.01}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
UNIX_TIME = re.compile(r"\d{9,10}(\d{3}){0,3}")
TIMED = re.compile(r"\d:\d|\d{9}")
EPOCH, SPREADSHEET_EPOCH = date(1970, 1, 1), date(1899, 12, 30)


def numbers(sheet: Sheet, positions: Sequence[int], suffixes: str = "KMBT") -> list[np.ndarray]:
    """NaN where blank. One decimal mark holds for all the columns, so that each can vouch for the others."""
    columns = [sheet.column(position) for position in positions]
    if all(pa.types.is_floating(column.type) or pa.types.is_integer(column.type) for column in columns):
        return [column.to_numpy(zero_copy_only=False) for column in columns]
    cells = pa.concat_arrays([_text(sheet, position) for position in positions])
    values = _plain_numbers(cells) if sheet.separator != ";" else None
    if values is None:
        values = _dressed_numbers(sheet, positions, cells, suffixes)
    _refuse(sheet, positions, np.isinf(values), "is not a finite number. Correct it or leave it empty")
    return np.split(values, len(positions))


def _text(sheet: Sheet, position: int) -> pa.Array:
    try:
        return sheet.column(position).cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise sheet.fault(0, position, "is neither text, a number nor a date. Use plain values") from None


def _distinct(sheet: Sheet, position: int) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the column's distinct values, as text."""
    column = sheet.column(position)
    if column.null_count or pa.types.is_nested(column.type):
        column = _text(sheet, position)
    encoded = column.dictionary_encode()
    return encoded.indices.to_numpy(), [
        "" if value is None else str(value) for value in encoded.dictionary.to_pylist()
    ]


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
    codes, texts = _distinct(sheet, position)
    names = [clean_symbol(text) or "" for text in texts]
    if "" in names:
        _refuse(sheet, [position], codes == names.index(""), NOT_A_SYMBOL)
    return codes, names


def dates(sheet: Sheet, position: int) -> np.ndarray:
    """As datetime64[D]. A time of day or zone is ignored: the date is the one written."""
    cells = sheet.column(position)
    if not cells.null_count and (pa.types.is_string(cells.type) or pa.types.is_temporal(cells.type)):
        with suppress(pa.ArrowException):
            return cells.cast(pa.date32()).to_numpy(zero_copy_only=False)
    codes, texts = _distinct(sheet, position)
    readings = np.array([_readings(text) for text in texts]).reshape(-1, 3)[codes]
    valid = readings > 0
    _refuse(sheet, [position], ~valid.any(axis=1), "is not a date. Write it as YYYY-MM-DD")
    best = valid.sum(axis=0).argmax()
    problem = "has its day and month in another order than the other dates. Write them all as YYYY-MM-DD"
    _refuse(sheet, [position], ~valid[:, best], problem)
    unclear = (readings[:, valid.all(axis=0)] != readings[:, [best]]).any(axis=1)
    problem = "is ambiguous: the dates could be day-first or month-first. Write them as YYYY-MM-DD"
    _refuse(sheet, [position], unclear, problem)
    return (readings[:, best] - EPOCH.toordinal()).astype("datetime64[D]")


def bar_dates(sheet: Sheet, position: int) -> np.ndarray:
    """The sessions of daily bars, as days since 1970. They may be stamped at any time and in any zone.

    A stamp is read in New York, as written, in UTC or at the nearest midnight: the first of these that puts
    the fewest bars on days without a session.
    """
    cells = sheet.column(position)
    if cells.type == pa.date32() and not cells.null_count:
        return cells.view(pa.int32()).to_numpy().copy()
    days = dates(sheet, position)
    if not len(days) or not TIMED.search(str(cells[0].as_py())):
        return days.astype(np.int32)
    codes, texts = _distinct(sheet, position)
    shifts = np.array([_shifts(text) for text in texts])
    written = np.empty(len(texts), days.dtype)
    written[codes] = days
    closed = [np.count_nonzero(~calendar.is_session(written + shift)) for shift in shifts.T]
    # A stray bar on a holiday is no reason to move them all.
    best = next(index for index, count in enumerate(closed) if count <= min(closed) + len(texts) // 20)
    return (written + shifts[:, best]).astype(np.int32)[codes]


@lru_cache(maxsize=50_000)
def _shifts(text: str) -> tuple[int, int, int, int]:
    """Days to add to the date written, for each way in which `bar_dates` reads a stamp."""
    if UNIX_TIME.fullmatch(text):
        moment = datetime.fromtimestamp(_seconds(text), UTC)
    elif clock := re.search(r"[T ]\s*(\d\d:\d\d.*)", text):
        try:
            moment = datetime.combine(
                date(2000, 1, 1), time.fromisoformat(re.sub(r" ?UTC$", "Z", clock[1]).replace(" ", ""))
            )
        except ValueError:
            return 0, 0, 0, 0
    else:
        return 0, 0, 0, 0
    if moment.tzinfo is None or moment.time() == time(0):  # midnight starts the date written, in any zone
        return 0, 0, 0, int(moment.hour >= 12)
    # New York's summer offset, under which its midnight falls on the same day in either season.
    in_new_york, in_utc = (
        moment.astimezone(timezone(timedelta(hours=h))).date() - moment.date() for h in (-4, 0)
    )
    return in_new_york.days, 0, in_utc.days, int(moment.hour >= 12)


def _seconds(text: str) -> int:
    """Of a Unix time in seconds, or in thousandths, millionths or billionths of one."""
    return int(text[: 10 - (10 - len(text)) % 3])


@lru_cache(maxsize=50_000)  # a folder's files share their dates
def _readings(text: str) -> tuple[int, ...]:
    """The ordinal if read month-first, day-first and year-first; 0 where that gives no date."""
    text = re.sub(r"[t ]\s*\d{1,2}:\d\d.*", "", normalize("NFKC", text[:60]).lower())
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return (SPREADSHEET_EPOCH.toordinal() + int(text[:5]),) * 3
    if UNIX_TIME.fullmatch(text):
        return ((EPOCH + timedelta(seconds=_seconds(text))).toordinal(),) * 3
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
    except ValueError, OverflowError:
        return 0
