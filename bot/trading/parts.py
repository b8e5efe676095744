"""Turns the `strategy` setting into strategies: a built-in one, a user's plug-in, or a blend."""

import inspect
import runpy
from dataclasses import dataclass
from datetime import date

from pydantic import ValidationError

from bot.errors import UsageError, did_you_mean
from bot.paths import user_path
from bot.settings import Settings, describe_problems, refuse_unknown
from bot.universe import Universe, parse_universe
from storage.market.lists import read_weights
from storage.market.market import Market
from strategies.base import Strategy
from strategies.catalog import BUILT_IN, built_in
from strategies.weights import Weights


@dataclass(frozen=True)
class Part:
    name: str
    share: float
    strategy: Strategy
    universe: Universe

    def members(self, market: Market, as_of: date, trade_date: date) -> list[str]:
        if isinstance(self.strategy, Weights):
            return [symbol for symbol, weight in self.strategy.on(trade_date).items() if weight]
        return self.universe.on(market, as_of)


def load_parts(settings: Settings) -> list[Part]:
    parts = [_load_part(name, share, settings) for name, share in parse_blend(settings.strategy).items()]
    refuse_unknown(
        settings.model_extra or (), [n for part in parts for n in part.strategy.Settings.model_fields]
    )
    if len({part.strategy.cadence for part in parts}) > 1:
        cadences = ", ".join(f"{part.name} is {part.strategy.cadence}" for part in parts)
        raise UsageError(f"The parts of a blend must share one cadence, but {cadences}.")
    if len({part.name for part in parts}) < len(parts):
        raise UsageError("Two parts of the blend have the same name. Give each plug-in a `name` of its own.")
    return parts


def parse_blend(text: str) -> dict[str, float]:
    """`ensemble:0.6,tracker:0.4` as shares by name. Shares that sum below 1 leave the rest in cash."""
    items = [item.strip() for item in text.split(",") if item.strip()]
    shares = {}
    for item in items:
        name, _, tail = item.rpartition(":")
        try:
            share = float(tail.strip().removesuffix("%")) / (100 if tail.endswith("%") else 1)
        except ValueError:
            name, share = item, 1.0
        shares[name.strip() if ".py:" in name else name.strip().lower()] = share
    if len(shares) < len(items) or not items:
        raise UsageError("Name each strategy once, such as ensemble or ensemble:0.6,tracker:0.4.")
    if not (all(share > 0 for share in shares.values()) and sum(shares.values()) <= 1 + 1e-9):
        raise UsageError(
            "Each part of a blend needs a positive share, and they may sum to at most 1, "
            "such as ensemble:0.6,tracker:0.4."
        )
    return shares


def _load_part(name: str, share: float, settings: Settings) -> Part:
    if name == Weights.name:
        if not settings.weights:
            raise UsageError("The weights strategy needs a file: set KELLYBOT_WEIGHTS or --set weights=FILE.")
        weights = Weights(read_weights(settings.weights))
        return Part(name, share, weights, Universe("list", tuple(weights.symbols)))
    if ".py:" in name:
        kind = _load_plugin(name)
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
    return Part(name, share, kind(own), parse_universe(settings.universe or kind.universe))


def _load_plugin(reference: str) -> type[Strategy]:
    file, _, name = reference.rpartition(":")
    path = user_path(file)
    if not path.is_file():
        raise UsageError(f"There is no strategy file at {path}.")
    try:
        kind = runpy.run_path(str(path), run_name=f"kellybot_plugin_{path.stem}").get(name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{path} does not load: {type(error).__name__}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Strategy)) or inspect.isabstract(kind):
        raise UsageError(
            f"{path} has no class {name} that extends strategies.base.Strategy and defines select."
        )
    if kind.cadence not in ("monthly", "weekly") or kind.history < 1:
        raise UsageError(
            f'{reference} needs a cadence of "monthly" or "weekly", and a history of at least 1.'
        )
    return kind
