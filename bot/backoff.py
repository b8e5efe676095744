"""How long to wait before trying again."""


def back_off(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after that many failures in a row."""
    return min(first * 2 ** min(failures - 1, 30), longest)
