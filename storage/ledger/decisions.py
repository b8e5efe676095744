"""What the journal keeps of a decision."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from msgspec import Struct, structs
from pydantic_core import to_json


def dump_json(value: Any) -> str:
    """NumPy's numbers and arrays are welcome in a strategy's reasons; NaN becomes null."""
    return to_json(value, inf_nan_mode="null", fallback=_plain).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        return structs.asdict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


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
    hold: bool = False  # it asked for no trade, so its targets, weights and scores are its last ones
    state: Any = None  # the strategy's memory, as JSON values


@dataclass
class Decision:
    as_of: date
    regime: str | None  # None if SPY's history is too short and no strategy needs it
    regime_probabilities: dict[str, float]
    parts: list[PartDecision]
    targets: dict[str, float]
    excluded: dict[str, str]  # what is neither bought nor sold, and why: bad data, mostly
    warnings: dict[str, str]
    members: int
    priced: int  # members with sound data
    data_hash: str
    run_id: str = ""
    hold: bool = False  # trade nothing
    tranche: int = 0
    stages: dict[str, dict[str, float]] = field(default_factory=dict)  # the targets after each, in order


def _deferred(name: str) -> property:
    """A field that may be given a function in place of its value."""

    def read(decision: Decision) -> Any:
        value = vars(decision)[name]
        return value() if callable(value) else value

    return property(read, lambda decision, value: vars(decision).update({name: value}))


# A backtest works these out only if something reads them.
for _name in ("regime", "regime_probabilities", "data_hash"):
    setattr(Decision, _name, _deferred(_name))
