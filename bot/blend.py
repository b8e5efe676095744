"""The `strategy` setting, which names built-in strategies and plug-ins with their shares."""

from bot.errors import UsageError
from storage.ledger.decisions import PartDecision
from strategies.base import Selection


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
        shares[name.strip() if is_plugin(name) else name.strip().lower()] = share
    if len(shares) < len(items) or not items:
        raise UsageError("Name each strategy once, such as ensemble or ensemble:0.6,tracker:0.4.")
    if not (all(share > 0 for share in shares.values()) and sum(shares.values()) <= 1 + 1e-9):
        raise UsageError(
            "Each part of a blend needs a positive share, and they may sum to at most 1, "
            "such as ensemble:0.6,tracker:0.4."
        )
    return shares


def is_plugin(text: str) -> bool:
    """Whether a strategy's name, or any in a blend, is a user's `file.py:Class`."""
    return ".py:" in text


def selection_of(part: PartDecision) -> Selection:
    """What one part of a stored decision selected."""
    return Selection(part.probabilities, part.weights, part.reasons, part.details, part.fallback)
