"""What a strategy is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from strategies.settings import StrategySettings
from strategies.view import MarketView

Cadence = Literal["monthly", "weekly"]
CLOSES_ONLY = dict.fromkeys(("open", "high", "low", "caps", "factors"), 0)
NAMES_ONLY = CLOSES_ONLY | {"volume": 0, "sectors": 0}


@dataclass(frozen=True)
class Selection:
    """Either `probabilities`, which Kelly sizes, or `weights`, which stand as they are.

    It is stored in the ledger, so `reasons` and `details` hold only what JSON can.
    """

    probabilities: Mapping[str, float] | None = None  # for every stock scored, not only the best
    weights: Mapping[str, float] | None = None
    reasons: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by symbol
    details: Mapping[str, Any] = field(default_factory=dict)  # about the decision as a whole
    fallback: str | None = None  # what failed and what was done instead; shown to the user


class Strategy(ABC):
    """`select` must depend only on its arguments and the settings: it may run on several threads."""

    name: ClassVar[str]
    cadence: ClassVar[Cadence] = "monthly"
    universe: ClassVar[str] = "large50"
    regime_scaled: ClassVar[bool] = True
    uses_previous: ClassVar[bool] = False  # if not, `previous` is None and dates run in parallel
    history: int = 252  # sessions in the view
    # Fields of the view that need fewer sessions, or with 0 may stay empty. It only saves time and memory.
    brief: ClassVar[Mapping[str, int]] = {}
    Settings: ClassVar[type[StrategySettings]] = StrategySettings

    def __init__(self, settings: Any = None) -> None:
        self.settings = settings or self.Settings()

    @abstractmethod
    def select(self, view: MarketView, previous: Selection | None) -> Selection: ...
