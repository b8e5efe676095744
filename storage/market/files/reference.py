"""The optional files beside a folder's prices."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.errors import DataError
from storage.market.caps import count_once
from storage.market.factors import parse_factors, unzip_factors
from storage.market.files import cells
from storage.market.files.documents import documents
from storage.market.files.layout import VALUES
from storage.market.files.sheet import Sheet, Titles, find_header, locate, read_sheet
from storage.market.market import Membership, Split
from storage.market.symbols import KNOWN, Rename, Tickers
from storage.text import read_text

SYMBOL = ("symbol", "ticker", "tickersymbol", "tic", "code")
DATE = ("date", "exdate", "asof", "asofdate", "day")
COLUMNS: dict[str, Titles] = {
    "actions.csv": {"date": DATE, "symbol": SYMBOL, "dividend": VALUES["dividend"], "split": VALUES["split"]},
    "market-caps.csv": {"date": DATE, "symbol": SYMBOL, "market_cap": ("marketcap", "mktcap", "mcap", "cap")},
    "membership.csv": {
        "symbol": SYMBOL,
        "start": ("start", "startdate", "from", "fromdate", "added", "dateadded", "joined", "optin"),
        "end": (
            "end",
            "enddate",
            "to",
            "todate",
            "until",
            "thru",
            "removed",
            "dateremoved",
            "left",
            "optout",
        ),
    },
    "sectors.csv": {"symbol": SYMBOL, "sector": ("sector", "gicssector")},
    "symbol-aliases.csv": {
        "other_symbol": ("othersymbol", "oldsymbol", "oldticker", "old", "alias", "from"),
        "symbol": (*SYMBOL, "newsymbol", "newticker", "new", "to"),
    },
}
SYNTHETIC_MARK = "synthetic.txt"
LIMIT_MB = 100
STILL_IN = pa.array([*cells.BLANKS.to_pylist(), "NAT", "PRESENT", "CURRENT"])


def is_reference(path: Path) -> bool:
    return _standard_name(path) in COLUMNS or path.name == SYNTHETIC_MARK


def _standard_name(path: Path) -> str | None:
    """`Market_Caps.csv.gz` and `market-caps.xlsx` both stand for market-caps.csv."""
    stem, _, suffixes = path.name.lower().partition(".")
    return (
        f"{stem.replace('_', '-')}.csv"
        if re.fullmatch(r"csv(\.(gz|bz2|xz|zst|zip))?|xlsx", suffixes)
        else None
    )


@dataclass(frozen=True)
class Actions:
    """The columns of actions.csv."""

    symbols: list[str]
    codes: np.ndarray  # into `symbols`
    days: np.ndarray
    dividends: np.ndarray
    ratios: np.ndarray

    @cached_property
    def splits(self) -> list[Split]:
        rows = np.flatnonzero((self.ratios > 0) & (self.ratios != 1))
        symbols = (self.symbols[code] for code in self.codes[rows])
        return list(map(Split, symbols, self.days[rows].tolist(), self.ratios[rows].tolist(), strict=True))

    def dividend_table(self, dates: np.ndarray, columns: Mapping[str, int], width: int) -> np.ndarray:
        """One that is dated on a day without bars comes with the next."""
        paid = np.zeros((len(dates), width), np.float32)
        places = np.array([columns.get(symbol, -1) for symbol in self.symbols])[self.codes]
        rows = np.searchsorted(dates, self.days)
        inside = (self.dividends > 0) & (places >= 0) & (rows > 0) & (rows < len(dates))
        np.add.at(paid, (rows[inside], places[inside]), self.dividends[inside].astype(np.float32))
        return paid


class Reference:
    """Each file is read at its first use. One that is absent counts as empty."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._paths = (
            {_standard_name(path): path for path in sorted(folder.iterdir(), reverse=True)} if folder else {}
        )
        self.lists_actions = "actions.csv" in self._paths
        self.is_synthetic = folder is not None and (folder / SYNTHETIC_MARK).is_file()

    def _sheet(self, name: str) -> Sheet | None:
        """With the columns in the order of COLUMNS."""
        if (path := self._paths.get(name)) is None:
            return None
        text, titles = documents(path, LIMIT_MB)[0].read(), COLUMNS[name]
        header = find_header(text, lambda row: len(locate(row, titles)) == len(titles))
        if header is None:
            raise DataError(f"{path} needs the columns {', '.join(titles)}. Add them, or remove the file.")
        sheet = read_sheet(path, text, header)
        chosen = sheet.cells.select(list(sheet.locate(titles).values()))
        return Sheet(path, sheet.separator, list(titles), chosen, sheet.lines) if len(chosen) else None

    @cached_property
    def actions(self) -> Actions:
        if (sheet := self._sheet("actions.csv")) is None:
            return Actions([], np.zeros(0, int), np.zeros(0, "datetime64[D]"), np.zeros(0), np.zeros(0))
        codes, symbols = cells.symbols(sheet, 1)
        dividends, ratios = cells.numbers(sheet, [2, 3])
        return Actions(symbols, codes, cells.dates(sheet, 0), dividends, ratios)

    @cached_property
    def membership(self) -> Membership:
        if (sheet := self._sheet("membership.csv")) is None:
            return Membership()
        ends = np.full(len(sheet.lines), np.datetime64(date.max))
        closed = ~np.asarray(pc.is_in(pc.utf8_upper(sheet.column(2)), STILL_IN))
        ends[closed] = cells.dates(sheet.where(closed), 2)
        starts = cells.dates(sheet, 1)
        if (backwards := ends < starts).any():
            raise sheet.fault(backwards.argmax(), 2, "is before the start. Correct it")
        return Membership(tuple(zip(_symbols(sheet, 0), starts.tolist(), ends.tolist(), strict=True)))

    @cached_property
    def sectors(self) -> dict[str, str]:
        if (sheet := self._sheet("sectors.csv")) is None:
            return {}
        rows = zip(_symbols(sheet, 0), sheet.column(1).to_pylist(), strict=True)
        return under_all_names({symbol: sector for symbol, sector in rows if sector}, self.tickers)

    @cached_property
    def tickers(self) -> Tickers:
        sheet = self._sheet("symbol-aliases.csv")
        if sheet is None:
            return KNOWN
        return KNOWN.extended(map(Rename, _symbols(sheet, 0), _symbols(sheet, 1), strict=True))

    @cached_property
    def caps(self) -> pd.DataFrame | None:
        if (sheet := self._sheet("market-caps.csv")) is None:
            return None
        days, rows = np.unique(cells.dates(sheet, 0), return_inverse=True)
        names, columns = np.unique(_symbols(sheet, 1), return_inverse=True)
        table, values = np.full((len(days), len(names)), np.nan), cells.numbers(sheet, [2])[0]
        table[rows, columns] = values
        if (clash := np.abs(table[rows, columns] - values) > 0).any():
            raise sheet.fault(clash.argmax(), 1, "has two caps on one date. Keep one")
        return count_once(pd.DataFrame(table, days.astype("datetime64[s]"), names.tolist()))

    @cached_property
    def factors(self) -> pd.DataFrame | None:
        files = self.folder.glob("factors/[!.]*") if self.folder else ()
        found = (p for p in files if p.suffix.lower() in (".csv", ".zip"))
        if (path := min(found, default=None)) is None:
            return None
        if path.suffix.lower() == ".zip":
            return unzip_factors(path.read_bytes(), path)
        return parse_factors(read_text(path, LIMIT_MB), path)


def under_all_names(sectors: dict[str, str], tickers: Tickers = KNOWN) -> dict[str, str]:
    return {name: sector for symbol, sector in sectors.items() for name in tickers.names(symbol)} | sectors


def _symbols(sheet: Sheet, position: int) -> list[str]:
    codes, names = cells.symbols(sheet, position)
    return [names[code] for code in codes.tolist()]
