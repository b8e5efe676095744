"""The `strategy` setting, which names built-in strategies and plug-ins with their shares."""

from collections.abc import Collection
from numbers import Real
from typing import Any

from bot.errors import UsageError
from bot.given import Given


def parse_blend(text: str) -> dict[str, float]:
    """`ensemble:0.6,tracker:0.4` as shares by name. Shares that sum below 1 leave the rest in cash."""
    items = split_shares(text)
    shares = {name if is_plugin(name) else name.lower(): share for name, share in items}
    if len(shares) < len(items) or not items:
        raise UsageError("Name each strategy once, such as ensemble or ensemble:0.6,tracker:0.4.")
    check_shares(shares.values())
    return shares


def check_shares(shares: Collection[Any]) -> None:
    positive = shares and all(isinstance(share, Real) and float(share) > 0 for share in shares)
    if not (positive and sum(shares) <= 1 + 1e-9):
        raise UsageError(
            "Each part of a blend needs a positive share, and they may sum to at most 1, "
            "such as ensemble:0.6,tracker:0.4."
        )


def split_shares(text: str) -> list[tuple[str, float]]:
    """The names in `a:0.6,b:40%`, each with its share, which is 1 where none is written."""
    pairs = []
    for item in filter(None, map(str.strip, text.split(","))):
        name, _, tail = item.rpartition(":")
        try:
            pairs.append((name.strip(), parse_fraction(tail)))
        except ValueError:
            pairs.append((item, 1.0))
    return pairs


def parse_fraction(text: str) -> float:
    """`0.05` or `5%`. Raises ValueError."""
    number = text.strip().removesuffix("%")
    return float(number) / (100 if "%" in text else 1)


def is_plugin(strategy: object) -> bool:
    """Whether a strategy, or any in a blend, is the user's: a `file.py:Class`, a class or an instance."""
    return isinstance(strategy, Given) or ".py:" in str(strategy)
