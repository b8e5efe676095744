"""`kellybot regime`: the market regime on a day."""

from datetime import UTC, date, datetime
from typing import Annotated

from bot.cli import options as opt
from bot.cli.options import with_settings
from bot.cli.output import print_json, print_table, say
from bot.decision.sources import open_source
from bot.errors import UsageError
from bot.formats import percent
from bot.settings import Settings
from storage.market import calendar
from storage.market.market import BENCHMARK
from strategies.regime import Regime, detect_regime


@with_settings("data")
def regime(
    settings: Settings,
    as_of: Annotated[date | None, opt.day_option("--as-of", "Use data up to this day's close.")] = None,
    as_json: opt.Json = False,
) -> None:
    """Example: kellybot regime --as-of 2020-03-31"""
    day, found = regime_on(settings, as_of)
    if as_json:
        print_json(
            {"as_of": day, "regime": found.name, "scale": found.scale, "probabilities": found.probabilities}
        )
    else:
        say(
            f"At the close of {day} the regime was {found.name}, which scales positions by {found.scale:g}.\n"
        )
        print_table(
            ["Regime", "Probability"], ([name, percent(p)] for name, p in found.probabilities.items())
        )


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
