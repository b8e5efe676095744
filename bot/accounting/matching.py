"""The broker, the vendor and an earlier guess may each tell of one action, by another name and day."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from bot.accounting.basis import SAME_EVENT
from broker.base import CorporateAction

WINDOW = timedelta(days=45)  # about the sessions that are open to correction


def is_same_event(action: CorporateAction, other: CorporateAction, listed: Sequence[CorporateAction]) -> bool:
    """A split beside a spin-off is the vendor's name for it, unless the broker has `listed` both."""
    if not action.ratio or not other.ratio:  # a stock goes only once, but it may split on its last day
        return not action.ratio and not other.ratio and abs(action.day - other.day) <= WINDOW
    if action.new_symbol != other.new_symbol and (action in listed or action.kind == other.kind):
        return False
    return abs(action.day - other.day) <= SAME_EVENT


def replaces(listing: CorporateAction, guess: CorporateAction) -> bool:
    """A split that was inferred is dated as late as it can be, and gives way to news of the same event."""
    if not -SAME_EVENT <= guess.day - listing.day <= WINDOW:
        return False
    if listing.kind == "spin_off":
        return guess.ratio > 1
    return abs(listing.ratio - guess.ratio) <= guess.ratio / 100


def with_adjustment(
    action: CorporateAction,
    earlier: Sequence[CorporateAction],
    vendors: Sequence[CorporateAction],
    guesses: Sequence[CorporateAction],
    listed: Sequence[CorporateAction],
) -> CorporateAction:
    """A spin-off, with the ratio of the split that the vendor, or a guess from its prices, took it for."""
    if action.kind != "spin_off":
        return action
    told = [v for v in vendors if abs(v.day - action.day) <= SAME_EVENT and v not in listed]
    before = [a for a in earlier if a.key == action.key]
    guessed = [] if before else [guess for guess in guesses if replaces(action, guess)]
    ratios = [*(v.ratio for v in told), *(a.adjustment for a in before), *(g.ratio for g in guessed)]
    return replace(action, adjustment=next((float(ratio) for ratio in ratios if ratio), None))
