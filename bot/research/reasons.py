"""In one sentence, why a strategy picked a stock or passed it over."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from bot.errors import UsageError
from bot.formats import percent
from storage.errors import DataError
from storage.ledger.records import Decision, PartDecision
from storage.market.renames import spellings
from strategies.catalog import BUILT_IN, built_in

Settings = Mapping[str, Any]  # as the run recorded them
SCREENED = "it lacks a year of prices or fails the liquidity screen"
UNSEEN = {
    "ensemble": SCREENED,
    "clustered": f"pruning removed it from its cluster, or {SCREENED}",
    "kmeans": "it is not among the most traded stocks with a year of prices",
    "replicate": "it lacks a week of prices",
    "tracker": "adding it would not have tracked SPY enough better",
}


def why(symbol: str, part: PartDecision, rank: int | None, decision: Decision, settings: Settings) -> str:
    if rank:
        standing = f"its probability ranks {rank} of {len(part.probabilities or ())}"
        if symbol in part.targets:
            return f"Picked: {standing}, within the top {settings['top_n']}."
        if rank > settings["top_n"]:
            return f"Not picked: {standing}, and only the top {settings['top_n']} are held."
        return f"Not picked: {standing}, but Kelly stakes nothing on a probability of 50% or less."
    # A plug-in may take a built-in strategy's name without keeping the same reasons.
    is_built_in = part.name in BUILT_IN and part.name in _words(settings["strategy"])
    told = OWN_WORDS[part.name](symbol, part) if is_built_in and part.name in OWN_WORDS else None
    if symbol in part.targets:
        return f"Picked: {told or 'the strategy gave it a weight'}."
    if symbol in decision.excluded:
        return f"Not judged, and neither bought nor sold: {decision.excluded[symbol]}."
    if symbol in part.reasons or symbol in (part.weights or ()):
        told = told or "the strategy gave it no weight"
    return f"Not picked: {told or _unseen(symbol, part.name if is_built_in else None, settings)}."


def _words(strategy: str) -> set[str]:
    return {item.partition(":")[0].strip().lower() for item in strategy.split(",")}


def _unseen(symbol: str, name: str | None, settings: Settings) -> str:
    """The ledger keeps no list of members, so only a fixed universe can settle which it was."""
    from bot.universe import parse_universe

    cause = UNSEEN.get(name or "", "the strategy passed it over")
    text = settings["universe"] or (name and built_in(name).universe)
    with suppress(UsageError, DataError):  # a universe file may be gone
        if text and (fixed := parse_universe(text).fixed):
            return "it is not in the universe" if set(fixed).isdisjoint(spellings(symbol)) else cause
    outside = f"it was not in the universe{f' ({text})' if text else ''}"
    return outside if name == "equal" else f"either {outside}, or {cause}"


def _kmeans(symbol: str, part: PartDecision) -> str | None:
    if symbol not in part.reasons:
        return None
    means = part.details["cluster_rsi"]
    own = means[part.reasons[symbol]["cluster"]]
    if own == max(means):
        return f"its cluster has the highest mean RSI, {own:.0f}, and is weighted for the best Sharpe ratio"
    return f"its cluster has a mean RSI of {own:.0f}, and only the highest, {max(means):.0f}, is held"


def _replicate(symbol: str, part: PartDecision) -> str | None:
    chart = part.details["map"]
    if symbol not in chart["symbols"]:
        return None
    cluster = chart["cluster"][chart["symbols"].index(symbol)]
    pick = next(name for name, reasons in part.reasons.items() if reasons["cluster"] == cluster)
    group = f"{part.reasons[pick]['stands_for']} stocks that moved alike last week"
    if pick == symbol:
        return f"it is the exemplar of {group}, and carries their share of the {part.details['weighted_by']}"
    return f"{pick} stands for it, as the exemplar of {group}"


def _tracker(symbol: str, part: PartDecision) -> str | None:
    before = part.reasons.get(symbol, {}).get("weight_before")
    if symbol not in part.targets:
        return f"it was dropped from {percent(before)}, to track SPY more closely" if before else None
    return f"it is one of the {len(part.targets)} stocks that together track SPY most closely"


OWN_WORDS: dict[str, Callable[[str, PartDecision], str | None]] = {
    "kmeans": _kmeans,
    "replicate": _replicate,
    "tracker": _tracker,
    "equal": lambda s, part: f"all {len(part.targets)} stocks get equal parts" if s in part.targets else None,
    "weights": lambda s, part: f"the weights file gives it {'a' if s in part.targets else 'no'} weight",
}
