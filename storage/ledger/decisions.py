"""What the journal keeps of a decision."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any


@dataclass(slots=True)
class PartDecision:
    """What one strategy selected, and the weights that came of it, before its share of a blend."""

    name: str
    share: float
    scale: float
    targets: dict[str, float]
    probabilities: dict[str, float] | None = None
    weights: dict[str, float] | None = None
    stakes: dict[str, dict[str, float]] = field(default_factory=dict)  # each step of Kelly sizing
    reasons: dict[str, dict[str, Any]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    fallback: str | None = None
    hold: bool = False  # it asked for no trade this time
    state: Any = None  # the strategy's memory, as JSON values


@dataclass(slots=True)
class Decision:
    as_of: date
    regime: str | None  # None if SPY's history is too short and no strategy needs it
    regime_probabilities: dict[str, float]
    parts: list[PartDecision]
    targets: dict[str, float]
    excluded: dict[str, str]  # members with bad data, and why
    warnings: dict[str, str]
    members: int
    priced: int  # members with sound data
    data_hash: str
    run_id: str = ""
    hold: bool = False  # trade nothing
    tranche: int = 0
    stages: dict[str, dict[str, float]] = field(default_factory=dict)  # the targets after each, in order
