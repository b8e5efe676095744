"""Decides which corporate actions really happened, at a broker that may have ignored them.

A listing alone is no proof, since it may be early, wrong or withdrawn. The as-traded prices or the broker's
quantities must bear it out. Each look judges the last 30 sessions afresh, from facts alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from math import log, sqrt
from typing import Any

import numpy as np
from msgspec import convert, to_builtins

from bot.accounting.books import GONE_AFTER
from bot.accounting.evidence import Evidence
from bot.accounting.history import CLEAR, History, Stock, distance, last_ticker, ticker_then
from bot.accounting.prices import Prices
from bot.accounting.quantities import Quantities
from broker.base import ZERO, CorporateAction
from storage.market.adjust import simple_ratio
from storage.market.symbols import KNOWN

MATCH = 0.01  # in logs: a step that is this near to a ratio is that ratio, given the noise of IEX's closes
ROUGH_MATCH = 0.05  # a vendor values a spun-off stock at some earlier price
LEAST_STEP = 0.02  # in logs: a smaller one proves nothing by itself
SAME_EVENT = timedelta(days=5)  # sources may date one action this far apart
DELISTED_AFTER = 10  # sessions without a bar, by when the deal that ended a stock is nearly always listed


def read_actions(stored: Sequence[Mapping[str, Any]]) -> list[CorporateAction]:
    return [convert(action, CorporateAction) for action in stored]


def stored_actions(actions: Sequence[CorporateAction]) -> list[dict[str, Any]]:
    return to_builtins(list(actions))


def in_order(actions: Sequence[CorporateAction]) -> list[CorporateAction]:
    """On one day, spin-offs and mergers count the old shares. Splits follow, and renames come last."""
    return sorted(actions, key=lambda action: (action.day, action.kind == "rename", action.kind == "split"))


def ends(evidence: Evidence, quantities: Quantities, start: date) -> list[CorporateAction]:
    """The mergers, renames and removals that have happened. A stock ends only once.

    One has happened if the broker has taken all the old shares away. It has also happened if its day has
    come and the old stock no longer trades, although the broker still shows the shares.
    """
    found: dict[str, CorporateAction] = {}
    for action in [
        *(a for a in evidence.listed if not a.ratio),
        *_known_renames(evidence, quantities, start),
    ]:
        asset = evidence.assets.get(action.symbol)
        is_trading = action.symbol in evidence.quotes and asset and asset.tradable
        has_stopped = action.day <= evidence.days.begun and not is_trading
        if action.day >= start and (has_stopped or quantities.has_gone(action.symbol, action.day)):
            found.setdefault(action.symbol, action)
    return list(found.values())


def _known_renames(evidence: Evidence, quantities: Quantities, start: date) -> Iterator[CorporateAction]:
    """Shares left, and on that day turned up under a ticker that the same company is known to have."""
    tickers = evidence.history.market.tickers if evidence.history else KNOWN
    for symbol, changes in list(quantities.changes.items()):
        for day in (day for day, change in changes.items() if change < 0 and day >= start):
            for name in tickers.names(symbol):
                if name != symbol and quantities.has_risen(name, day):
                    yield CorporateAction(symbol, day, "rename", ZERO, name, Decimal(1))


class Judge:
    """Finds the splits and spin-offs from `start` on. The `history` has been joined over the `renames`."""

    def __init__(
        self, history: History, quantities: Quantities, renames: Sequence[CorporateAction], start: date
    ) -> None:
        self._history, self._quantities, self._renames, self._start = history, quantities, renames, start

    def listed(
        self, listed: Sequence[CorporateAction], standing: Sequence[CorporateAction]
    ) -> list[CorporateAction]:
        """Those of the broker's listing that happened, and that are not `standing` already.

        All of a stock's actions of one day are judged together.
        """
        by_day: dict[tuple[str, date], list[CorporateAction]] = defaultdict(list)
        for action in listed:
            is_standing = any(
                a.symbol == action.symbol and a.ratio and abs(a.day - action.day) <= SAME_EVENT
                for a in standing
            )
            if action.ratio and action.day >= self._start and not is_standing:
                by_day[action.symbol, action.day].append(action)
        found = []
        for actions in by_day.values():
            spin_offs = [action for action in actions if action.kind == "spin_off"]
            split = self._split([action for action in actions if action not in spin_offs], spin_offs)
            found += [action for action in spin_offs if self._was_spun_off(action, split)]
            found += [split] if split else []
        return found

    def _was_spun_off(self, spin_off: CorporateAction, split: CorporateAction | None) -> bool:
        """It was if the new stock has a price, its shares have come, or the parent has lost value to it."""
        child, row = str(spin_off.new_symbol), self._history.row(spin_off.day)
        if self._price_since(child, spin_off.day) or self._quantities.has_risen(child, spin_off.day):
            return True
        fall = self._stock(spin_off.symbol, spin_off.day).fall(row)
        return bool(fall and log(fall / float(split.ratio if split else 1)) > LEAST_STEP)

    def _split(
        self, splits: Sequence[CorporateAction], spin_offs: Sequence[CorporateAction]
    ) -> CorporateAction | None:
        """Which of the `splits` that are listed for one day happened, if any.

        There are two if a stock dividend's rate can be read in two ways. The first test that can tell
        decides:
        1. The vendor has divided its history by what a share became: that ratio, and any spun-off value.
        2. The broker has multiplied its quantity by it. Prices overrule this if the ratio is large.
        3. With the split, a holder's value changes less overnight than without it.

        For example, HON closes at $230. The next day it closes at $240, after a 1:2 reverse split and a
        spin-off of half a share at $220. Without the split a share would have become $350, and with it $230.
        """
        if not splits:
            return None
        symbol, day = splits[0].symbol, splits[0].day
        stock, row = self._stock(symbol, day), self._history.row(day)
        before, since, step = stock.before(row), stock.since(row), stock.step(row)
        children = [(self._price_since(str(a.new_symbol), day), float(a.new_ratio)) for a in spin_offs]
        spun_off = sum(price * shares for price, shares in children if price)
        for split in splits:
            became = float(split.ratio) + (spun_off / since if since else 0)
            if step and distance(step, became) < min(ROUGH_MATCH if spin_offs else MATCH, distance(step, 1)):
                return split
        for split in splits:
            prices_tell = before and since and not spin_offs and distance(float(split.ratio), 1) > CLEAR
            if not prices_tell and self._quantities.has_moved_by(symbol, day, split.ratio):
                return split
        if not (before and since):
            return None

        def change_of_value(split: CorporateAction | None) -> float:
            value = spun_off + (since * float(split.ratio) + float(split.cash) if split else since)
            # A new stock without a price may be worth whatever is missing.
            return distance(value, before) if value > before or all(price for price, _ in children) else 0.0

        return min([*splits, None], key=change_of_value)

    def unlisted(self, known: Sequence[CorporateAction]) -> list[CorporateAction]:
        """The splits that the broker does not list. None is looked for near a `known` action."""
        history, found = self._history, list[CorporateAction]()
        taken = defaultdict(list)
        for action in known:
            if action.ratio:
                taken[last_ticker(action.symbol, action.day, self._renames)].append(action.day)
        for symbol in self._eventful():
            stock = history.stock(symbol)
            for row in self._rows_to_judge(stock):
                day = history.days[row]
                name = ticker_then(symbol, day, self._renames)
                is_new = all(abs(day - other) > SAME_EVENT for other in taken[symbol])
                until = min((other for other in taken[symbol] if other > day), default=date.max)
                if is_new and (ratio := self._unlisted_ratio(stock, name, row, until)):
                    taken[symbol].append(day)
                    found += [CorporateAction(name, day, "split", ratio)] if day >= self._start else []
        return found

    def _eventful(self) -> list[str]:
        """Most stocks have a constant scale, no split at the vendor, and no change of quantity."""
        history = self._history
        scale = np.log(history.raw / history.vendor)
        varies = (np.fmax.reduce(scale) - np.fmin.reduce(scale) > LEAST_STEP).tolist()
        changed = {last_ticker(symbol, self._start, self._renames) for symbol in self._quantities.changes}
        return [
            symbol
            for symbol, column in history.columns.items()
            if varies[column]
            or symbol in changed
            or any(self._start <= split.day <= history.days[-1] for split in history.splits[symbol])
        ]

    def _rows_to_judge(self, stock: Stock) -> list[int]:
        """Where the vendor lists a split, the scale steps, or the price jumps. The likeliest come first."""
        listed = {self._history.row(split.day) for split in stock.splits}
        rows = {*listed, *_steps(stock.raw / stock.vendor, LEAST_STEP), *_steps(stock.traded, CLEAR)}

        def doubt(row: int) -> tuple[float, bool, int]:
            fall, step = stock.fall(row), stock.step(row)
            # A split's own day is the one on which the price falls by about the step.
            gain = distance(fall, 1) - distance(fall, step) if fall and step else 0.0
            return -round(gain, 2), row not in listed, row

        return sorted((row for row in rows if 0 < row < len(stock.raw)), key=doubt)

    def _unlisted_ratio(self, stock: Stock, symbol: str, row: int, until: date) -> Decimal | None:
        """The ratio of the split on that row, if there was one. The stock's next action is on `until`.

        A step in the scale is a split if the vendor lists that ratio, or the broker's quantity moved by it.
        While the vendor is late there is no step, but a large ratio shows in the as-traded price instead.

        With neither witness, a step of over 2% is a split if it explains more than half of the as-traded
        move. For example, the raw close falls from $200 to $51, and the vendor's goes from $50 to $51. The
        step is 4, which leaves a move of 2% in place of one of -74%.
        """
        day, step, fall = self._history.days[row], stock.step(row), stock.fall(row)
        listed = [Decimal(f"{s.ratio:.7g}") for s in stock.splits if abs(s.day - day) <= SAME_EVENT]
        moved = [
            Decimal(f"{ratio:.7g}") for ratio in self._quantities.ratios(symbol, day, until) if ratio > 0
        ]
        for ratio in (*listed, *moved):
            shows_in_price = fall and distance(fall, float(ratio)) < distance(float(ratio), 1) / 3
            if ratio != 1 and (
                (
                    step
                    and distance(step, float(ratio)) < MATCH
                    and (ratio in listed or distance(step, 1) > MATCH)
                )
                or (shows_in_price and distance(float(ratio), 1) > CLEAR)
            ):
                return ratio
        if step and fall and distance(step, 1) > LEAST_STEP:
            for size in (step, sqrt(step)):  # a vendor may apply a split twice
                if distance(fall, size) < distance(fall, 1) / 2:
                    return Decimal(f"{simple_ratio(size, MATCH) or round(size, 3):.7g}")
        return None

    def _stock(self, symbol: str, day: date) -> Stock:
        return self._history.stock(last_ticker(symbol, day, self._renames))

    def _price_since(self, symbol: str, day: date) -> float | None:
        return self._stock(symbol, day).since(self._history.row(day))


def _steps(values: np.ndarray, least: float) -> list[int]:
    """The rows on which the values change by over `least`. Across a gap, that may be any of its rows."""
    known = np.flatnonzero(values > 0)
    jumps = np.flatnonzero(np.abs(np.diff(np.log(values[known]))) > least)
    return [row for jump in jumps.tolist() for row in range(known[jump] + 1, known[jump + 1] + 1)]


def delistings(
    evidence: Evidence, prices: Prices, held: Sequence[str], known: Sequence[CorporateAction], start: date
) -> list[CorporateAction]:
    """Of the stocks that the broker shows as `held`, those that have stopped trading with no word of a deal.

    Each becomes cash at its last close. That is after 40 sessions without a price, or after 10 if the broker
    says that the stock has ended. If it trades again within 30 more, this is undone.
    """
    found = []
    for symbol in held:
        asset, last = evidence.assets.get(symbol), prices.last_close(symbol, evidence.days.closed)
        if (
            not last
            or symbol in prices.market.failed
            or (symbol in evidence.quotes and asset and asset.tradable)
        ):
            continue
        row, close = last
        has_ended = any(
            a.symbol == symbol and not a.ratio and a.day >= prices.market.days[row] for a in known
        )
        due = row + (GONE_AFTER if asset and not asset.ended else DELISTED_AFTER)
        if not has_ended and due < prices.market.rows_through(evidence.days.closed):
            day = max(prices.market.days[due], start)
            found.append(CorporateAction(symbol, day, "delisting", cash=Decimal(f"{close:.8g}")))
    return found
