"""Renames and splits, whether or not the broker applies them."""

from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from math import log

from bot.trading.feed import last_closes
from bot.trading.notices import Alerts
from broker.base import ZERO, Position, Rename, Split, floor_shares
from storage.ledger.records import Book, Notice
from storage.market.market import Market
from storage.market.renames import spellings


def names_of(symbol: str, book: Book) -> list[str]:
    """Every name that the company has had, `symbol` first."""
    names = list(spellings(symbol))
    for old, new in book.renames.items():
        if old in names or new in names:
            names += [name for name in (old, new) if name not in names]
    return names


def follow_renames(
    book: Book, actions: Collection[Split | Rename], positions: Mapping[str, Position], alerts: Alerts
) -> list[Notice]:
    """Move a holding to the name under which the broker now lists it."""
    book.renames |= {action.symbol: action.new_symbol for action in actions if isinstance(action, Rename)}
    notices = []
    for old in [symbol for symbol in book.holdings if symbol not in positions]:
        new = next(
            (name for name in names_of(old, book) if name in positions and name not in book.holdings), None
        )
        if new:
            book.renames[old] = new
            by_symbol = (
                book.holdings,
                book.others,
                book.prices,
                book.bought,
                book.values,
                book.owners,
                book.spent,
            )
            for facts in by_symbol:
                if old in facts:
                    facts[new] = facts.pop(old)  # type: ignore[assignment]
            notices.append(alerts.notice("info", f"{old} now trades as {new}"))
    return notices


def listed_splits(market: Market, symbols: Collection[str], start: date, end: date) -> list[Split]:
    """The data's own splits, for when the broker's list is late or silent."""
    ours = {market.symbols[market.columns[s]]: s for s in symbols if s in market.columns}
    return [
        Split(ours[split.symbol], split.day, Decimal(f"{split.ratio:.6g}"))
        for split in market.splits
        if split.symbol in ours and start <= split.day <= end
    ]


def follow_splits(
    book: Book,
    splits: Collection[Split],
    positions: Mapping[str, Position],
    market: Market | None,
    as_of: date,
    alerts: Alerts,
) -> list[Notice]:
    """Take the new shares if the broker gave them; if not, book their absence as its error, not a loss."""
    notices, closes = [], last_closes(market, [split.symbol for split in splits], as_of) if market else {}
    for split in sorted(splits, key=lambda split: split.day):
        symbol, day, ratio = split
        key, held, position = f"{symbol} {day}", book.holdings.get(symbol), positions.get(symbol)
        state = book.splits.get(key)
        if not held or not position or state == "applied" or ratio == 1:
            continue
        expected, owed = held + book.others.get(symbol, ZERO), float(held * (ratio - 1))
        if abs(position.quantity - expected * ratio) < abs(position.quantity - expected):
            # The broker may round the new quantity, or pay a fraction out in cash.
            rounded = abs(position.quantity - expected * ratio) < 1
            book.holdings[symbol] = floor_shares(
                position.quantity * held / expected if rounded else held * ratio
            )
            if symbol in book.others:
                book.others[symbol] *= ratio
            if state == "missed":
                book.missing_shares[symbol] = book.missing_shares.get(symbol, 0.0) - owed
            book.splits[key] = "applied"
            notices += alerts.resolve(f"split:{key}", f"The broker has now applied {symbol}'s split")
        elif state is None and _price_followed(
            book, split, [float(position.price or 0), closes.get(symbol, 0)]
        ):
            book.missing_shares[symbol] = book.missing_shares.get(symbol, 0.0) + owed
            book.splits[key] = "missed"
            notices += alerts.open(
                f"split:{key}",
                f"The broker did not apply {symbol}'s split of {day}",
                f"Each share became {ratio.normalize():f}, but the quantity is unchanged. The difference is "
                "booked as the broker's error: it counts in neither the return nor the drawdown.",
            )
        elif state is None and day <= as_of and symbol in closes:
            book.splits[key] = "applied"  # the prices had it all along
    return notices


def _price_followed(book: Book, split: Split, prices: list[float]) -> bool:
    """Whether a price has moved by the split's ratio since the last close. Late news is taken on trust."""
    if not book.last or book.last.day >= split.day or split.symbol not in book.values:
        return True
    before = book.values[split.symbol] / float(book.holdings[split.symbol])
    return any(abs(log(p * float(split.ratio) / before)) < abs(log(p / before)) for p in prices if p > 0)


def open_splits(book: Book) -> date | None:
    """The earliest missed split of a stock that is still held: the broker may yet apply it."""
    missed = (key.split() for key, state in book.splits.items() if state == "missed")
    return min((date.fromisoformat(day) for symbol, day in missed if symbol in book.holdings), default=None)


def splits_after(book: Book, day: date) -> bool:
    """Whether a split later than `day` is already in the book's quantities."""
    return any(key.split()[1] > day.isoformat() for key in book.splits)
