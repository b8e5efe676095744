"""A vendor divides its whole history by each split, while entries keep the shares of their own day.

An anchor, which is a few old closes as they once stood, tells how far the two bases have come apart.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from math import log, prod
from statistics import median

import numpy as np

from bot.accounting.books import OPEN_SESSIONS
from broker.base import CorporateAction
from storage.market.market import Market, Split

Anchor = Mapping[date, float]
ANCHOR_BARS = 3  # so that one corrected close is outvoted
SAME = 0.002  # a smaller change is the vendor's rounding
CLEAR = 0.3  # in logs: a step that a day's trading seldom makes
DAY, SAME_EVENT = timedelta(days=1), timedelta(days=5)


def take_anchors(market: Market, symbols: Iterable[str], day: date) -> dict[str, dict[date, float]]:
    """Closes from before the sessions up to `day` that are open to correction, or a stock's first."""
    stop, anchors = market.rows_through(day), {}
    first = max(stop - OPEN_SESSIONS - ANCHOR_BARS, 0)
    days = market.days[first:stop]
    for symbol in symbols:
        if (column := market.columns.get(symbol)) is not None:
            bars = zip(days, market.close[first:stop, column].tolist(), strict=True)
            if anchor := dict(islice((bar for bar in bars if bar[1] > 0), ANCHOR_BARS)):
                anchors[symbol] = anchor
    return anchors


def rescaled_by(market: Market, column: int, anchor: Anchor) -> float:
    """What the vendor has divided the anchor's closes by since they were taken."""
    ratios = [
        close / now
        for day, close in anchor.items()
        if (row := market.rows.get(day)) is not None and (now := market.close.item(row, column)) > 0
    ]
    ratio = median(ratios) if len(ratios) % 2 else min(ratios, key=lambda r: abs(log(r)), default=1.0)
    return ratio if abs(ratio - 1) > SAME else 1.0


def listed_splits(market: Market, column: int, after: date) -> list[Split]:
    return [split for split in market.splits_by_column.get(column, ()) if split.day > after]


def step_at(market: Market, column: int, day: date) -> float | None:
    """The last close before `day` over the first since, as the vendor has them."""
    closes, row = market.close[:, column], market.rows_through(day - DAY)
    before, since = closes[:row][closes[:row] > 0], closes[row:][closes[row:] > 0]
    return float(before[-1] / since[0]) if len(before) and len(since) else None


def is_nearer(value: float, this: float, than: float) -> bool:
    return abs(log(value / this)) < abs(log(value / than))


def without_overshoot(market: Market, column: int, ratio: float, through: date, quote: float | None) -> float:
    """A rescaling, less what left a step before the last close or `quote`: a split applied twice, or none."""
    closes = market.close[: market.rows_through(through), column][-OPEN_SESSIONS - ANCHOR_BARS :]
    closes = np.append(closes, quote or np.nan)
    jumps = np.diff(np.log(closes[closes > 0]))
    for share in (1.0, 0.5):
        size = share * log(ratio)
        if abs(size) > CLEAR and (np.abs(jumps - size) < 0.15 * abs(size)).any():
            return ratio ** (1 - share)
    return ratio


def inferred_split(
    market: Market,
    symbol: str,
    ratio: float,
    trades: Sequence[tuple[date, float]],
    since: date,
    through: date,
    earlier: Iterable[CorporateAction],
) -> CorporateAction:
    """The split that a rescaled history implies, dated so that each trade's price is on its side of it.

    It comes after the stock's `earlier` actions, and what the vendor lists for those is spent.
    """
    column, last = (
        market.columns[symbol],
        max((a.day for a in earlier if a.symbol == symbol), default=date.min),
    )
    since, unspent = max(since, last), max(since, last + SAME_EVENT)
    listed = [s for s in listed_splits(market, column, unspent) if s.day <= through + SAME_EVENT]
    exact = [prod(s.ratio for s in listed), float(Fraction(ratio).limit_denominator(20))]
    ratio = next((known for known in exact if known and abs(known / ratio - 1) < SAME), ratio)
    last_listed = max((split.day for split in listed), default=None)

    def is_new(day: date, price: float) -> bool:
        closes = market.close[: market.rows_through(day), column]
        could_be = abs(log(ratio)) > CLEAR or (last_listed is not None and day >= last_listed)
        return could_be and is_nearer(price / closes[closes > 0][-1], 1, ratio)

    earliest = max([since, *(day for day, price in trades if not is_new(day, price))]) + DAY
    latest = min([max(through, earliest), *(day for day, _ in trades if day >= earliest)])
    day = last_listed if last_listed and earliest <= last_listed <= latest else latest
    return CorporateAction(symbol, day, "split", Decimal(f"{ratio:.7g}"))


def price_factors(
    market: Market, column: int, anchor: Anchor | None, actions: Collection[CorporateAction]
) -> np.ndarray:
    """By row, what turns the vendor's close into the price of a share as that day's entries count it.

    A further row stands for the days after the last. With no anchor, the latest prices are the broker's.
    """
    anchored = max(anchor) if anchor else date.max
    total = rescaled_by(market, column, anchor) if anchor else 1.0
    factors = np.full(len(market.days) + 1, total)
    later = sorted((a for a in actions if a.ratio and a.day > anchored), key=lambda action: action.day)
    for action, applied in zip(later, _applied(market, column, later, total), strict=True):
        factors[market.rows_through(action.day - DAY) :] /= applied
    factors[np.abs(factors - 1) <= SAME] = 1.0
    for action in actions:
        if action.ratio and action.day <= anchored:
            factors[: market.rows_through(action.day - DAY)] *= divisor(action)
    return factors


def _applied(market: Market, column: int, actions: Sequence[CorporateAction], total: float) -> list[float]:
    """What the vendor has divided its history by for each action, given the `total` of all.

    It may have applied an action once, not yet, or twice. The step left in its closes tells which, if the
    ratio is large. Otherwise the total must tell.
    """
    ratios = [divisor(action) for action in actions]
    steps = [step_at(market, column, action.day) for action in actions]
    divisors: list[float] = []
    doubtful: list[int] = []  # their places, the latest first
    for place, (ratio, step) in enumerate(zip(ratios, steps, strict=True)):
        fitting = [d for d in (ratio, 1.0, ratio**2) if step and abs(log(step * d / ratio)) < CLEAR / 2]
        if fitting and abs(log(ratio)) > CLEAR:
            divisors.append(fitting[0])
        else:
            divisors.append(ratio if step else 1.0)
            doubtful.insert(0, place)
    left = total / prod(divisors)
    for place in doubtful:
        ratio, step = ratios[place], steps[place]
        twice = [ratio**2] if not step or is_nearer(step, 1 / ratio, 1) else []
        for other in (ratio, 1.0, *twice):
            if abs(left * divisors[place] / other - 1) <= SAME:
                divisors[place] = other
                return divisors
    return divisors


def divisor(action: CorporateAction) -> float:
    """What a vendor should divide the prices before the action by."""
    return action.adjustment or float(action.ratio)


def misscaled(
    market: Market, anchors: Mapping[str, Anchor], actions: Collection[CorporateAction]
) -> dict[str, dict[date, float]]:
    """Of anchors in today's shares, those that the vendor is off from, in the shares of their own day."""
    found = {}
    for symbol, anchor in anchors.items():
        if symbol in market.columns and rescaled_by(market, market.columns[symbol], anchor) != 1:
            since = prod(
                float(a.ratio) for a in actions if a.symbol == symbol and a.ratio and a.day > max(anchor)
            )
            found[symbol] = {day: close * since for day, close in anchor.items()}
    return found
