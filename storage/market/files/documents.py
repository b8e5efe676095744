"""The text in a user's file, which may be compressed, a zip of several, or a workbook."""

import bz2
import csv
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from storage.errors import DataError
from storage.text import decode, read_text, refuse_large

TEXT = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COMPRESSED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
}
BUNDLES = (".zip", *WORKBOOKS)  # which may hold several tables
WORKBOOK_MB = 50  # it takes some twenty times that in memory


class Document(NamedTuple):
    path: Path  # without a suffix for compression; a part of a bundle stands under the bundle's path
    read: Callable[[], str]


def documents(path: Path, limit_mb: int) -> list[Document]:
    """One for a plain or compressed file, and one for each sheet of a workbook or text file in a zip."""
    suffix = path.suffix.lower()
    if suffix not in (*COMPRESSED, *BUNDLES):
        return [Document(path, partial(read_text, path, limit_mb))]
    refuse_large(path, min(limit_mb, WORKBOOK_MB) if suffix in WORKBOOKS else limit_mb)
    if suffix in COMPRESSED:
        return [Document(path.with_suffix(""), partial(_unpack, path, COMPRESSED[suffix], path, limit_mb))]
    with _opening(path):
        found = _members(path, limit_mb) if suffix == ".zip" else _sheets(path)
    if not found:
        raise DataError(f"{path} holds no table. Check that it is the right file.")
    return found


def _members(path: Path, limit_mb: int) -> list[Document]:
    archive = ZipFile(path)
    return [
        Document(path / name, partial(_unpack, path / name, archive.open, name, limit_mb))
        for name in archive.namelist()
        if name.lower().endswith(TEXT) and not Path(name).name.startswith(".")
    ]


def _sheets(path: Path) -> list[Document]:
    found, workbook = [], CalamineWorkbook.from_path(path)
    for name in workbook.sheet_names:
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        text = StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
        if rows:
            found.append(Document(path / f"{name}.csv", text.getvalue))
    return [Document(path, found[0].read)] if len(found) == 1 else found


def _cell(value: Any) -> Any:
    """A workbook keeps whole numbers, such as the date 20240603, as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _unpack(path: Path, opener: Callable[[Any], Any], name: Any, limit_mb: int) -> str:
    content = bytearray()
    with _opening(path), opener(name) as file:
        while piece := file.read(1 << 20):
            content += piece
            if len(content) > limit_mb * 10**6:
                raise DataError(
                    f"{path} unpacks to over the limit of {limit_mb} MB. Check that it is the right file."
                )
    return decode(bytes(content), path)


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, BadZipFile, CalamineError, lzma.LZMAError, zlib.error) as error:
        raise DataError(f"{path} cannot be opened ({str(error)[:80]}). Save it again, or as CSV.") from None
