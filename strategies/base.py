"""What a strategy is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, Literal

from strategies.pictures import Picture
from strategies.settings import StrategySettings
from strategies.view import MarketView

Cadence = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]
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
    # Sessions by field of the view, where fewer than `history` do. With 0 it is neither built nor downloaded.
    lookback: ClassVar[Mapping[str, int]] = {}
    Settings: ClassVar[type[StrategySettings]] = StrategySettings

    def __init__(self, settings: Any = None) -> None:
        self.settings = settings or self.Settings()

    @abstractmethod
    def select(self, view: MarketView, previous: Selection | None) -> Selection: ...

    def pictures(self, selections: Sequence[tuple[date, Selection]]) -> list[Picture]:
        """What a tear sheet draws of a backtest's selections, each given with its `as_of`, oldest first."""
        return []


class Explanation:
    """Puts a stored selection into words. It stands apart from the strategy, so that it imports no maths."""

    passed_over: ClassVar[str | None] = "the strategy passed it over"  # why a member may be missing from one

    def why(self, symbol: str, selection: Selection) -> str | None:
        """Why the stock got a weight, or none, as a clause."""
        return None

    def symbols(self, selection: Selection) -> set[str]:
        """The stocks that the selection says anything about."""
        return {*(selection.probabilities or ()), *(selection.weights or ()), *selection.reasons}
