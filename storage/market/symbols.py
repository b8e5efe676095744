"""Tickers: the ways that people write them, and the changes that keep a company one history."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

# Nothing that passes can be a path, a URL's query or a spreadsheet formula.
VALID = re.compile(r"\^?[A-Z0-9][A-Z0-9_]{0,14}(-[A-Z0-9]{1,4}){0,2}")
EXCHANGE = re.compile(
    r"^(\$|(NYSE ?(ARCA|AMERICAN|MKT)?|NASDAQ(GS|GM|CM)?|AMEX|ARCA|BATS|CBOE|OTC|US): ?)"
    r"|(\.US|\.OQ?|\.N|:US| U[SNW]( EQUITY)?)$"
)
PREFERRED = re.compile(r"(?<=[A-Z])([ ./-]PR[ ./-]?|\^| P(?=[A-Z]$))(?=[A-Z]?$)")  # Yahoo writes BAC-PL
# Funds' lists of holdings run a share class into its ticker.
CLASSES = ("BF-A", "BF-B", "BRK-A", "BRK-B", "CWEN-A", "GEF-B", "HEI-A", "LEN-B", "MOG-A", "UHAL-B")
RUN_TOGETHER = {symbol.replace("-", ""): symbol for symbol in CLASSES}
NOT_TICKERS = {
    "bars",
    "close",
    "daily",
    "data",
    "day",
    "eod",
    "ohlc",
    "ohlcv",
    "part",
    "price",
    "stock",
    "test",
}
NOT_A_SYMBOL = "is not a ticker. Write it like AAPL or BRK-B"
UNDATED = date.max
# Old ticker, new ticker, and the first session under the new, for the S&P 500. The table is model-compiled,
# and its days of 2026 are estimates, so a ticker still names its company until another is known to have it.
_RENAMES = """
    KFT MDLZ 2012-10-02   WAG WBA 2014-12-31    ZMH ZBH 2015-06-29    ACE CB 2016-01-20
    MHFI SPGI 2016-04-28  AA ARNC 2016-11-02    CSC DXC 2017-04-03    YHOO AABA 2017-06-19
    TSO ANDV 2017-08-01   COH TPR 2017-10-31    Q IQV 2017-11-15      DLPH APTV 2017-12-05
    PCLN BKNG 2018-02-27  HCN WELL 2018-02-28   CBG CBRE 2018-03-20   LUK JEF 2018-05-24
    WYN WYND 2018-06-01   DPS KDP 2018-07-10    PX LIN 2018-10-31     KORS CPRI 2019-01-02
    DWDP DD 2019-06-03    HRS LHX 2019-07-01    TMK GL 2019-08-09     BHGE BKR 2019-10-18
    HCP PEAK 2019-11-05   SYMC NLOK 2019-11-05  CBS VIAC 2019-12-05   BBT TFC 2019-12-09
    JEC J 2019-12-10      IR TT 2020-03-02      ARNC HWM 2020-04-02   UTX RTX 2020-04-03
    CTL LUMN 2020-09-18   MYL VTRS 2020-11-17   WYND TNL 2021-02-17   LB BBWI 2021-08-03
    COG CTRA 2021-10-04   WLTW WTW 2022-01-10   VIAC PARA 2022-02-17  HFC DINO 2022-03-15
    ADS BFH 2022-04-04    DISCA WBD 2022-04-11  BLL BALL 2022-05-10   FB META 2022-06-09
    ANTM ELV 2022-06-28   NLOK GEN 2022-11-08   FBHS FBIN 2022-12-15  PKI RVTY 2023-05-16
    FISV FI 2023-06-07    RE EG 2023-07-10      ABC COR 2023-08-30    CDAY DAY 2024-02-01
    PEAK DOC 2024-03-04   FLT CPAY 2024-03-25   GPS GAP 2024-08-22    SQ XYZ 2025-01-21
    PARA PSKY 2025-08-07  FI FISV 2025-11-11    MMC MRSH 2026-01-14   BK BNY 2026-05-21
    SATS ECHO 2026-06-24  EQR VMRK 2026-08-18   PSKY SKYD 2026-10-06
"""
# Tickers that went on to name another security, which is what people now mean by them.
_PASSED_ON = frozenset({"AA", "ACE", "ARNC", "BBT", "DLPH", "HCP", "IR", "LB", "PCLN", "PX", "Q"})
# These name another security from that day, but whoever lists FB among stocks still means Meta.
_REUSED = {"FB": date(2025, 6, 26), "PARA": date(2026, 1, 2)}


@lru_cache(maxsize=20_000)
def clean_symbol(text: str) -> str | None:
    """`brk.b`, `BRK/B` and `NYSE:BRK.B` are all BRK-B. None if it is no ticker."""
    if VALID.fullmatch(text) and "-PR" not in text:
        return RUN_TOGETHER.get(text, text)
    bare = EXCHANGE.sub("", normalize("NFKC", text).strip().upper())
    symbol = re.sub(r"[./]| (?=[A-C]$)", "-", PREFERRED.sub("-P", bare))
    return RUN_TOGETHER.get(symbol, symbol) if VALID.fullmatch(symbol) else None


def symbol_in_name(path: Path) -> str | None:
    """The ticker in `AAPL.csv`, `aapl-2024.txt`, `AAPL Historical Data.csv` or `AAPL/2024.parquet`."""
    key, _, value = path.parent.name.partition("=")
    if key.lower() in ("symbol", "ticker") and value:
        return clean_symbol(value)
    remark = r"[._ -](us(_d)?|1?d(ay|aily)|1d|data|prices?|history|historical|ohlcv?|eod|\d[\d-]{3,})"
    stem = re.sub(rf"(?i)({remark})+$", "", path.stem)
    if stem not in NOT_TICKERS and re.fullmatch(
        r"\^?([A-Za-z]{1,5}|[A-Z][A-Z0-9]{0,9})([._-][A-Za-z])?", stem
    ):
        return clean_symbol(stem.replace("_", "-"))
    capitals = re.findall(r"(?<![A-Za-z0-9])[A-Z]{1,5}(?:[.-][A-C])?(?![A-Za-z0-9])", stem)
    tickers = set(capitals) - {"US", "USD", "STOCK", "NYSE", "BATS", "AMEX"}
    if not tickers and re.fullmatch(r"[A-Z]{1,5}([.-][A-C])?", path.parent.name):
        tickers = {path.parent.name}
    return clean_symbol(tickers.pop()) if len(tickers) == 1 else None


class Rename(NamedTuple):
    old: str
    new: str
    day: date = UNDATED  # the first session under the new ticker


@dataclass(frozen=True)
class Tickers:
    """Which company a ticker names, and when. A company is known by today's ticker."""

    renames: tuple[Rename, ...] = ()  # oldest first
    reused: tuple[
        tuple[str, date], ...
    ] = ()  # former tickers, each with the day it may name another security

    def extended(self, renames: Iterable[Rename]) -> Tickers:
        """With more renames, whose old tickers name the company only before their day.

        An undated one says that two tickers are one company, and is ignored if that is known.
        """
        tickers = self
        for rename in renames:
            old, new, day = rename
            known = tickers.today(old) == tickers.today(new) if day == UNDATED else rename in tickers.renames
            if old != new and not known:
                tickers = Tickers(
                    tuple(sorted((*tickers.renames, rename), key=lambda r: r.day)),
                    (*tickers.reused, (old, day)),
                )
        return tickers

    def today(self, symbol: str, used_on: date = UNDATED) -> str:
        """Today's ticker of the company that went by `symbol` on that day, or that people mean by it."""
        if symbol not in self._from:
            return symbol
        followed = set()
        while (rename := self._next(symbol, used_on)) and rename not in followed:
            followed.add(rename)
            symbol, used_on = rename.new, rename.day
        return symbol

    def names(self, symbol: str) -> tuple[str, ...]:
        """The company's tickers, newest first, less those that now mean another company."""
        return self._names.get(symbol) or (symbol,)

    def positions(self, symbols: Sequence[str]) -> dict[str, int]:
        """Each symbol's position, under its former and later names too."""
        own = {symbol: position for position, symbol in enumerate(symbols)}
        return {name: position for symbol, position in own.items() for name in self.names(symbol)} | own

    def retired(self, symbol: str) -> date:
        """The day that a former ticker gave way to the next; date.max for any other."""
        rename = self._next(symbol, UNDATED)
        return rename.day if rename else date.max

    def reused_on(self, symbol: str) -> date:
        """The day from which a former ticker may name another security; date.max if none is known."""
        return min((day for name, day in self.reused if name == symbol), default=date.max)

    def is_reused(self, symbol: str) -> bool:
        return self.reused_on(symbol) < date.max

    def _next(self, symbol: str, used_on: date) -> Rename | None:
        """The rename that took `symbol` from the company that it named on that day."""
        if symbol not in self._from:
            return None
        *earlier, last = self._from[symbol]
        if used_on < last.day or last.day == UNDATED:
            return next((rename for rename in earlier if used_on < rename.day), last)
        # Lists and brokers go on using a ticker after its time, which is safe until another company has it.
        taken = any(last.day <= day <= used_on for day in self._given.get(symbol, ()))
        if used_on == UNDATED:
            taken |= symbol in _PASSED_ON and last in _KNOWN_RENAMES
        else:
            taken |= any(name == symbol and day <= used_on for name, day in self.reused)
        return None if taken else last

    @cached_property
    def _from(self) -> dict[str, list[Rename]]:
        found: dict[str, list[Rename]] = {}
        for rename in self.renames:
            found.setdefault(rename.old, []).append(rename)
        return found

    @cached_property
    def _given(self) -> dict[str, list[date]]:
        """The days on which a company took each ticker."""
        found: dict[str, list[date]] = {}
        for _, new, day in self.renames:
            if day != UNDATED:
                found.setdefault(new, []).append(day)
        return found

    @cached_property
    def _names(self) -> dict[str, tuple[str, ...]]:
        companies: dict[str, dict[str, None]] = {}
        for rename in reversed(self.renames):
            company = self.today(rename.old)
            companies.setdefault(company, {company: None})[rename.old] = None
        return {name: tuple(names) for names in companies.values() for name in names}


_KNOWN_RENAMES = tuple(
    Rename(old, new, date.fromisoformat(day))
    for old, new, day in re.findall(r"([A-Z]+) ([A-Z]+) (\S+)", _RENAMES)
)
KNOWN = Tickers(
    _KNOWN_RENAMES, (*_REUSED.items(), *((r.old, r.day) for r in _KNOWN_RENAMES if r.old in _PASSED_ON))
)
