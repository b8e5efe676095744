"""Turns the `strategy` setting into strategies: a built-in one, a user's plug-in, or a blend."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from hashlib import sha256
from pathlib import Path

from pydantic import ValidationError

from bot.blend import is_plugin, parse_blend
from bot.decision.plugins import load_plugin
from bot.decision.universe import Universe, parse_universe
from bot.errors import UsageError, did_you_mean
from bot.settings import Settings, describe_problems, refuse_unknown
from storage.market.files.lists import read_weights
from storage.market.market import EXTRAS, Market
from strategies.base import Strategy
from strategies.catalog import BUILT_IN, built_in
from strategies.weights import Weights


@dataclass(frozen=True)
class Allocation:
    """A strategy with its universe and its share of the capital. A blend has one for each of its parts."""

    name: str
    share: float
    strategy: Strategy
    universe: Universe
    files: tuple[Path, ...] = ()  # the user's files that define the strategy
    code_hash: str = ""  # of the user's code or weights, as they were when loaded

    def members(self, market: Market, as_of: date, trade_date: date) -> list[str]:
        if isinstance(self.strategy, Weights):
            return [symbol for symbol, weight in self.strategy.on(trade_date).items() if weight]
        return self.universe.on(market, as_of)


def load_allocations(settings: Settings) -> list[Allocation]:
    allocations = [
        _load_allocation(name, share, settings) for name, share in parse_blend(settings.strategy).items()
    ]
    refuse_unknown(
        settings.model_extra or (),
        [n for allocation in allocations for n in allocation.strategy.Settings.model_fields],
    )
    if len({allocation.strategy.cadence for allocation in allocations}) > 1:
        cadences = ", ".join(
            f"{allocation.name} is {allocation.strategy.cadence}" for allocation in allocations
        )
        raise UsageError(f"The parts of a blend must share one cadence, but {cadences}.")
    if len({allocation.name for allocation in allocations}) < len(allocations):
        raise UsageError("Two parts of the blend have the same name. Give each plug-in a `name` of its own.")
    return allocations


def _load_allocation(name: str, share: float, settings: Settings) -> Allocation:
    if name == Weights.name:
        if not settings.weights:
            raise UsageError("The weights strategy needs a file: set KELLYBOT_WEIGHTS or --set weights=FILE.")
        weights = Weights(read_weights(settings.weights))
        universe, digest = Universe("list", tuple(weights.symbols)), sha256(repr(weights.schedule).encode())
        return Allocation(name, share, weights, universe, (settings.weights,), digest.hexdigest())
    files: tuple[Path, ...] = ()
    if is_plugin(name):
        kind, files = load_plugin(name)
        name = getattr(kind, "name", kind.__name__)
    elif name in BUILT_IN:
        kind = built_in(name)
    else:
        raise UsageError(
            f"There is no strategy {name!r}.{did_you_mean(name, BUILT_IN)} "
            f"Choose from {', '.join(sorted(BUILT_IN))}, or name your own as file.py:Class."
        )
    try:
        own = kind.Settings.model_validate({k: v for k, v in settings if k in kind.Settings.model_fields})
    except ValidationError as error:
        raise UsageError(describe_problems(error)) from None
    code_hash = sha256(b"".join(file.read_bytes() for file in files)).hexdigest() if files else ""
    universe = parse_universe(settings.universe or kind.universe)
    return Allocation(name, share, kind(own), universe, files, code_hash)


def extras_read(allocations: Iterable[Allocation]) -> set[str]:
    """The reference data that any of the strategies reads."""
    return {
        name for allocation in allocations for name in EXTRAS if allocation.strategy.lookback.get(name) != 0
    }
