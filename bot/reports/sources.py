"""What a page's figures were made from, in words."""

from bot.decision.sources import data_path
from bot.decision.universe import Universe
from bot.settings import Settings
from storage.wording import some

UNIVERSES = {
    "large50": "a fixed list of 50 large US stocks",
    "top50": "each day's 50 most traded members of the S&P 500",
    "sp500": "each day's members of the S&P 500",
    "all": "every symbol in the data",
}


def describe_data(settings: Settings) -> str:
    """A page may be passed on, so it shows no whole path."""
    path = data_path(settings)
    return f"local files ({path.resolve().name})" if path else settings.data.capitalize()


def describe_universe(universe: Universe) -> str:
    if universe.name == "list":
        return some(universe.fixed, 6)
    return f"{universe.name} ({UNIVERSES[universe.name]})" if universe.name in UNIVERSES else universe.name
