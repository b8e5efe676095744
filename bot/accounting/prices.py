"""As-traded closes: the price of a share as each day's entries count it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from math import prod

import numpy as np

from bot.accounting.evidence import Fill
from bot.accounting.history import CLEAR, OUTVOTING, History, distance, last_ticker
from bot.accounting.quantities import Quantities
from broker.base import CorporateAction
from storage.market.market import Market, Split

NOISE = 0.005  # IEX's last trade is seldom further than this from the official close
AS_GOOD = 0.1  # in logs: two readings of a history whose misfits differ by less cannot be told apart


@dataclass
class Prices:
    """The vendor's data, and the as-traded closes of the stocks that have their own.

    `closes` has a column for each of those, and its first row is the market's row `first`. NaN is no price.
    """

    market: Market
    actions: Sequence[CorporateAction]
    first: int = 0
    columns: Mapping[str, int] = field(default_factory=dict)
    closes: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    misfits: Sequence[str] = ()  # stocks whose as-traded closes cannot be worked out

    def last_close(self, symbol: str, day: date) -> tuple[int, float] | None:
        """The market's row of a stock's last close by `day`, and that close."""
        closes = self.closes[: self.market.rows_through(day) - self.first, self.columns[symbol]]
        rows = np.flatnonzero(closes > 0)
        return (self.first + int(rows[-1]), closes.item(rows[-1])) if len(rows) else None


def as_traded(history: History, actions: Sequence[CorporateAction], misfits: Sequence[str]) -> Prices:
    """Each close is the broker's raw one, or the vendor's where that is within 0.5% of it.

    The vendor's close is the official one, while the raw one may be IEX's last trade. For example, a raw
    close of $200.60 and a vendor's close of $200.00 give $200.00. So does a vendor's close of $20.00, once a
    later 10:1 split has divided it. A vendor's close of $230.00 is wrong, and gives $200.60.
    """
    renames = [action for action in actions if action.kind == "rename"]
    own: dict[str, list[CorporateAction]] = defaultdict(list)
    for action in actions:
        if action.ratio and (symbol := last_ticker(action.symbol, action.day, renames)) in history.columns:
            own[symbol].append(action)
    by_vendor = history.later_splits(history.splits)
    borne_out = history.later_splits({s: _vendors_ratios(history.splits[s], own[s]) for s in own})
    raw = history.raw.copy()
    has_gaps = (np.isnan(raw) & (history.vendor > 0)).any(axis=0).tolist()
    for symbol, column in history.columns.items():
        if has_gaps[column]:
            breaks = [history.row(action.day) for action in own.get(symbol, ())]
            _fill_gaps(raw[:, column], history.vendor[:, column], by_vendor[:, column], breaks)
    closes = raw
    # The last of these is the best. Data from a file may be adjusted for splits that are still to come.
    for scale in (1.0, by_vendor[-1], by_vendor, borne_out * by_vendor[-1]):
        official = history.vendor * scale
        closes = np.where(np.abs(official / raw - 1) <= NOISE, official, closes)
    for symbol, found in own.items():
        _value_unpriced_children(history, closes, symbol, found, renames)
    return Prices(history.market, actions, history.first, history.columns, closes, misfits)


def _vendors_ratios(listed: Sequence[Split], actions: Sequence[CorporateAction]) -> list[Split]:
    """What the vendor divides by for each day of the `actions`: the ratio that it lists, or else theirs."""
    ratios: dict[date, float] = defaultdict(lambda: 1.0)
    for action in actions:
        ratios[action.day] *= float(action.ratio)
    ratios.update({split.day: split.ratio for split in listed if split.day in ratios})
    return [Split(actions[0].symbol, day, ratio) for day, ratio in ratios.items()]


def _fill_gaps(raw: np.ndarray, vendor: np.ndarray, listed: np.ndarray, breaks: Sequence[int]) -> None:
    """Where a raw bar is absent, take the vendor's close at the scale of the nearest days that have both.

    Only days with no action between count, and `breaks` are the rows of the actions. If there is no such day,
    the scale is the one that the vendor's `listed` splits imply.
    """
    scale = raw / vendor
    for first, stop in pairwise([0, *sorted(breaks), len(raw)]):
        known = first + np.flatnonzero(scale[first:stop] > 0)
        for row in first + np.flatnonzero(np.isnan(raw[first:stop]) & (vendor[first:stop] > 0)):
            nearest = known[np.argsort(np.abs(known - row))[:OUTVOTING]]
            raw[row] = vendor[row] * (np.median(scale[nearest]) if len(nearest) else listed[row])


def _value_unpriced_children(
    history: History,
    closes: np.ndarray,
    parent: str,
    actions: Sequence[CorporateAction],
    renames: Sequence[CorporateAction],
) -> None:
    """Until a spun-off stock has a price, it is worth what its parent lost to it.

    For example, a parent falls from $100 to $70 as it spins off half a share each of two stocks. One of them
    is at $20. The other has no price, and is taken to be at $40.
    """
    prices = closes[:, history.columns[parent]]
    for day in {action.day for action in actions if action.kind == "spin_off"}:
        row, that_day = history.row(day), [action for action in actions if action.day == day]
        before, since = prices[:row][prices[:row] > 0], prices[row:][prices[row:] > 0]
        names = {
            last_ticker(a.new_symbol, day, renames): float(a.new_ratio) for a in that_day if a.new_symbol
        }
        children = {
            history.columns[name]: shares for name, shares in names.items() if name in history.columns
        }
        if len(before) and len(since):
            unpriced = [column for column in children if not closes[row, column] > 0]
            lost = before[-1] - since[0] * prod(float(action.ratio) for action in that_day)
            lost -= sum(closes[row, column] * children[column] for column in children.keys() - unpriced)
            for column in unpriced:
                closes[row, column] = max(lost, 0) / len(unpriced) / children[column]


def estimate_raw(
    history: History,
    fills: Mapping[str, Sequence[Fill]],
    listed: Sequence[CorporateAction],
    moves: Quantities,
) -> list[str]:
    """Fill in the raw closes of stocks for which the broker serves no bars. Returns those that do not fit.

    The vendor's closes are multiplied by the splits that it has divided them by. There are three readings of
    which those are, and the first that fits the account's own fills is taken:
    1. those that the vendor lists, and those that only the broker's listing or quantity shows;
    2. those that the vendor lists;
    3. none.

    For example, the account paid $200 on a day for which the vendor now has $20. A 10:1 split that the vendor
    lists makes that fit. If no reading fits, valuation waits, since it would show a loss that never was.
    """
    misfits = []
    for symbol, own in fills.items():
        vendors, column = history.splits[symbol], history.columns[symbol]
        readings = [[*vendors, *_applied_unlisted(history, symbol, listed, moves)], vendors, []]
        errors = [max((_misfit(fill, splits) for fill in own), default=0.0) for splits in readings]
        splits = next(s for s, error in zip(readings, errors, strict=True) if error <= min(errors) + AS_GOOD)
        scale = np.ones(len(history.days))
        for split in splits:
            scale[: history.row(split.day)] *= split.ratio
        history.raw[:, column] = history.vendor[:, column] * scale
        misfits += [symbol] if min(errors) > CLEAR else []
    return misfits


def _applied_unlisted(
    history: History, symbol: str, listed: Sequence[CorporateAction], moves: Quantities
) -> list[Split]:
    """The splits that the broker tells of and the vendor does not, over which the vendor's closes run on."""
    told = [Split(symbol, a.day, float(a.ratio)) for a in listed if a.symbol == symbol and a.kind == "split"]
    for day in list(moves.changes.get(symbol, ())):
        told += [Split(symbol, day, float(ratio)) for ratio in moves.ratios(symbol, day)[:1] if ratio > 0]
    found, closes = list[Split](), history.vendor[:, history.columns[symbol]]
    for split in told:
        row = history.row(split.day)
        before, since = closes[:row][closes[:row] > 0], closes[row:][closes[row:] > 0]
        is_new = all(abs((split.day - other.day).days) > 14 for other in (*history.splits[symbol], *found))
        if is_new and len(before) and len(since):
            fall = before[-1] / since[0]
            found += [split] if distance(fall, 1) < distance(fall, split.ratio) else []
    return found


def _misfit(fill: Fill, splits: Sequence[Split]) -> float:
    """How far a fill lies outside the vendor's range of its day, once the later `splits` are taken out."""
    price = fill.price / prod(split.ratio for split in splits if split.day > fill.day)
    return distance(price, min(max(price, fill.low), fill.high))
