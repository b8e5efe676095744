"""Tickers: the ways that people write them, and the changes that keep a company one history."""

import re
from datetime import date
from pathlib import Path
from unicodedata import normalize

# Nothing that passes can be a path, a URL's query or a spreadsheet formula.
VALID = re.compile(r"\^?[A-Z0-9][A-Z0-9_]{0,14}(-[A-Z0-9]{1,4}){0,2}")
EXCHANGE = re.compile(r"^(\$|(NYSE|NASDAQ|AMEX|ARCA|NYSEARCA|BATS|CBOE): ?)|(\.US|\.OQ?|\.N| US( EQUITY)?)$")
NOT_A_SYMBOL = "is not a ticker. Write it like AAPL or BRK-B"
# Each company's tickers, newest first. FB now names a fund, but whoever lists it among stocks means Meta.
_CHAINS = """
    AABA<YHOO ANDV<TSO BALL<BLL BFH<ADS BKR<BHGE BNY<BK CBRE<CBG COR<ABC CPAY<FLT CPRI<KORS CTRA<COG
    DAY<CDAY DD<DWDP DINO<HFC DOC<PEAK DXC<CSC EG<RE ELV<ANTM FBIN<FBHS FISV<FI GAP<GPS GEN<NLOK<SYMC
    GL<TMK J<JEC JEF<LUK KDP<DPS LHX<HRS LUMN<CTL MDLZ<KFT META<FB MRSH<MMC PSKY<PARA<VIAC<CBS RTX<UTX
    RVTY<PKI SPGI<MHFI TNL<WYND<WYN TPR<COH VTRS<MYL WBA<WAG WBD<DISCA WELL<HCN WTW<WLTW XYZ<SQ ZBH<ZMH
"""
# Tickers that went on to name another security. Before the date, the index meant the first company.
_REUSED = {
    "AA": ("HWM", date(2016, 11, 2)),
    "ACE": ("CB", date(2016, 1, 20)),
    "ARNC": ("HWM", date(2020, 4, 2)),
    "BBT": ("TFC", date(2019, 12, 9)),
    "DLPH": ("APTV", date(2017, 12, 5)),
    "HCP": ("DOC", date(2019, 11, 5)),
    "IR": ("TT", date(2020, 3, 2)),
    "LB": ("BBWI", date(2021, 8, 3)),
    "PCLN": ("BKNG", date(2018, 2, 27)),
    "PX": ("LIN", date(2018, 10, 31)),
    "Q": ("IQV", date(2017, 11, 15)),
}
_NAMES = {name: tuple(chain.split("<")) for chain in _CHAINS.split() for name in chain.split("<")}


def clean_symbol(text: str) -> str | None:
    """`brk.b`, `BRK/B` and `NYSE:BRK.B` are all BRK-B. None if it is no ticker."""
    if VALID.fullmatch(text):
        return text
    bare = EXCHANGE.sub("", normalize("NFKC", text).strip().upper())
    symbol = re.sub(r"[./]| (?=[A-C]$)", "-", bare)
    return symbol if VALID.fullmatch(symbol) else None


def symbol_in_name(path: Path) -> str | None:
    """The ticker in `AAPL.csv`, `aapl_us_d.csv`, `AAPL Historical Data.csv` or `symbol=AAPL/0.parquet`."""
    key, _, value = path.parent.name.partition("=")
    if key.lower() in ("symbol", "ticker") and value:
        return clean_symbol(value)
    stem = re.sub(r"(?i)(\.us|_us_d)$", "", path.stem)
    if re.fullmatch(r"\^?([A-Za-z]{1,5}|[A-Z][A-Z0-9]{0,9})([._-][A-Za-z])?", stem):
        return clean_symbol(stem.replace("_", "-"))
    capitals = re.findall(r"(?<![A-Za-z0-9])[A-Z]{1,5}(?:[.-][A-C])?(?![A-Za-z0-9])", stem)
    tickers = set(capitals) - {"US", "USD", "STOCK", "NYSE", "BATS", "AMEX"}
    return clean_symbol(tickers.pop()) if len(tickers) == 1 else None


def newest_first(symbol: str) -> tuple[str, ...]:
    """Every name of the company, from today's back."""
    return _NAMES.get(symbol) or (symbol,)


def spellings(symbol: str) -> tuple[str, ...]:
    """Every name of the company, `symbol` first."""
    if symbol not in _NAMES:
        return (symbol,)
    return (symbol, *(name for name in _NAMES[symbol] if name != symbol))


def current_name(symbol: str, used_on: date = date.max) -> str:
    """Today's ticker of the company that went by `symbol` on that day."""
    later, changed = _REUSED.get(symbol, (symbol, date.min))
    return newest_first(later if used_on < changed else symbol)[0]
