"""Brings the renames that only a broker lists into market data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from storage.market.market import Market
from storage.market.symbols import Rename

STALE = 3  # sessions without a bar, after which an old ticker counts as gone from the data


def with_other_names(symbols: set[str], renames: Sequence[Rename]) -> set[str]:
    """The symbols, and the tickers that they had before or have had since."""
    names = set(symbols)
    for old, new, _ in (*renames, *reversed(renames)):
        if old in names or new in names:
            names |= {old, new}
    return names


def join_renamed(market: Market, renames: Sequence[Rename]) -> Market:
    """One column for each renamed company. An old ticker that trades beside the new is another company."""
    for rename in renames:
        old, new = (market.symbols.index(s) if s in market.symbols else None for s in rename[:2])
        if old is not None and new is not None:
            recent = market.close[max(len(market.days) - STALE, market.rows_through(rename.day)) :]
            if (recent[:, old] > 0).any():
                continue
            market = _merged(market, old, new, rename)
        market = replace(market, tickers=market.tickers.extended([rename]))
        market = replace(market, unknown=market.unknown - market.columns.keys())
    return market


def _merged(market: Market, old: int, new: int, rename: Rename) -> Market:
    earlier = np.isnan(market.close[:, new]) & (market.dates < np.datetime64(rename.day))

    def table(name: str) -> np.ndarray:
        joined = getattr(market, name).copy()
        joined[earlier, new] = joined[earlier, old]
        return np.delete(joined, old, axis=1)

    return market.with_tables(
        table,
        symbols=tuple(symbol for symbol in market.symbols if symbol != rename.old),
        splits=tuple(s._replace(symbol=rename.new) if s.symbol == rename.old else s for s in market.splits),
    )
