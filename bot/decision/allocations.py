"""Turns the `strategy` setting into strategies: a built-in one, a user's plug-in, or a blend."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from hashlib import sha256
from numbers import Integral
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

from bot.blend import parse_blend
from bot.decision.instances import maker
from bot.decision.plugins import load_plugin
from bot.decision.universe import Universe, parse_universe
from bot.errors import UsageError, did_you_mean
from bot.given import Given
from bot.settings import Settings, refuse_unknown
from storage.market.files.lists import read_mix
from storage.market.market import BENCHMARK, EXTRAS, Market
from strategies.base import Strategy
from strategies.catalog import BUILT_IN, built_in
from strategies.errors import StrategyError
from strategies.settings import Cadence
from strategies.weights import Weights

MOST_SESSIONS = {"daily": 1, "weekly": 5, "monthly": 23, "quarterly": 65, "yearly": 254}  # in a period
MAX_HISTORY = 25_000


@dataclass(frozen=True)
class Allocation:
    """A strategy with its universe and its share of the capital. A blend has one for each of its parts."""

    name: str
    share: float
    strategy: Strategy
    universe: Universe
    files: tuple[Path, ...] = ()  # the user's files that define the strategy
    code_hash: str = ""  # of the user's code or weights, as they were when loaded
    make: Callable[[], Strategy] | None = None  # None for one of Kellybot's that only looks weights up

    def instance(self) -> Strategy:
        """The strategy for one decision."""
        return _made(self.name, self.make) if self.make else self.strategy

    def members(self, market: Market, as_of: date, trade_date: date) -> list[str]:
        if isinstance(self.strategy, Weights):
            return [symbol for symbol, weight in self.strategy.on(trade_date).items() if weight]
        members = self.universe.on(market, as_of)
        return members or (market.resolve([BENCHMARK]) if self.universe.name == "all" else [])  # SPY is all


class Part(NamedTuple):
    """A part of a blend, before any setting has reached it."""

    model: type[Strategy] | Strategy
    share: float
    files: tuple[Path, ...] = ()
    code_hash: str = ""


def load_allocations(settings: Settings) -> list[Allocation]:
    parts = _parts(settings.strategy)
    refuse_unknown(settings.model_extra or (), _setting_names(parts))
    allocations = [_allocate(part, settings) for part in parts]
    if not settings.cadence and len({allocation.strategy.cadence for allocation in allocations}) > 1:
        cadences = ", ".join(f"{a.name} is {a.strategy.cadence}" for a in allocations)
        raise UsageError(
            f"The parts of a blend must share one cadence, but {cadences}. Set `cadence` for them all."
        )
    if len({allocation.name for allocation in allocations}) < len(allocations):
        raise UsageError("Two parts of the blend have the same name. Give each plug-in a `name` of its own.")
    _check_schedule(cadence_of(allocations, settings), settings)
    return allocations


def cadence_of(allocations: Sequence[Allocation], settings: Settings) -> Cadence:
    return settings.cadence or allocations[0].strategy.cadence


def variants(settings: Settings, changes: Sequence[Mapping[str, Any]]) -> list[Settings]:
    """The settings under each of the changes, which may name other strategies.

    A plug-in's setting reaches whichever of them has it, and is refused only if none does.
    """
    strategies = [change.get("strategy", settings.strategy) for change in changes]
    names = {strategy: _setting_names(_parts(strategy)) for strategy in dict.fromkeys(strategies)}
    given = set(settings.model_extra or ()).union(*changes)
    refuse_unknown(given, set().union(*names.values()))
    return [
        settings.replace(given - names[strategy] - Settings.model_fields.keys(), **change)
        for strategy, change in zip(strategies, changes, strict=True)
    ]


def extras_read(allocations: Iterable[Allocation]) -> set[str]:
    """The reference data that any of the strategies reads."""
    return {
        name for allocation in allocations for name in EXTRAS if allocation.strategy.lookback.get(name) != 0
    }


def name_of(model: type[Strategy] | Strategy) -> str:
    return str(getattr(model, "name", (model if isinstance(model, type) else type(model)).__name__))


def named_part(name: str, share: float) -> Part:
    """A built-in strategy, or `file.py:Class`."""
    if name in BUILT_IN:
        return Part(built_in(name), share)
    if ".py:" not in name:
        raise UsageError(
            f"There is no strategy {name!r}.{did_you_mean(name, BUILT_IN)} "
            f"Choose from {', '.join(sorted(BUILT_IN))}, or name your own as file.py:Class."
        )
    kind, files = load_plugin(name)
    return Part(kind, share, files, sha256(b"".join(file.read_bytes() for file in files)).hexdigest())


def object_part(model: type[Strategy] | Strategy, share: float) -> Part:
    """An object may lean on anything in its notebook, so no two are taken for the same code."""
    return Part(model, share, code_hash=token_hex())


def _parts(strategy: str) -> list[Part]:
    if isinstance(strategy, Given):
        return strategy.value
    return [named_part(name, share) for name, share in parse_blend(str(strategy)).items()]


def _setting_names(parts: Iterable[Part]) -> set[str]:
    return {name for part in parts for name in part.model.Settings.model_fields}


def _allocate(part: Part, settings: Settings) -> Allocation:
    if part.model is Weights:
        return _follow_weights(part.share, settings.weights)
    name, make = name_of(part.model), maker(part.model, settings)
    strategy = _made(name, make)
    if strategy.cadence not in MOST_SESSIONS:
        raise UsageError(f"The cadence of {name} should be one of {', '.join(MOST_SESSIONS)}.")
    history = _made(name, lambda: strategy.history)
    if not (isinstance(history, Integral) and 1 <= int(history) <= MAX_HISTORY):
        raise UsageError(
            f"The history of {name} should be a whole number of sessions from 1 to {MAX_HISTORY:,}. "
            "If it depends on the settings, make it a @property."
        )
    universe = parse_universe(settings.universe or _own_universe(strategy, settings))
    return Allocation(name, part.share, strategy, universe, part.files, part.code_hash, make)


def _own_universe(strategy: Strategy, settings: Settings) -> str:
    """A frame of prices is the universe of a strategy that names none."""
    owners = (strategy, *(kind for kind in type(strategy).__mro__ if kind is not Strategy))
    if isinstance(settings.data, Given) and not any("universe" in vars(owner) for owner in owners):
        return "all"
    return strategy.universe if isinstance(strategy.universe, str) else ",".join(strategy.universe)


def _follow_weights(share: float, setting: Given | Path | None) -> Allocation:
    if not setting:
        raise UsageError("The weights strategy needs a file: set KELLYBOT_WEIGHTS or --set weights=FILE.")
    mix, files = (setting.value, ()) if isinstance(setting, Given) else (read_mix(setting), (setting,))
    code_hash = sha256(repr(mix.weights).encode()).hexdigest()
    return Allocation(Weights.name, share, Weights(mix.weights), Universe.of(mix), files, code_hash)


def _made(name: str, make: Callable[[], Any]) -> Any:
    """What the user's own code returns while their strategy is set up."""
    try:
        return make()
    except StrategyError:
        raise
    except Exception as error:
        raise StrategyError(
            f"The strategy {name} cannot be set up: {type(error).__name__}: {error}"
        ) from error


def _check_schedule(cadence: str, settings: Settings) -> None:
    most = MOST_SESSIONS[cadence]
    if settings.tranches > most:
        raise UsageError(
            f"tranches is {settings.tranches}, but a {cadence} strategy has sessions for at most {most}. "
            "Lower it, or choose a longer cadence."
        )
    # A day past a period's end means its last session, so one `rebalance_day` may serve several cadences.
    if settings.rebalance_day > (latest := max(most, MOST_SESSIONS["monthly"])):
        raise UsageError(f"rebalance_day should be at most {latest} for a {cadence} strategy.")
