"""Market caps that count each company once."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from storage.market.symbols import KNOWN, Tickers

SHARE_CLASSES = (
    ("GOOGL", "GOOG"),
    ("FOXA", "FOX"),
    ("NWSA", "NWS"),
    ("UAA", "UA"),
    ("WBD", "DISCK"),
    ("CMCSA", "CMCSK"),
    ("BRK-B", "BRK-A"),
)
STALE_YEARS = 1.5


def count_once(caps: pd.DataFrame) -> pd.DataFrame:
    """Vendors give each share class the whole company's cap; share it among the classes in each snapshot."""
    values = caps.to_numpy(dtype=float, copy=True)
    column = {symbol: index for index, symbol in enumerate(caps.columns.tolist())}
    for classes in SHARE_CLASSES:
        columns = [column[name] for symbol in classes for name in KNOWN.names(symbol) if name in column]
        values[:, columns] /= (values[:, columns] > 0).sum(axis=1, keepdims=True).clip(min=1)
    return pd.DataFrame(values, caps.index, caps.columns)


def share_out(snapshot: pd.Series, symbols: Sequence[str], tickers: Tickers) -> np.ndarray:
    """The caps of `symbols`, with each company's shared among those of its classes that are among them."""
    given = zip(snapshot.index.tolist(), snapshot.tolist(), strict=True)
    caps = {tickers.today(symbol): cap for symbol, cap in given if cap > 0}
    companies = [tickers.today(symbol) for symbol in symbols]
    for classes in SHARE_CLASSES:
        whole = sum(caps.get(name, 0) for name in classes) or np.nan
        present = set(classes).intersection(companies)
        caps |= {name: whole / len(present) for name in present}
    return np.array([caps.get(company, np.nan) for company in companies])


def staleness(caps: pd.DataFrame, days: Sequence[date]) -> list[str]:
    """A note, if on some of the days the last snapshot is old."""
    taken, dates = caps.index.to_numpy().astype("datetime64[D]"), np.array(days, dtype="datetime64[D]")
    dates = dates[dates >= taken[0]]
    last = taken[np.searchsorted(taken, dates, "right") - 1]
    years = (dates - last).astype(int) / 365.25
    if not (years > STALE_YEARS).any():
        return []
    return [
        f"For strategies that read them, market caps are up to {years.max():.1f} years old (the snapshot of "
        f"{last[years.argmax()]}). They move with the price, but stocks that are not in it have none."
    ]
