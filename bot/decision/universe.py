"""Which stocks a strategy may choose from on a given day."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import numpy as np

from bot.errors import UsageError
from bot.paths import user_path
from storage.market.files.lists import Listing, once_each, parse_symbols, read_universe
from storage.market.market import BENCHMARK, Market, Source
from storage.wording import some

LARGE_50 = (
    "AAPL MSFT GOOGL AMZN NVDA META AVGO CRM CSCO ACN TXN QCOM JPM V MA BAC MS GS BLK SPGI BK AXP C USB PYPL "
    "JNJ UNH LLY ABBV MRK TMO ABT AMGN BMY PG KO HD MCD NKE WMT COST MO PM PEP CL LOW HON CAT LMT XOM"
)
NAMED = ("sp500", "top50", "large50")  # in a union, an earlier one gives it its name
CHOICES = "Give large50, top50, sp500, all, a comma list or a file of tickers."
TOP, TOP_SESSIONS = 50, 63
FILE_NAME = re.compile(r"(?i)/(?![a-c]\b|pr?[a-z]?\b)|\.(csv|txt|tsv|xlsx?|gz|zip)$")  # but BRK/B is a ticker


@dataclass(frozen=True)
class Universe:
    name: str  # large50, sp500, top50, all, or "list" for the user's own
    fixed: tuple[str, ...] = ()  # members on every day, beside any that the name brings
    optional: frozenset[str] = frozenset()  # those of `fixed` that may lack prices; any other is a typo
    left_out: tuple[str, ...] = ()  # what its file names that is no US stock

    @classmethod
    def of(cls, listing: Listing) -> Universe:
        optional = frozenset(listing.symbols).difference(listing.typed)
        return cls("list", tuple(listing.symbols), optional, tuple(listing.left_out))

    @property
    def is_dated(self) -> bool:
        """Whether its members are those of each day, and so not chosen with hindsight."""
        return self.name in ("sp500", "top50")

    def symbols(self, source: Source, start: date, end: date) -> list[str] | None:
        """What to load for decisions from `start` to `end`; None for all that the source has."""
        if not self.is_dated:
            return list(self.fixed) or None
        if members := source.membership().between(start, end):
            return list(dict.fromkeys([*members, *self.fixed]))
        if self.name == "top50":
            return None
        raise UsageError(
            f"The sp500 universe needs the index's members from {start} to {end}, and the data has none. "
            "Add membership.csv to the data folder, or pass --universe all."
        )

    def on(self, market: Market, day: date) -> list[str]:
        """The members on `day`, whether or not they have prices."""
        if self.name not in ("sp500", "top50", "all"):
            return list(self.fixed)
        members = market.membership.on(day) if self.is_dated else []
        if self.name != "sp500":
            members = members or [symbol for symbol in market.symbols if symbol != BENCHMARK]
        if self.name == "top50":
            members = _most_traded(market, members, day)
        if not self.fixed:
            return members
        companies = set(map(market.tickers.today, members))
        return members + [symbol for symbol in self.fixed if market.tickers.today(symbol) not in companies]

    def refuse_typos(self, market: Market, members: Collection[str]) -> None:
        """Raises UsageError if the data has never had a typed symbol, or most of those in a file."""
        listed = set(self.fixed).intersection(members)
        unknown = listed & market.unknown
        most = self.name == "list" and 2 * len(unknown) > len(listed)
        if wrong := unknown if most else unknown - self.optional:
            raise UsageError(f"The data has no prices for {some(sorted(wrong), 10)}. Check the spelling.")


def _most_traded(market: Market, members: list[str], day: date) -> list[str]:
    """By mean dollar volume over the last quarter. A failed download stays in, lest it be sold for that."""
    symbols = market.resolve(members)
    columns = np.array([market.columns[symbol] for symbol in symbols], dtype=int)
    close, volume = (market.as_seen(name, day, TOP_SESSIONS, columns) for name in ("close", "volume"))
    dollars = close * volume
    means = np.nansum(dollars, axis=0) / np.maximum((dollars >= 0).sum(axis=0), 1)
    if (close > 0).any() and not means.any():
        raise UsageError("The top50 universe needs volumes, and the data has none. Choose another universe.")
    top = {symbols[index] for index in np.argsort(-means, kind="stable")[:TOP] if means[index] > 0}
    return sorted(top | (market.failed.intersection(members) - market.columns.keys()))


def parse_universe(text: str) -> Universe:
    """A name, a file, typed symbols, or a union of those with commas between them."""
    if _name(text) == "all":  # among other symbols, ALL is Allstate
        return Universe("all")
    pieces = [text] if _is_file(text) else [piece.strip() for piece in text.split(",")]
    names = {_name(piece) for piece in pieces}.intersection(NAMED)
    files = [
        piece
        for piece in pieces
        if _name(piece) not in names and (_is_file(piece) or FILE_NAME.search(piece))
    ]
    typed = parse_symbols(",".join(p for p in pieces if _name(p) not in names and p not in files))
    parts = [_read(file) for file in files]
    if "large50" in names:
        parts.insert(0, Universe("large50", tuple(LARGE_50.split()), frozenset(LARGE_50.split())))
    if not (names or parts or typed):
        raise UsageError(f"The universe names no symbol. {CHOICES}")
    return Universe(
        next((name for name in NAMED if name in names), "list"),
        tuple(once_each([*(symbol for part in parts for symbol in part.fixed), *typed])),
        frozenset().union(*(part.optional for part in parts)).difference(typed),
        tuple(name for part in parts for name in part.left_out),
    )


def _name(text: str) -> str:
    return re.sub(r"[\s&_]", "", text.lower())


def _is_file(text: str) -> bool:
    return 0 < len(text) < 255 and user_path(text.strip()).is_file()


def _read(text: str) -> Universe:
    if not (path := user_path(text.strip())).is_file():
        raise UsageError(f"There is no universe file at {path}.")
    if not (listing := read_universe(path)).symbols:
        raise UsageError(f"{path} names no symbol. {CHOICES}")
    return Universe.of(listing)
