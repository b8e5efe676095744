"""Market caps from Yahoo's share counts."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from storage.errors import DataUnavailable
from storage.market.caps import count_once
from storage.market.market import BENCHMARK, Market
from storage.market.online.web import keep, read_kept
from storage.market.online.yahoo import Yahoo

LASTS = timedelta(days=30)
EARLIEST = date(2000, 1, 1)


class ShareCounts:
    def __init__(self, path: Path, yahoo: Yahoo) -> None:
        self._path, self._yahoo = path, yahoo

    def caps(self, market: Market, end: date, today: date) -> tuple[pd.DataFrame, list[str]]:
        """A snapshot at each month's first session, from the counts reported by then; and any notes."""
        kept, notes = read_kept(self._path) or {}, []
        stocks = [symbol for symbol in market.symbols if symbol != BENCHMARK]
        due = [
            s
            for s in stocks
            if s not in kept or not end - LASTS <= date.fromisoformat(kept[s]["day"]) <= today
        ]
        if due:
            answers: dict[str, dict[str, float]] = {}
            try:
                self._yahoo.shares(due, EARLIEST, answers)
            except DataUnavailable as error:
                notes.append(f"Share counts of {len(due) - len(answers)} stocks are old or missing: {error}.")
            for symbol, counts in answers.items():
                kept[symbol] = {"day": today, "counts": kept.get(symbol, {}).get("counts", {}) | counts}
            keep(self._path, kept)
        rows = np.unique(market.dates.astype("datetime64[M]"), return_index=True)[1]
        caps = np.full((len(rows), len(stocks)), np.nan)
        for index, symbol in enumerate(stocks):
            if counts := kept.get(symbol, {}).get("counts"):
                shares = _in_todays_shares(market, symbol, sorted(counts.items()), market.dates[rows])
                caps[:, index] = shares * market.close[rows, market.columns[symbol]]
        return count_once(pd.DataFrame(caps, market.dates[rows].astype("datetime64[s]"), stocks)), notes


def _in_todays_shares(
    market: Market, symbol: str, counts: Sequence[tuple[str, float]], days: np.ndarray
) -> np.ndarray:
    """The last count by each day. Prices are adjusted for later splits, so counts must be too."""
    reported = np.array([day for day, _ in counts], dtype="datetime64[D]")
    shares = np.array([count for _, count in counts])
    for split in market.splits:
        if split.symbol == symbol:
            after = int(np.searchsorted(reported, np.datetime64(split.day)))
            # Counts can lag a split by weeks: those nearer the old count than the new are old.
            while 0 < after < len(shares) and _lags(shares[after] / shares[after - 1], split.ratio):
                after += 1
            shares[:after] *= split.ratio
    return np.append(np.nan, shares)[np.searchsorted(reported, days, side="right")]


def _lags(change: float, ratio: float) -> bool:
    return abs(np.log(ratio)) > 0.3 and abs(np.log(change)) < abs(np.log(change / ratio))
