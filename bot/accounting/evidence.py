"""Decides which corporate actions really happened, at a broker that may have ignored them.

A listing alone is no evidence, since it may be early, wrong or withdrawn. The broker's quantities or the
prices must bear it out. A whole history rescaled by one ratio needs no listing.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate, combinations
from math import log, prod
from operator import mul
from typing import Any

import numpy as np
from msgspec import convert, to_builtins
from msgspec.structs import replace

from bot.accounting import basis
from bot.accounting.basis import SAME, SAME_EVENT, Anchor, is_nearer
from bot.accounting.books import Books
from bot.accounting.derivation import EARLY
from bot.accounting.matching import WINDOW, is_same_event, replaces, with_adjustment
from broker.base import ZERO, Broker, CorporateAction, Position
from storage.ledger.records import Entry
from storage.market.market import Market
from storage.market.symbols import KNOWN

GONE_AFTER = 10  # sessions without a bar
ANCHOR_LIFE = timedelta(days=365)
ADJUSTED_WITHIN = timedelta(days=20)  # a vendor that adjusts for a spin-off has done so by then
MOST_SPLITS = 6  # of one stock in 30 sessions, that are weighed against each other


def read_actions(stored: Sequence[Mapping[str, Any]]) -> list[CorporateAction]:
    return [convert(action, CorporateAction) for action in stored]


def stored_actions(actions: Sequence[CorporateAction]) -> list[dict[str, Any]]:
    return to_builtins(list(actions))


def delisting(
    market: Market, symbol: str, close: tuple[date, float], through: date
) -> CorporateAction | None:
    """Cash at the last close, on the tenth session in a row for which the vendor has no bar.

    `close` is the last one known when the count begins.
    """
    (day, price), column = close, market.columns.get(symbol)
    if symbol in market.failed:
        return None
    first, stop, missing = market.rows_through(day), market.rows_through(through), 0
    closes = np.full(stop, np.nan) if column is None else market.close[:stop, column]
    for row, found in enumerate(closes[first:].tolist(), first):
        missing, price = (0, found) if found > 0 else (missing + 1, price)
        if missing == GONE_AFTER:
            return CorporateAction(symbol, market.days[row], "delisting", cash=Decimal(f"{price:.8g}"))
    return None


class Evidence:
    """What the books, the broker and the market show from `start` to `as_of`, and of `today`."""

    def __init__(
        self,
        books: Books,
        broker: Broker,
        positions: Mapping[str, Position],
        market: Market | None,
        start: date,
        as_of: date,
        today: date,
    ) -> None:
        self._books, self._broker, self._positions, self._market = books, broker, positions, market
        self._start, self._as_of, self._today = start, as_of, today
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        for entry in books.entries(start - EARLY):
            self._entries[entry.symbol].append(entry)
        self._newly_anchored: set[str] = set()
        self._quotes: dict[str, Decimal | None] = {}

    def anchors(
        self, earlier: Mapping[str, Anchor], symbols: set[str], actions: Sequence[CorporateAction]
    ) -> dict[str, dict[date, float]]:
        """Those of `symbols`, taken now where they are missing or old."""
        market, kept = self._market, {s: dict(earlier[s]) for s in symbols if s in earlier}
        if market is None:
            return kept
        due = [s for s in symbols if s not in kept or max(kept[s]) < self._as_of - ANCHOR_LIFE]
        for symbol, closes in basis.take_anchors(market, due, self._as_of).items():
            own = [action for action in actions if action.symbol == symbol]
            if symbol not in kept:
                self._newly_anchored.add(symbol)
                arrived = min((a.day for a in actions if a.new_symbol == symbol), default=date.max)
                factor = self._first_factor(symbol, own, max(closes), arrived)
                kept[symbol] = {day: close * factor for day, close in closes.items()}
            elif not any(min(closes) < action.day <= max(closes) for action in own):
                once = {action.key: action for action in reversed(own)}.values()
                factors = basis.price_factors(market, market.columns[symbol], kept[symbol], once)
                factor = float(factors[market.rows_through(max(closes)) - 1])
                kept[symbol] = {day: close * factor for day, close in closes.items()}
        return kept

    def confirm(
        self,
        symbol: str,
        anchor: Anchor | None,
        listed: Sequence[CorporateAction],
        earlier: Sequence[CorporateAction],
    ) -> list[CorporateAction]:
        """One symbol's actions, from what the broker lists now and what was confirmed before."""
        vendors, renames = self._vendors_splits(symbol), self._known_renames(symbol)
        if not (listed or earlier or vendors or renames):
            return self._unlisted(symbol, anchor, [])
        if anchor and symbol in self._newly_anchored:  # its scale has in it what came before the purchase
            earlier = [
                a for a in earlier if not a.ratio or a.day <= max(anchor) or self._was_held(symbol, a.day)
            ]
        found = [action for action in earlier if action.day < self._start or action.kind == "booked"]
        recent = [replace(action, adjustment=None) for action in earlier if action not in found]
        guesses = [a for a in recent if a.kind in ("split", "delisting") and a not in (*listed, *vendors)]
        others, known = {*listed, *vendors, *earlier}, {action.key for action in recent}
        # The best source speaks first, and a later one cannot tell the same event again.
        for candidates in (
            listed,
            [action for action in recent if action.kind not in ("split", "delisting")],
            [*vendors, *renames],
            guesses,
        ):
            for action in sorted(candidates, key=lambda a: (a.day, self._misfit(a, anchor, found))):
                if action.day < self._start or any(
                    is_same_event(action, other, listed)
                    or (action in guesses and other.key not in known and replaces(other, action))
                    for other in found
                ):
                    continue
                later = _later_ratios(action, others)
                if self._happened(action, anchor, found, later, action in recent):
                    found.append(with_adjustment(action, earlier, vendors, guesses, listed))
        found = self._learn_adjustment(symbol, anchor, found)
        return found + self._unlisted(symbol, anchor, found)

    def _learn_adjustment(
        self, symbol: str, anchor: Anchor | None, found: list[CorporateAction]
    ) -> list[CorporateAction]:
        """A rescaling that follows a spin-off, and that nothing else explains, is the vendor's for it."""
        market, fresh = self._market, self._start + WINDOW - ADJUSTED_WITHIN
        spin_offs = [a for a in found if a.kind == "spin_off" and not a.adjustment and a.day >= fresh]
        if market is None or symbol not in market.columns or not spin_offs:
            return found
        column = market.columns[symbol]
        left = self._unexplained(column, anchor, found)
        left = basis.without_overshoot(market, column, left, self._as_of, self.quote(symbol))
        return [replace(a, adjustment=left) if a is spin_offs[-1] and left > 1 else a for a in found]

    def _happened(
        self,
        action: CorporateAction,
        anchor: Anchor | None,
        found: list[CorporateAction],
        later: Sequence[float],
        known: bool,
    ) -> bool:
        """`later` are the ratios of the splits that may have followed. A `known` action was confirmed."""
        symbol, other, begun = action.symbol, action.new_symbol, action.day <= self._today
        if action.kind == "split":
            return self._quantity_fits(action, found) or (
                begun and self._prices_fit(action, anchor, found, later, known)
            )
        if known and not action.ratio:
            return action.kind != "delisting" or not self.quote(symbol)
        if not action.ratio:
            is_gone = any(change.shares < 0 for change in self._changes(symbol, action.day))
            return (is_gone and symbol not in self._positions) or (begun and not self._is_trading(symbol))
        if not known and not self._was_held(symbol, action.day):
            return False
        has_come = bool(other) and any(change.shares > 0 for change in self._changes(str(other), action.day))
        fall = self._fall(action, anchor, found)
        return has_come or (begun and (known or not other or bool(self.quote(other)) or (fall or 1) > 1.02))

    def _quantity_fits(self, split: CorporateAction, found: list[CorporateAction]) -> bool:
        """Whether the broker's quantity has moved as the split implies, and for no other action."""
        entries, changes = self._entries[split.symbol], defaultdict[date, Decimal](Decimal)
        for entry in entries:
            is_others = not entry.source.startswith("split/") or any(a.key == entry.source for a in found)
            is_change = entry.kind == "unexplained" or (entry.kind == "explained" and is_others)
            if is_change and entry.day >= split.day - EARLY:
                changes[entry.day] += entry.shares
        later = sum((entry.shares for entry in entries if entry.day >= split.day), ZERO)
        early = sum((change for day, change in changes.items() if day < split.day), ZERO)
        due = (sum(self._books.holders(split.symbol).values(), ZERO) - later - early) * (split.ratio - 1)
        return any(abs(change - due) < min(Decimal(1), abs(due) / 2) for change in changes.values())

    def _prices_fit(
        self,
        split: CorporateAction,
        anchor: Anchor | None,
        found: list[CorporateAction],
        later: Sequence[float],
        known: bool,
    ) -> bool:
        market, ratio = self._market, float(split.ratio)
        if market is None or split.symbol not in market.columns:
            return known
        column = market.columns[split.symbol]
        step = basis.step_at(market, column, split.day)
        if step and is_nearer(step, ratio, 1):
            return True
        if not step:  # the vendor's prices end too early: the broker's must have moved
            left = self._unexplained(column, anchor, found)
            return known or self._is_repriced(split.symbol, left, ratio, unquoted=False)
        # They run on as before, so the history must have been rescaled for this split.
        left = self._unexplained(column, anchor, found)
        without = _least_left(left, later)
        doubled = [*later, *later[-1:]]  # the vendor may have applied the latest split twice
        if known:
            return _least_left(left / ratio, doubled) <= SAME or without > SAME
        with_it, was_held = _least_left(left / ratio, later), self._was_held(split.symbol, split.day)
        if with_it <= SAME:
            is_better = was_held or _least_left(left, doubled) > SAME
        else:
            is_better = was_held and with_it < without - basis.CLEAR
        return is_better and self._is_repriced(split.symbol, ratio, ratio, unquoted=True)

    def _is_repriced(self, symbol: str, factor: float, ratio: float, unquoted: bool) -> bool:
        price, close = self.quote(symbol), self._last_close(symbol)
        return is_nearer(close[1] * factor / price, ratio, 1) if price and close else unquoted

    def _unlisted(
        self, symbol: str, anchor: Anchor | None, found: list[CorporateAction]
    ) -> list[CorporateAction]:
        """A split that only a rescaled history tells of, or the end of a stock that nothing lists."""
        market, close = self._market, self._last_close(symbol)
        if market is None or close is None or any(not a.ratio and a.day >= self._start for a in found):
            return []
        column = market.columns[symbol]
        factor = self._unexplained(column, anchor, found)
        if factor == 1 and close[0] == self._as_of:
            return []
        ended = delisting(market, symbol, (close[0], close[1] * factor), self._as_of)
        if ended and symbol in self._positions and not self._is_trading(symbol):
            return [replace(ended, day=max(ended.day, self._start))]
        quote = self.quote(symbol) if factor != 1 else None
        ratio = basis.without_overshoot(market, column, factor, self._as_of, quote)
        if abs(ratio - 1) <= SAME or ended:
            return []
        # Splits from before a rename were the old ticker's, though the vendor lists them under the new.
        renamed = (e.day for e in self._entries[symbol] if e.kind == "rename" and e.shares > 0)
        since = max([self._start, *renamed, *(action.day for action in found)])
        trades = [(e.day, abs(float(e.cash / e.shares))) for e in self._trades(symbol) if e.day >= since]
        split = basis.inferred_split(market, symbol, ratio, trades, since, self._as_of, found)
        # A small change of basis cannot be told from a day's trading, and as no action it moves no return.
        is_clear = abs(log(ratio)) > basis.CLEAR and self._is_repriced(symbol, factor, ratio, unquoted=False)
        keys = {action.key for action in found}
        taken = {e.day for e in self._entries[symbol] if e.kind == "explained" and e.source in keys}
        for day in sorted((change.day for change in self._changes(symbol, since)), key=taken.__contains__):
            if self._quantity_fits(applied := replace(split, day=min(max(day, since), split.day)), found):
                return [applied]
        return [split] if is_clear else []

    def _misfit(self, action: CorporateAction, anchor: Anchor | None, found: list[CorporateAction]) -> float:
        """Tells the two readings of a stock dividend's rate apart, and puts a rename after its split."""
        if action.kind != "split":
            return np.inf if action.kind == "rename" else 0.0
        fall = self._fall(action, anchor, found) or 1.0
        return -1.0 if self._quantity_fits(action, found) else abs(log(fall / float(action.ratio)))

    def _fall(
        self, action: CorporateAction, anchor: Anchor | None, found: list[CorporateAction]
    ) -> float | None:
        """The price of a share before the action over that after it."""
        market, close = self._market, self._last_close(action.symbol)
        if market is None or close is None:
            return None
        column = market.columns[action.symbol]
        if not (step := basis.step_at(market, column, action.day)):
            step = (
                close[1] / price if action.day <= self._today and (price := self.quote(action.symbol)) else 1
            )
        return step * self._unexplained(column, anchor, found)

    def _unexplained(self, column: int, anchor: Anchor | None, found: list[CorporateAction]) -> float:
        """The part of the vendor's rescaling that the actions found do not account for."""
        assert self._market
        if not found:
            return basis.rescaled_by(self._market, column, anchor or {})
        return float(basis.price_factors(self._market, column, anchor, found)[-1])

    def _first_factor(
        self, symbol: str, listed: Sequence[CorporateAction], anchored: date, arrived: date
    ) -> float:
        """The splits since `anchored` that the data is adjusted for, as the price first paid tells.

        Nothing was paid for a stock that `arrived` by an action: there the lack of a step must tell.
        """
        assert self._market
        market, column = self._market, self._market.columns[symbol]
        splits = {s.day: s.ratio for s in basis.listed_splits(market, column, date.min)}
        splits |= {action.day: float(action.ratio) for action in listed if action.kind == "split"}
        for entry in self._entries[symbol]:
            is_trade = entry.kind == "trade" and entry.shares
            if price := abs(entry.cash / entry.shares) if is_trade else entry.price:
                closes = market.close[: market.rows_through(entry.day), column]
                if len(closes := closes[closes > 0]):
                    later = sorted(day for day in splits if day > entry.day)
                    factors = accumulate((splits[day] for day in later), mul, initial=1.0)
                    misfits = [abs(log(closes[-1] * factor / float(price))) for factor in factors]
                    return prod(splits[day] for day in later[: np.argmin(misfits)] if day > anchored)
        steps = {day: basis.step_at(market, column, day) for day in splits if day > max(anchored, arrived)}
        return prod(splits[day] for day, step in steps.items() if step and is_nearer(step, 1, splits[day]))

    def _vendors_splits(self, symbol: str) -> list[CorporateAction]:
        market = self._market
        if market is None or symbol not in market.columns:
            return []
        splits = basis.listed_splits(market, market.columns[symbol], self._start - timedelta(days=1))
        return [
            CorporateAction(symbol, s.day, "split", Decimal(f"{s.ratio:.7g}")) for s in splits if s.ratio != 1
        ]

    def _known_renames(self, symbol: str) -> list[CorporateAction]:
        """The broker's shares have turned up under another of the company's tickers."""
        if len(names := (self._market.tickers if self._market else KNOWN).names(symbol)) == 1:
            return []
        gone = [change.day for change in self._changes(symbol, self._start) if change.shares < 0]
        return [
            CorporateAction(symbol, max(gone), "rename", ZERO, name, Decimal(1))
            for name in names
            if gone and name != symbol and any(change.shares > 0 for change in self._changes(name, max(gone)))
        ]

    def _last_close(self, symbol: str) -> tuple[date, float] | None:
        market = self._market
        if market is None or symbol not in market.columns:
            return None
        closes = market.close[: market.rows_through(self._as_of), market.columns[symbol]]
        row = next((row for row in reversed(range(len(closes))) if closes.item(row) > 0), None)
        return None if row is None else (market.days[row], closes.item(row))

    def _changes(self, symbol: str, day: date) -> list[Entry]:
        """What the broker's quantity did by itself, from shortly before `day`."""
        return [e for e in self._entries[symbol] if e.kind == "unexplained" and e.day >= day - EARLY]

    def _trades(self, symbol: str) -> list[Entry]:
        return [e for e in self._entries[symbol] if e.kind in ("trade", "hand_trade") and e.shares]

    def _was_held(self, symbol: str, day: date) -> bool:
        """Whether the account had any of the stock before `day`, in these sessions."""
        entries, held = self._entries[symbol], sum(self._books.holders(symbol).values(), ZERO)
        return any(e.day < day for e in entries) or held != sum((e.shares for e in entries), ZERO)

    def _is_trading(self, symbol: str) -> bool:
        asset = self._broker.assets([symbol]).get(symbol) if self.quote(symbol) else None
        return bool(asset and asset.tradable)

    def quote(self, symbol: str) -> float | None:
        if symbol not in self._quotes:  # one request for all that may be asked for
            asked = {symbol, *filter(None, self._entries), *self._positions} - self._quotes.keys()
            self._quotes |= dict.fromkeys(asked) | self._broker.prices(asked)
        return float(price) if (price := self._quotes[symbol]) else None


def _later_ratios(action: CorporateAction, others: Collection[CorporateAction]) -> list[float]:
    later = {(a.day, basis.divisor(a)) for a in others if a.ratio and a.day > action.day + SAME_EVENT}
    return [ratio for _, ratio in sorted(later) if ratio != 1][:MOST_SPLITS]


def _least_left(factor: float, ratios: Sequence[float]) -> float:
    """In logs, the least of a rescaling that is left when any of `ratios` are taken out of it."""
    choices = (chosen for size in range(len(ratios) + 1) for chosen in combinations(ratios, size))
    return min(abs(log(factor / prod(chosen))) for chosen in choices)
