"""What a page's figures were made from, in words."""

from collections.abc import Collection

from bot.decision.sources import data_path
from bot.decision.universe import LARGE_50, Universe
from bot.formats import money, percent
from bot.given import Given
from bot.research.backtest import Backtest
from bot.research.variants import material
from bot.settings import Settings, public_values
from storage.market.market import SYNTHETIC
from storage.wording import some

SPELLED_OUT = (
    "strategy",
    "universe",
    "starting_cash",
    "monthly_deposit",
    "cost_bps",
    "annual_drag",
    "cash_yield",
)
UNIVERSES = {
    "large50": "a fixed list of 50 large US stocks",
    "top50": "each day's 50 most traded members of the S&P 500",
    "sp500": "each day's members of the S&P 500",
    "all": "every symbol in the data",
}


def describe_run(result: Backtest) -> dict[str, str]:
    """What a reader would need to run it again, by heading."""
    settings = result.settings
    universes = (describe_universe(allocation.universe) for allocation in result.decider.allocations)
    deposits = f", and {money(settings.monthly_deposit)} a month" if settings.monthly_deposit else ""
    drag = f", and {settings.annual_drag:.2%} a year" if settings.annual_drag else ""
    return {
        "Dates": f"{result.start} to {result.end}",
        "Universe": " and ".join(dict.fromkeys(universes)),
        "Data": describe_data(settings, result.market.notes),
        "Starting cash": money(settings.starting_cash) + deposits,
        "Costs": f"{float(settings.cost_bps):g} bp of each trade{drag}",
        "Cash earns": _cash_yield(settings),
        "Settings": _other_settings(result),
    }


def _cash_yield(settings: Settings) -> str:
    if settings.cash_yield == "tbills":
        return "the Treasury bill rate"
    return f"{percent(float(settings.cash_yield))} a year" if settings.cash_yield else "nothing"


def _other_settings(result: Backtest) -> str:
    """The settings that differ from the defaults, a plug-in's own among them."""
    changed = {
        name: value
        for name, value in material(result.settings.public()).items()
        if name not in SPELLED_OUT and getattr(result.settings, name) != Settings.model_fields[name].default
    }
    given = result.settings.model_extra or {}
    for allocation in result.decider.allocations:
        changed |= {k: v for k, v in public_values(allocation.strategy.settings).items() if k in given}
    return ", ".join(f"{name}={value}" for name, value in changed.items()) or "the defaults"


def describe_data(settings: Settings, notes: Collection[str]) -> str:
    """A page may be passed on, so it shows no whole path."""
    if SYNTHETIC in notes:
        return "a synthetic market"
    if isinstance(settings.data, Given):
        return "a DataFrame"
    path = data_path(settings)
    return f"local files ({path.resolve().name})" if path else settings.data.capitalize()


def describe_universe(universe: Universe) -> str:
    if universe.name == "list":
        return some(universe.fixed, 6)
    own = LARGE_50.split() if universe.name == "large50" else ()
    added = [symbol for symbol in universe.fixed if symbol not in own]
    return f"{universe.name} ({UNIVERSES[universe.name]})" + (f" with {some(added, 6)}" if added else "")
