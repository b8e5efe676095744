"""Renames and splits, whether or not the broker applies them."""

from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from math import log

from bot.accounting.book import accounted_for, add_others, add_shares, undo_guess
from bot.alerts import Alerts
from broker.base import ZERO, Position, Rename, Split, floor_shares
from storage.ledger.records import Book, Entry, Notice
from storage.market.market import Market
from storage.market.symbols import spellings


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
    for old in sorted(
        {*book.holdings, *(s for s, guess in book.guesses.items() if guess.ours)} - {*positions}
    ):
        if new := next((name for name in names_of(old, book) if name in positions), None):
            for name in (old, new):
                undo_guess(book, name, alerts.today)
            book.renames[old] = new
            book.holdings[new] = book.holdings.get(new, ZERO) + book.holdings.pop(old)
            add_others(book, new, book.others.pop(old, ZERO))
            for facts in (book.prices, book.bought, book.closes, book.owners):
                if old in facts:
                    facts[new] = facts.pop(old)  # type: ignore[assignment]
            book.entries = [e._replace(symbol=new) if e.symbol == old else e for e in book.entries]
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


def key_of(split: Split) -> str:
    return f"{split.symbol} {split.day}"


def follow_split(
    book: Book,
    split: Split,
    shown: Decimal,
    prices: list[float],
    alerts: Alerts,
    *,
    ex_date: date,
    as_of: date,
) -> list[Notice]:
    """Take the new shares if the broker gave them; if not, book their absence as its error, not a loss.

    `shown` is the broker's quantity, less the user's trades since. `prices` are any known since the split.
    """
    symbol, day, ratio = split
    if symbol in book.guesses and book.guesses[symbol].day >= day:
        undo_guess(book, symbol, alerts.today)
    since = sum(entry.shares for entry in book.entries if entry.symbol == symbol and entry.day >= ex_date)
    held = book.holdings.get(symbol, ZERO) - round(Decimal(since), 9)
    if book.last and ex_date <= book.last.day and book.bought.get(symbol, day) >= day:
        held = ZERO  # old news, of a stock that was bought since
    ours, theirs = held * (ratio - 1), book.others.get(symbol, ZERO) * (ratio - 1)
    change = shown - accounted_for(book, symbol)
    applied = held > 0 and abs(change - ours - theirs) < abs(change)
    if not applied and not _price_followed(book, split, prices):
        if day <= as_of:  # the prices had it all along
            book.splits.add(key_of(split))
        return []

    book.splits.add(key_of(split))
    book.entries = [
        e._replace(shares=e.shares * float(ratio)) if e.symbol == symbol and e.day < ex_date else e
        for e in book.entries
    ]
    if applied:
        _credit(book, symbol, ours, theirs, change, day)
    if applied or held <= 0:
        return []
    book.owed[key_of(split)] = ours, theirs
    book.entries.append(Entry(day, symbol, -float(ours), kind="error"))
    return alerts.open(
        f"split:{key_of(split)}",
        f"The broker did not apply {symbol}'s split of {day}",
        f"Each share became {ratio.normalize():f}, but the quantity is unchanged. The difference is "
        "booked as the broker's error: it counts in neither the return nor the drawdown.",
    )


def follow_late_splits(book: Book, positions: Mapping[str, Position], alerts: Alerts) -> list[Notice]:
    """Take the shares of a missed split, should the broker put it right after all."""
    notices = []
    for key, (ours, theirs) in list(book.owed.items()):
        symbol = key.split()[0]
        change = positions[symbol].quantity - accounted_for(book, symbol) if symbol in positions else ZERO
        if abs(change - ours - theirs) < min(abs(change), Decimal(1)):
            del book.owed[key]
            book.prices.setdefault(symbol, float(positions[symbol].price or 0))
            gained = _credit(book, symbol, ours, theirs, change, alerts.today)
            book.entries.append(Entry(alerts.today, symbol, float(gained), kind="error"))
            notices += alerts.resolve(f"split:{key}", f"The broker has now applied {symbol}'s split")
        elif symbol not in book.holdings:
            notices += alerts.resolve(f"split:{key}")
    return notices


def _credit(book: Book, symbol: str, ours: Decimal, theirs: Decimal, change: Decimal, day: date) -> Decimal:
    """The broker may round the new quantity, or pay a fraction out in cash. Returns the bot's new shares."""
    total = change if abs(change - ours - theirs) < 1 else ours + theirs
    gained = floor_shares(total * ours / (ours + theirs))
    book.bought.setdefault(symbol, day)
    book.prices.setdefault(symbol, 0.0)
    add_shares(book, symbol, gained)
    add_others(book, symbol, total - gained if theirs else ZERO)
    return gained


def _price_followed(book: Book, split: Split, prices: list[float]) -> bool:
    """Whether a price has moved by the split's ratio since the last close. Late news is taken on trust."""
    before = book.closes.get(split.symbol)
    if not book.last or book.last.day >= split.day or not before:
        return True
    return any(abs(log(p * float(split.ratio) / before)) < abs(log(p / before)) for p in prices if p > 0)
