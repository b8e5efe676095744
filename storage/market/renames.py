"""Ticker changes, so that a company is one position and one history under either name."""

RENAMES = {"FB": "META", "BK": "BNY"}


def spellings(symbol: str) -> tuple[str, ...]:
    """Every name of the company, `symbol` first."""
    return _SPELLINGS.get(symbol) or (symbol,)


_SPELLINGS = {a: (a, b) for pair in RENAMES.items() for a, b in (pair, pair[::-1])}
