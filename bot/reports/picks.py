"""Why a stock is held or not, in a line, for notices and the dashboard."""

from typing import Any

from bot.formats import percent
from storage.ledger.records import Decision, PartDecision

MOST_FACTS = 4


def why(decision: Decision, symbol: str) -> str:
    if symbol in decision.excluded:
        return f"left out: {decision.excluded[symbol]}"
    if holders := [part for part in decision.parts if part.targets.get(symbol)]:
        return "; ".join(_picked(part, symbol, blended=len(decision.parts) > 1) for part in holders)
    chances = [chance for part in decision.parts if (chance := _chance(part, symbol))]
    return f"no longer picked: {chances[0]}" if chances else "no longer picked"


def _picked(part: PartDecision, symbol: str, blended: bool) -> str:
    reasons = part.reasons.get(symbol, {})
    facts = {name: value for name, value in reasons.items() if isinstance(value, str | int | float)}
    listed = [f"{name.replace('_', ' ')} {_plain(value)}" for name, value in facts.items()][:MOST_FACTS]
    if isinstance(votes := reasons.get("votes"), dict):
        listed += [f"{model} {vote:.0%}" for model, vote in votes.items() if isinstance(vote, float)]
    lead = f"chosen by {part.name}"
    if chance := _chance(part, symbol):
        lead = f"{part.name}: {chance}" if blended else chance
    return f"{lead} ({', '.join(listed)})" if listed else lead


def _chance(part: PartDecision, symbol: str) -> str | None:
    scores = part.probabilities or {}
    if symbol not in scores:
        return None
    rank = 1 + sum(other > scores[symbol] for other in scores.values())
    return f"{percent(scores[symbol])} to win, rank {rank} of {len(scores)}"


def _plain(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
