"""The quality gate that market data passes before every decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from storage.market.market import BENCHMARK, Market


@dataclass(frozen=True)
class Quality:
    sound: list[str]  # in the market's spelling and the order asked for
    bad: dict[str, str]  # the rest, with why: neither bought nor sold
    warnings: dict[str, str]  # sound, but worth a look, such as a jump
    defer: str | None  # why no decision should be made on this data


def check(market: Market, symbols: Sequence[str], as_of: date) -> Quality:
    """Judge `symbols` and the benchmark on bars up to `as_of`, never on later ones."""
    row = market.rows_through(as_of) - 1
    if row < 0 or market.days[row] != as_of or BENCHMARK not in market.columns:
        return Quality(
            [], dict.fromkeys(symbols, "no bar"), {}, f"the data has no bar for {BENCHMARK} on {as_of}"
        )
    priced = (market.close[row] > 0).tolist()
    bad = {
        s: f"no bar on {as_of}" for s in symbols if s not in market.columns or not priced[market.columns[s]]
    }
    return Quality(market.resolve(s for s in symbols if s not in bad), bad, {}, None)
