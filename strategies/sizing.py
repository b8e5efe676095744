"""From probabilities to weights: fractional Kelly, then the cap, then the regime's scale."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Stake:
    """One pick's weight after each step."""

    kelly: float
    fitted: float  # scaled so that the stakes sum to at most 1, or to exactly 1 if fully invested
    capped: float
    weight: float


def size(
    probabilities: Mapping[str, float],
    *,
    top_n: int,
    fraction: float,
    cap: float,
    fully_invested: bool,
    scale: float,
) -> dict[str, Stake]:
    """Stakes for the `top_n` likeliest winners, best first. Whatever is not staked stays cash."""
    ranked = sorted(probabilities.items(), key=lambda item: (-item[1], item[0]))[:top_n]
    kelly = {symbol: stake for symbol, p in ranked if (stake := fraction * (2 * p - 1)) > 0}
    total = sum(kelly.values())
    divisor = total if fully_invested else max(total, 1.0)
    fitted = {symbol: stake / divisor for symbol, stake in kelly.items()}
    capped = spread_excess(fitted, cap) if fully_invested else {s: min(w, cap) for s, w in fitted.items()}
    return {s: Stake(kelly[s], fitted[s], capped[s], capped[s] * scale) for s in kelly}


def spread_excess(weights: Mapping[str, float], cap: float) -> dict[str, float]:
    """Cap positive weights, sharing the excess among the others in proportion while they have room."""
    budget, capped = sum(weights.values()), {}
    largest_first = sorted(weights, key=lambda symbol: -weights[symbol])
    for rank, symbol in enumerate(largest_first):
        rest = sum(weights[other] for other in largest_first[rank:])
        capped[symbol] = min(cap, max(budget, 0.0) * weights[symbol] / rest)
        budget -= capped[symbol]
    return capped
