"""The regime on any day, apart from a rebalance."""

from datetime import UTC, date, datetime

from bot.errors import UsageError
from bot.settings import Settings
from bot.sources import open_source
from storage.market import calendar
from storage.market.market import BENCHMARK
from strategies.regime import Regime, detect_regime


def regime_on(settings: Settings, as_of: date | None = None) -> tuple[date, Regime]:
    """The last close on or before `as_of` (by default the data's last), and the regime then."""
    completed = calendar.last_completed(datetime.now(UTC))
    market = open_source(settings).load([BENCHMARK], calendar.FIRST_DAY, completed)
    if not market.days:
        raise UsageError(f"The data has no prices for {BENCHMARK}, which the regime is read from.")
    rows = market.rows_through(as_of or completed)
    if not rows or (as_of and as_of > market.days[-1] and calendar.sessions(market.days[-1], as_of)[1:]):
        raise UsageError(
            f"{as_of} is out of range: the data runs from {market.days[0]} to {market.days[-1]}."
        )
    prices = market.adj_close[:rows, market.columns[BENCHMARK]]
    return market.days[rows - 1], detect_regime(prices, settings.regime_window)
