"""Which stocks a strategy may choose from on a given day."""

import re
from dataclasses import dataclass
from datetime import date

from bot.errors import UsageError
from bot.paths import user_path
from storage.market.files.lists import parse_symbols, read_universe
from storage.market.market import BENCHMARK, Market, Source

LARGE_50 = (
    "AAPL MSFT GOOGL AMZN NVDA META AVGO CRM CSCO ACN TXN QCOM JPM V MA BAC MS GS BLK SPGI BK AXP C USB PYPL "
    "JNJ UNH LLY ABBV MRK TMO ABT AMGN BMY PG KO HD MCD NKE WMT COST MO PM PEP CL LOW HON CAT LMT XOM"
)


@dataclass(frozen=True)
class Universe:
    name: str  # large50, sp500, all, or "list" for the user's own
    fixed: tuple[str, ...] = ()

    def symbols(self, source: Source, start: date, end: date) -> list[str] | None:
        """What to load for decisions from `start` to `end`; None for all that the source has."""
        if self.name != "sp500":
            return list(self.fixed) or None
        if members := source.membership().between(start, end):
            return members
        raise UsageError(
            f"The sp500 universe needs the index's members from {start} to {end}, and the data has none. "
            "Add membership.csv to the data folder, or pass --universe all."
        )

    def on(self, market: Market, day: date) -> list[str]:
        """The members on `day`, whether or not they have prices."""
        if self.name == "sp500":
            return market.membership.on(day)
        return list(self.fixed) or [symbol for symbol in market.symbols if symbol != BENCHMARK]


def parse_universe(text: str) -> Universe:
    name, path = re.sub(r"[\s&_]", "", text.lower()), user_path(text.strip())
    if name in ("sp500", "all"):
        return Universe(name)
    if name == "large50":
        return Universe(name, tuple(LARGE_50.split()))
    is_file = len(text) < 255 and path.is_file()
    if not is_file and re.search(r"(?i)/(?![a-c]\b)|\.(csv|txt|tsv|xlsx?)$", text):  # but BRK/B is a ticker
        raise UsageError(f"There is no universe file at {path}.")
    symbols = read_universe(path) if is_file else parse_symbols(text)
    if not symbols:
        raise UsageError(
            f"{path if is_file else 'The universe'} names no symbol. "
            "Give large50, sp500, all, a comma list or a file of tickers."
        )
    return Universe("list", tuple(symbols))
