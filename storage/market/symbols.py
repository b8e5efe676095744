"""Tickers as people and vendors write them, turned into Yahoo's spelling."""

import re
from pathlib import Path
from unicodedata import normalize

# Nothing that passes can be a path, a URL's query or a spreadsheet formula.
VALID = re.compile(r"\^?[A-Z0-9][A-Z0-9_]{0,14}(-[A-Z0-9]{1,4}){0,2}")
EXCHANGE = re.compile(r"^(\$|(NYSE|NASDAQ|AMEX|ARCA|NYSEARCA|BATS|CBOE): ?)|(\.US|\.OQ?|\.N| US( EQUITY)?)$")
NOT_A_SYMBOL = "is not a ticker. Write it like AAPL or BRK-B"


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
