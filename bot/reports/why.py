"""Why a rebalance picked a stock or passed it over, for `explain`, notices and the dashboard."""

from collections.abc import Mapping
from typing import Any

from bot.blend import parse_blend
from storage.ledger.decisions import Decision, PartDecision
from storage.market.symbols import KNOWN
from strategies.base import WHY, Explanation, Selection
from strategies.catalog import BUILT_IN, explanation

RunSettings = Mapping[str, Any]
MOST_FACTS = 4
EXCLUDED = "It is in `exclude`, so it is sold and never bought."


def why(
    symbol: str, part: PartDecision, decision: Decision, settings: RunSettings, member: bool | None = None
) -> str:
    """One sentence. `member` says whether the stock was in the universe, if that is known."""
    words, selection = explanation_of(part, settings), selection_of(part)
    told = words.why(symbol, selection)
    if part.hold:
        return f"Left as it was: {told or 'the strategy asked for no trade'}."
    if rank := rank_of(symbol, part):
        own = "" if built_in_name(part, settings) or not told else f"{told}; "
        standing = f"{own}its score ranks {rank} of {len(part.probabilities or ())}"
        if symbol in part.targets:
            return f"Picked: {standing}, within the top {settings['top_n']}."
        if rank > settings["top_n"]:
            return f"Not picked: {standing}, and only the top {settings['top_n']} are held."
        return f"Not picked: {standing}, but Kelly stakes nothing on a score of 0.5 or less."
    if symbol in part.targets:
        return f"Picked: {told or 'the strategy gave it a weight'}."
    if symbol in decision.excluded:
        return f"Not judged, and neither bought nor sold: {decision.excluded[symbol]}."
    if member is False:
        return "Not picked: it is not in the universe."
    if told or symbol in words.symbols(selection):
        return f"Not picked: {told or 'the strategy gave it no weight'}."
    if not words.passed_over:
        return "Not picked: it is not in the universe."
    return f"Not picked: {'' if member else 'either it was not in the universe, or '}{words.passed_over}."


def why_with_facts(symbol: str, decision: Decision, settings: RunSettings) -> str:
    """The sentence and main figures of each part that holds the stock, or of every part if none does."""
    if is_excluded(symbol, settings):
        return EXCLUDED
    holders = [part for part in decision.parts if part.targets.get(symbol)]
    sentences = [
        (f"{part.name}. " if len(decision.parts) > 1 else "")
        + why(symbol, part, decision, settings).removesuffix(".")
        + (f" ({facts})." if (facts := _facts(symbol, part)) else ".")
        for part in decision.parts
        if not holders or part.targets.get(symbol) or symbol in part.reasons
    ]
    if decision.targets.get(symbol) and not holders:
        sentences.append("Earlier selections keep some of it.")
    return " ".join(sentences)


def is_excluded(symbol: str, settings: RunSettings) -> bool:
    return not set(KNOWN.names(symbol)).isdisjoint((settings.get("exclude") or "").split(","))


def rank_of(symbol: str, part: PartDecision) -> int | None:
    """Its place in sizing's order, in which ties go by symbol. None if it was not scored."""
    scores = part.probabilities or {}
    if symbol not in scores:
        return None
    return 1 + sum((-score, other) < (-scores[symbol], symbol) for other, score in scores.items())


def built_in_name(part: PartDecision, settings: RunSettings) -> str | None:
    """None for a plug-in, even one that takes a built-in strategy's name."""
    return part.name if part.name in BUILT_IN and part.name in parse_blend(settings["strategy"]) else None


def explanation_of(part: PartDecision, settings: RunSettings) -> Explanation:
    return explanation(built_in_name(part, settings))


def _facts(symbol: str, part: PartDecision) -> str:
    reasons, score = part.reasons.get(symbol, {}), (part.probabilities or {}).get(symbol)
    facts = [] if score is None else [f"score {score:.3f}"]
    facts += [
        f"{name.replace('_', ' ')} {format(value, '.3g' if isinstance(value, float) else '')}"
        for name, value in sorted(
            reasons.items(), key=lambda item: not isinstance(item[1], str)
        )  # words first
        if isinstance(value, int | float) or (isinstance(value, str) and name not in WHY)
    ][:MOST_FACTS]
    if isinstance(votes := reasons.get("votes"), dict):
        facts += [f"{model} {vote:.2f}" for model, vote in votes.items() if isinstance(vote, float)]
    return ", ".join(facts)


def selection_of(part: PartDecision) -> Selection:
    """What one part of a stored decision selected."""
    return Selection(
        part.probabilities, part.weights, part.reasons, part.details, part.fallback, part.state, part.hold
    )
