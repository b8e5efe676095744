"""What is odd anywhere in a market's history, for people to read. The gate looks only at recent bars."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from storage.market import calendar
from storage.market.market import Market
from storage.market.quality import JUMP


@dataclass(frozen=True)
class Survey:
    jumps: list[tuple[str, date, float]]  # the largest first
    gaps: dict[str, int]  # sessions without a bar, between a symbol's first and last; the most first


def survey(market: Market) -> Survey:
    days = [day for day, _, _ in calendar.sessions(market.days[0], market.days[-1])]
    session = np.searchsorted(np.array(days, dtype="datetime64[D]"), market.dates)
    jumps, gaps = [], {}
    for column, symbol in enumerate(market.symbols):
        rows = np.flatnonzero(market.adj_close[:, column] > 0)
        prices = market.adj_close[rows, column]
        moves = prices[1:] / prices[:-1] - 1
        jumps += [
            (symbol, market.days[rows[i + 1]], moves.item(i)) for i in np.flatnonzero(abs(moves) > JUMP)
        ]
        if missing := int((np.diff(session[rows]) - 1).clip(min=0).sum()):
            gaps[symbol] = missing
    return Survey(
        sorted(jumps, key=lambda jump: -abs(np.log1p(jump[2]))),
        dict(sorted(gaps.items(), key=lambda g: -g[1])),
    )
