"""Why a rebalance picked a stock or passed it over, for `explain`, notices and the dashboard."""

from collections.abc import Mapping
from typing import Any

from bot.blend import parse_blend, selection_of
from bot.formats import percent
from storage.ledger.decisions import Decision, PartDecision
from strategies.base import Explanation
from strategies.catalog import explanation

RunSettings = Mapping[str, Any]
MOST_FACTS = 4


def why(
    symbol: str, part: PartDecision, decision: Decision, settings: RunSettings, member: bool | None = None
) -> str:
    """One sentence. `member` says whether the stock was in the universe, if that is known."""
    if rank := rank_of(symbol, part):
        standing = f"its probability ranks {rank} of {len(part.probabilities or ())}"
        if symbol in part.targets:
            return f"Picked: {standing}, within the top {settings['top_n']}."
        if rank > settings["top_n"]:
            return f"Not picked: {standing}, and only the top {settings['top_n']} are held."
        return f"Not picked: {standing}, but Kelly stakes nothing on a probability of 50% or less."
    words, selection = explanation_of(part, settings), selection_of(part)
    told = words.why(symbol, selection)
    if symbol in part.targets:
        return f"Picked: {told or 'the strategy gave it a weight'}."
    if symbol in decision.excluded:
        return f"Not judged, and neither bought nor sold: {decision.excluded[symbol]}."
    if told or symbol in words.symbols(selection):
        return f"Not picked: {told or 'the strategy gave it no weight'}."
    if member is False or not words.passed_over:
        return "Not picked: it is not in the universe."
    return f"Not picked: {'' if member else 'either it was not in the universe, or '}{words.passed_over}."


def why_with_facts(symbol: str, decision: Decision, settings: RunSettings) -> str:
    """The sentence and main figures of each part that holds the stock, or of every part if none does."""
    holders = [part for part in decision.parts if part.targets.get(symbol)]
    return " ".join(
        (f"{part.name}. " if len(decision.parts) > 1 else "")
        + why(symbol, part, decision, settings).removesuffix(".")
        + (f" ({facts})." if (facts := _facts(symbol, part)) else ".")
        for part in holders or decision.parts
    )


def rank_of(symbol: str, part: PartDecision) -> int | None:
    """Its place in sizing's order, in which ties go by symbol. None if it was not scored."""
    scores = part.probabilities or {}
    if symbol not in scores:
        return None
    return 1 + sum((-score, other) < (-scores[symbol], symbol) for other, score in scores.items())


def built_in_name(part: PartDecision, settings: RunSettings) -> str | None:
    """None for a plug-in, even one that takes a built-in strategy's name."""
    return part.name if part.name in parse_blend(settings["strategy"]) else None


def explanation_of(part: PartDecision, settings: RunSettings) -> Explanation:
    return explanation(built_in_name(part, settings))


def _facts(symbol: str, part: PartDecision) -> str:
    reasons, score = part.reasons.get(symbol, {}), (part.probabilities or {}).get(symbol)
    facts = [] if score is None else [f"p {percent(score)}"]
    facts += [
        f"{name.replace('_', ' ')} {format(value, '.3g' if isinstance(value, float) else '')}"
        for name, value in reasons.items()
        if isinstance(value, str | int | float)
    ][:MOST_FACTS]
    if isinstance(votes := reasons.get("votes"), dict):
        facts += [f"{model} {vote:.0%}" for model, vote in votes.items() if isinstance(vote, float)]
    return ", ".join(facts)
