"""From what the strategies selected to the portfolio's targets. Each stage maps targets to targets.

The last stage, `band`, needs the prices of the trade, so the planner applies it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from bot.settings import Settings
from storage.ledger.decisions import Decision, PartDecision

Targets = dict[str, float]
Stages = dict[str, Targets]  # by the name of the stage's setting
LEAST_REMAINDER = 0.002


def blend(parts: Iterable[PartDecision]) -> Targets:
    """The parts' targets, summed by their shares."""
    targets: Targets = {}
    for part in parts:
        for symbol, weight in part.targets.items():
            targets[symbol] = targets.get(symbol, 0.0) + part.share * weight
    return targets


class Turn(NamedTuple):
    """Which tranche decides now, and the earlier decisions that bear on it."""

    tranche: int
    last: Decision | None
    own: Decision | None  # this tranche's last
    others: list[Decision]  # each other tranche's last, unless another strategy made it


def next_turn(decisions: Sequence[Decision], count: int, names: Set[str]) -> Turn:
    """The `count` tranches take turns. `names` are those of the strategy's parts."""
    last = decisions[-1] if decisions else None
    tranche = (last.tranche + 1) % count if last else 0
    latest = {decision.tranche % count: decision for decision in decisions}
    own = latest.pop(tranche, None)
    others = [other for other in latest.values() if {part.name for part in other.parts} == names]
    return Turn(tranche, last, own, others)


def run_stages(
    selected: Targets, settings: Settings, turn: Turn, frozen: Collection[str], banned: Collection[str]
) -> tuple[Targets, Stages]:
    """The final targets; and, if any stage is on, the targets as selected and after each."""
    targets, stages = selected, {}
    if settings.trade_fraction < 1:
        before = tranche_targets(turn.own) if turn.own else targets
        targets = stages["trade_fraction"] = part_way(targets, before, settings.trade_fraction, frozen)
    if settings.tranches > 1:
        targets = stages["tranches"] = mean_of_tranches(targets, turn.others, frozen)
    if banned:
        targets = stages["exclude"] = without(targets, banned)
    return dict(targets), {"selection": selected, **stages} if stages else {}


def standing(turn: Turn, banned: Collection[str]) -> tuple[Targets, Stages]:
    """After a hold, the portfolio's last targets stand, and so do the tranche's last stages."""
    if not turn.last:
        return {}, {}
    return without(turn.last.targets, banned), (turn.own or turn.last).stages


def tranche_targets(decision: Decision) -> Targets:
    """What the decision's own tranche wanted, before the mean."""
    if "tranches" not in decision.stages:
        return decision.targets
    return decision.stages.get("trade_fraction", decision.stages["selection"])


def mean_of_tranches(targets: Targets, others: Sequence[Decision], frozen: Collection[str]) -> Targets:
    """A tranche that passed a stock over for want of data has no say in that stock."""
    tranches = [(targets, frozen), *((tranche_targets(other), other.excluded) for other in others)]
    mean = {}
    for symbol in sorted(set().union(*(weights for weights, _ in tranches))):
        said = [w.get(symbol, 0.0) for w, unjudged in tranches if symbol in w or symbol not in unjudged]
        mean[symbol] = sum(said) / len(said)
    return mean


def part_way(
    targets: Targets, last: Mapping[str, float], fraction: float, frozen: Collection[str]
) -> Targets:
    """`fraction` of the way from the last targets. A stock that could not be judged keeps its last one."""
    moved = {}
    for symbol in sorted({*targets, *last}):
        old, new = last.get(symbol, 0.0), targets.get(symbol, 0.0)
        weight = old if symbol in frozen and not new else old + fraction * (new - old)
        if new or weight >= LEAST_REMAINDER:
            moved[symbol] = weight
    return moved


def without(targets: Targets, symbols: Collection[str]) -> Targets:
    """Their weight stays in cash."""
    return {symbol: weight for symbol, weight in targets.items() if symbol not in symbols}
