"""How the simulator, which has only the vendor's prices, learns of a split.

A vendor divides its whole history by each split. So the simulator keeps an anchor for each holding: a few old
closes as they first stood. If an anchor says $200 and the vendor now says $20, the stock has split 10:1. A
listing alone triggers nothing, since the history of a backtest is adjusted already.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice
from math import prod, sqrt
from statistics import median
from typing import NamedTuple

from bot.accounting.actions import SAME_EVENT
from bot.accounting.books import OPEN_SESSIONS
from bot.accounting.history import OUTVOTING, distance
from broker.base import CorporateAction
from broker.simulated.settlement import Trade
from storage.market.adjust import simple_ratio
from storage.market.market import Market

Anchor = Mapping[date, float]
DAY = timedelta(days=1)
SAME = 0.002  # in logs: a smaller change is the vendor's rounding
VENDOR_LAG = 5  # sessions, within which a vendor rescales its history for a split
DOUBLED_WITHIN = timedelta(days=14)  # of a split, a vendor may apply it a second time
# How near a step must be to a split's ratio, as a share of its size in logs: 2.8% for 2:1 and 9% for 10:1. A
# small ratio must fit better, since real news often moves a price that far.
NEAR = 0.04
SURGE = 4  # times the usual dollar volume: news brings that, and a split does not
USUAL_SESSIONS, MOST_MISSING = 20, 3


class Excess(NamedTuple):
    """The vendor's closes `before` that day are too low by this `factor`."""

    before: date
    factor: float


class Rescaling(NamedTuple):
    split: CorporateAction | None
    excess: Excess | None


def take_anchors(market: Market, symbols: Iterable[str], day: date) -> dict[str, dict[date, float]]:
    """Closes from before the sessions up to `day` that are open to correction, or a stock's first."""
    stop, anchors = market.rows_through(day), {}
    first = max(stop - OPEN_SESSIONS - OUTVOTING, 0)
    days = market.days[first:stop]
    for symbol in symbols:
        if (column := market.columns.get(symbol)) is not None:
            bars = zip(days, market.close[first:stop, column].tolist(), strict=True)
            if anchor := dict(islice((bar for bar in bars if bar[1] > 0), OUTVOTING)):
                anchors[symbol] = anchor
    return anchors


def rescaled_by(market: Market, column: int, anchor: Anchor) -> float:
    """What the vendor has divided the anchor's closes by since they were taken."""
    ratios = [
        close / now
        for day, close in anchor.items()
        if (row := market.rows.get(day)) is not None and (now := market.close.item(row, column)) > 0
    ]
    ratio = median(ratios) if len(ratios) % 2 else min(ratios, key=lambda r: distance(r, 1), default=1.0)
    return ratio if distance(ratio, 1) > SAME else 1.0


def read_rescaling(
    market: Market,
    symbol: str,
    factor: float,
    trades: Sequence[Trade],
    booked: Sequence[CorporateAction],
    since: date,
    through: date,
) -> Rescaling:
    """What it means that the vendor has divided a stock's history by `factor`.

    It is a split, which is dated after `since` and after the stock's `booked` ones. The ratio and the day are
    those of the vendor's listing, if it has one. A ratio that is applied twice is booked once: a factor of
    100 with a listing of 10:1 is a split of 10, and an excess of 10.
    """
    column, last = (
        market.columns[symbol],
        max((a.day for a in booked if a.symbol == symbol), default=date.min),
    )
    listed = [s for s in market.splits_by_column.get(column, ()) if since < s.day <= through + SAME_EVENT]
    new = [split for split in listed if split.day > last + SAME_EVENT]
    # The anchor may have been taken after the earlier of these, so the latest ones are tried first.
    ratios = [prod(split.ratio for split in new[first:]) for first in reversed(range(len(new) + 1))]
    twice = listed[-1] if listed and (new or through - listed[-1].day <= DOUBLED_WITHIN) else None
    if once := [ratio for ratio in ratios if distance(factor, ratio) <= SAME]:
        ratio, excess = once[0], None
    elif twice and (rest := [ratio for ratio in ratios if distance(factor, ratio * twice.ratio) <= SAME]):
        ratio, excess = rest[0], Excess(twice.day, twice.ratio)
    else:
        excess, new = _left_behind(market, column, factor, through), []
        ratio = factor / (excess.factor if excess else 1)
        ratio = simple_ratio(ratio, SAME) or ratio
    if distance(ratio, 1) <= SAME:
        return Rescaling(None, excess)
    day = _date_of_split(
        market, column, ratio, trades, max(since, last), new[-1].day if new else None, through
    )
    return Rescaling(CorporateAction(symbol, day, "split", Decimal(f"{ratio:.7g}")), excess)


def _left_behind(market: Market, column: int, factor: float, through: date) -> Excess | None:
    """A history that is divided once too often has a step, which looks like the opposite split."""
    stop = market.rows_through(through)
    for row, rise in _split_like_steps(market, column, stop - OPEN_SESSIONS, stop):
        for size in (factor, sqrt(factor)):
            if distance(rise, size) < SAME:
                return Excess(market.days[row], size)
    return None


def _date_of_split(
    market: Market,
    column: int,
    ratio: float,
    trades: Sequence[Trade],
    after: date,
    listed: date | None,
    through: date,
) -> date:
    """The `listed` day, or else the last close, but moved so that each trade is on its own side of it.

    On the morning of an ex-date the cached history may not be rescaled yet. A trade is then priced on the old
    scale, which moves the split a day later. A trade at the new price puts an unlisted split no later than
    it.
    """

    def is_on_old_scale(trade: Trade) -> bool:
        opens = market.open[: market.rows_through(trade.day), column]
        now = next(iter(opens[opens > 0][::-1].tolist()), trade.price / ratio)
        return trade.day < (listed or date.min) or distance(trade.price, now * ratio) < distance(
            trade.price, now
        )

    earliest = max([after, *(trade.day for trade in trades if is_on_old_scale(trade))]) + DAY
    return min([max(listed or through, earliest), *(trade.day for trade in trades if trade.day >= earliest)])


def price_before_suspected_split(
    market: Market, column: int, through: date, quote: float | None
) -> float | None:
    """The close before a recent step that looks like a split which the vendor does not show yet, if any.

    The step may be from the last close to the `quote`. For example, a stock closes at $416 and is quoted at
    $41.80 the next morning. To sell a part of it now would be to size the sale on a tenth of its value.
    """
    stop = market.rows_through(through)
    if steps := _split_like_steps(market, column, stop - VENDOR_LAG, stop):
        return _close_before(market, column, steps[0][0])
    close = _close_before(market, column, stop)
    return close if quote and close and _nearest_split(quote / close) else None


def _close_before(market: Market, column: int, row: int) -> float | None:
    """The vendor may lack a bar or two. After a longer gap trading was halted, and any price may follow."""
    closes = market.close[max(row - MOST_MISSING - 1, 0) : row, column].tolist()
    return next((close for close in reversed(closes) if close > 0), None)


def _split_like_steps(market: Market, column: int, first: int, stop: int) -> list[tuple[int, float]]:
    """The rows that open at a split's ratio to the close before, on ordinary trading; with that ratio."""
    found = []
    for row in range(max(first, 0), stop):
        close, opening = _close_before(market, column, row), market.open.item(row, column)
        if close and opening > 0 and (ratio := _nearest_split(opening / close)):
            days = slice(max(row - USUAL_SESSIONS, 0), row + 1)
            *earlier, dollars = (market.close[days, column] * market.volume[days, column]).tolist()
            usual = [traded for traded in earlier if traded > 0]
            if not (usual and dollars > SURGE * median(usual)):
                found.append((row, ratio))
    return found


def _nearest_split(move: float) -> float | None:
    """The factor that a split would have moved the price by, if the `move` looks like one.

    A fall does if it is to about two thirds, a half, a third, and so on. Any rise by over half does, since a
    reverse split often comes with a spin-off, which makes its ratio odd.
    """
    size = max(move, 1 / move)
    nearest = 1.5 if size < 1.75 else round(size)
    if distance(size, nearest) <= NEAR * distance(nearest, 1):
        return nearest if move > 1 else 1 / nearest
    return move if move > 1.5 else None
