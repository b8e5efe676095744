from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """Bad usage, settings or input. The message names the cause and the remedy."""


def did_you_mean(word: str, known: Iterable[str], shown: str = "{}") -> str:
    """A sentence that suggests the nearest known word, or nothing."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {shown.format(nearest[0])}?" if nearest else ""
