"""A sweep's trials: what each needs, which of them share decisions, and the key of each result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from bot.paths import user_path
from bot.research.variants import material, vary, without_secrets
from bot.settings import Settings
from bot.sources import open_source
from bot.trading.feed import Feed
from bot.trading.parts import Part, load_parts, parse_blend
from bot.wiring import build_decider
from storage.market.market import FIELDS
from storage.market.synthetic import InMemory
from strategies.regime import SPAN

PACKAGES = ("bot", "broker", "storage", "strategies")


@dataclass(frozen=True)
class Trial:
    """Holds no secret and needs no file, so that it can run on another machine."""

    varied: dict[str, Any]
    settings: Settings
    parts: list[Part]
    feed: int  # its place in the sweep's feeds
    family: str  # trials of one family make the same selections
    key: str  # stands for everything that the result depends on


def plan_trials(
    base: Settings, changes: Sequence[dict[str, Any]], start: date, end: date
) -> tuple[list[Trial], list[Feed]]:
    """Checks every combination and loads the data, once for all trials that need the same."""
    variants = [vary(base, **change) for change in changes]
    all_parts = [load_parts(settings) for settings in variants]
    window = max(settings.regime_window for settings in variants)
    places: dict[Any, tuple[int, str]] = {}
    feeds: list[Feed] = []
    trials: dict[str, Trial] = {}
    for change, settings, parts in zip(changes, variants, all_parts, strict=True):
        needs = (settings.data, *((p.name, p.universe, p.strategy.history) for p in parts))
        if needs not in places:
            feeds.append(_loaded_feed(settings.replace(regime_window=window), start, end))
            places[needs] = len(feeds) - 1, _data_hash(feeds[-1], start)
        place, data = places[needs]
        choosers = [(p.name, p.universe, dict(p.strategy.settings)) for p in parts]
        family = _digest(data, choosers, settings.rebalance_day, *_file_contents(settings))
        spy = feeds[place].benchmark(end)
        seen = settings.regime_window + SPAN + len(spy) - len(feeds[place].benchmark(start)) + 1
        public = settings.public()
        key = _digest(family, json.dumps(material(public)), start, end, spy[-seen:].tobytes(), code_hash())
        varied = {name: _typed(name, settings, parts, value) for name, value in change.items()}
        trials.setdefault(key, Trial(varied, without_secrets(settings), parts, place, family, key))
    return list(trials.values()), feeds


def _loaded_feed(settings: Settings, start: date, end: date) -> Feed:
    """Cut off from its source, which may hold keys and which a worker could not reach."""
    feed = build_decider(settings, open_source(settings), (start, end)).feed
    feed.benchmark(start)
    feed.source = InMemory(feed.market(start))
    return feed


def _data_hash(feed: Feed, start: date) -> str:
    market = feed.market(start)
    tables = [table.to_csv() for table in (market.caps, market.factors) if table is not None]
    facts = (market.symbols, market.splits, market.membership, dict(market.sectors), dict(market.aliases))
    bars = [sha256(np.ascontiguousarray(getattr(market, name)).data).digest() for name in FIELDS]
    return _digest(market.dates.tobytes(), bars, facts, sorted(market.failed), tables)


def _file_contents(settings: Settings) -> list[bytes]:
    """Of the plug-ins and the weights. A universe file is in the parts already."""
    names = parse_blend(settings.strategy)
    paths = [user_path(name.rpartition(":")[0]) for name in names if ".py:" in name]
    if settings.weights and "weights" in names:
        paths.append(settings.weights)
    return [path.read_bytes() for path in paths]


@cache
def code_hash() -> str:
    """An upgrade or an edit of Kellybot may change any result."""
    paths = sorted(path for package in PACKAGES for path in Path(str(files(package))).rglob("*.py"))
    return _digest(*(sha256(path.read_bytes()).digest() for path in paths))


def _typed(name: str, settings: Settings, parts: list[Part], given: Any) -> Any:
    """The value as the settings read it: 0.5, not "0.5"."""
    owner = next(
        (s for s in (settings, *(p.strategy.settings for p in parts)) if name in type(s).model_fields), None
    )
    value = getattr(owner, name) if owner else given
    if isinstance(value, Decimal):
        return float(value)
    return value if value is None or isinstance(value, int | float) else str(value)


def _digest(*facts: Any) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:32]
