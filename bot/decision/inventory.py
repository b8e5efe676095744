"""The bars that the settings call for, as the `data` commands load them."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from bot.decision.allocations import extras_read, load_allocations
from bot.decision.sources import data_path, open_source
from bot.decision.universe import Universe, parse_universe
from bot.errors import UsageError
from bot.paths import user_path
from bot.settings import Settings
from storage.market import calendar
from storage.market.market import BENCHMARK, EXTRAS, Market, Progress
from storage.market.online import source as online

DOWNLOADED = timedelta(
    days=11 * 365
)  # holds the regime's default window, the longest that any decision needs


@dataclass(frozen=True)
class Inventory:
    market: Market
    universes: list[Universe]
    end: date  # the last session that should have bars

    def members(self) -> list[str]:
        return sorted(
            {symbol for universe in self.universes for symbol in universe.on(self.market, self.end)}
        )


def take_inventory(
    settings: Settings, start: date | None, end: date | None, progress: Progress, *, former: bool = False
) -> Inventory:
    """By default a path gives all its dates, and a download the last eleven years.

    With `former`, or a `start`, past members of the index come too.
    """
    path, latest = data_path(settings), calendar.last_completed(online.utc_now())
    last = min(end or latest, latest)
    if last < calendar.FIRST_DAY:
        raise UsageError(f"{last} is out of range. Choose a day from {calendar.FIRST_DAY} on.")
    first = start or (date.min if path else last - DOWNLOADED)
    if first > last:
        raise UsageError(f"The start, {first}, is after the end, {last}. Give an earlier --start.")
    source, universes = open_source(settings, progress), _universes(settings)
    extras = EXTRAS if path else extras_read(load_allocations(settings))
    # A folder's prices may end long before its list of members does.
    may_lag = path and path.is_dir() and any(universe.is_dated for universe in universes)
    recent = source.load([BENCHMARK], first, last).days[-1:] if may_lag else []
    until = min([last, *recent])
    since = first if start or former else until - timedelta(days=7)
    lists = [universe.symbols(source, since, until) for universe in universes]
    symbols = None if None in lists else sorted({BENCHMARK}.union(*(found or () for found in lists)))
    market = source.load(symbols, first, last, extras)
    if not market.symbols:
        period = f" from {start or 'its start'} to {last}" if start or end else ""
        raise UsageError(
            f"{settings.data} has no prices for this universe{period}. Check the symbols and dates."
        )
    if path and not end:
        last = market.days[-1]
    sessions = calendar.sessions(last - timedelta(days=10), last)
    return Inventory(market, universes, sessions[-1][0] if sessions else last)


def refuse_as_output(file: Path, settings: Settings) -> None:
    if file.exists() and not file.is_file():
        raise UsageError(f"{file} is not a file. Give a name such as prices.csv.")
    if file.suffix.lower() not in (".csv", ".txt", ""):
        raise UsageError(f"The export is a CSV file. Give a name such as {file.stem}.csv.")
    inputs = [
        data_path(settings),
        Path(settings.weights) if settings.weights else None,
        user_path(settings.universe or "large50"),
    ]
    for path in filter(None, inputs):
        # A new file among the prices would be read as prices the next time.
        read = path / "prices" if (path / "prices").is_dir() else path
        among_prices = file.parent == read.resolve() or (read != path and file.is_relative_to(read.resolve()))
        if among_prices or (file.exists() and file.is_relative_to(path.resolve())):
            raise UsageError(f"Writing {file} would change the input {path}. Export to another place.")


def _universes(settings: Settings) -> list[Universe]:
    if settings.universe:
        return [parse_universe(settings.universe)]
    if data_path(settings) and "strategy" not in settings.model_fields_set:
        return [Universe("all")]

    return [allocation.universe for allocation in load_allocations(settings)]
