"""The user's own point-in-time data: a table with the columns `available`, `symbol` and any others."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import DataError
from storage.market.files import cells
from storage.market.files.documents import documents
from storage.market.files.sheet import Sheet, Titles, find_header, locate, read_sheet

LIMIT_MB = 500
TITLES: Titles = {"available": ("available",), "symbol": ("symbol", "ticker")}
NEEDS = {
    "available": "It gives the day after whose close each row was known, so that no decision sees it early.",
    "symbol": "It gives the ticker that each row is about.",
}
LOOKS_NUMERIC = r"^[-+\x{2212}$ ]*[\d.,' ]*\d[\d.,' ]*([eE][-+]?\d+)? ?%?$"


def read_signals(path: Path) -> pd.DataFrame:
    """From a table in a text file, a workbook or Parquet, as `signals_from_frame` gives them."""
    if path.suffix.lower() in (".parquet", ".pq") and path.is_file():
        try:
            return signals_from_frame(pd.read_parquet(path), path)
        except pa.ArrowException, OSError:
            raise DataError(f"{path} cannot be read as Parquet. Write it again.") from None
    text = documents(path, LIMIT_MB)[0].read()
    header = find_header(text, lambda titles: len(locate(titles, TITLES)) == len(TITLES))
    if header is None:
        partial = find_header(text, lambda titles: bool(locate(titles, TITLES)))
        raise _lacks_column(path, partial.titles if partial else [])
    sheet = read_sheet(path, text, header).without_totals()
    keys = sheet.locate(TITLES).values()
    others = [
        (title, _values(sheet, at)) for at, title in enumerate(header.titles) if title and at not in keys
    ]
    return _table(sheet, others)


def signals_from_frame(frame: pd.DataFrame, origin: object = "The signals frame") -> pd.DataFrame:
    """A copy sorted by `available`, which is a day, with tickers in Yahoo's spelling."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    titles = [str(title) for title in frame.columns]
    if len(found := locate(titles, TITLES)) < len(TITLES):
        raise _lacks_column(origin, titles)
    # As text, the two key columns are held to the same rules as a file's.
    keys = [pa.array(frame.iloc[:, at].astype("str").fillna(""), pa.string()) for at in found.values()]
    sheet = Sheet.of(Path(str(origin)), list(found), keys)
    others = [
        (frame.columns[at], frame.iloc[:, at].array) for at in range(len(titles)) if at not in found.values()
    ]
    return _table(sheet, others)


def _table(sheet: Sheet, others: list[tuple[str, object]]) -> pd.DataFrame:
    if not len(sheet.lines):
        raise DataError(f"{sheet.path} has no rows. Give it one for each symbol and day of a signal.")
    found, titles = sheet.locate(TITLES), [title for title, _ in others]
    if repeated := [title for title in titles if titles.count(title) > 1 or title in TITLES]:
        raise DataError(f"{sheet.path} has several columns titled {repeated[0]}. Keep one.")
    codes, names = cells.symbols(sheet, found["symbol"])
    days = cells.dates(sheet, found["available"]).astype("datetime64[s]")
    table = pd.DataFrame({"available": days, "symbol": np.array(names, dtype=object)[codes], **dict(others)})
    return table.sort_values("available", kind="stable", ignore_index=True)


def _values(sheet: Sheet, position: int) -> object:
    """Numbers if most cells are, so that a slip in one is refused and does not turn the column into text."""
    column = sheet.column(position)
    upper = pc.utf8_upper(column)
    blank = np.asarray(pc.is_in(upper, cells.BLANKS))
    if 2 * np.asarray(pc.match_substring_regex(column, LOOKS_NUMERIC)).sum() >= (~blank).sum():
        return cells.numbers(sheet, [position], "%")[0]
    true, false = (np.asarray(pc.equal(upper, word)) for word in ("TRUE", "FALSE"))
    if (true | false | blank).all():
        return np.where(blank, np.nan, true) if blank.any() else true
    return pd.Series(column.to_pandas()).mask(blank).array


def _lacks_column(origin: object, titles: list[str]) -> DataError:
    name = next(name for name in TITLES if name not in locate(titles, TITLES))
    return DataError(f"{origin} has no column titled `{name}`. {NEEDS[name]}")
