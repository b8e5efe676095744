"""What a strategy is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, Literal

from strategies.pictures import Picture
from strategies.settings import Cadence, StrategySettings
from strategies.view import MarketView

CLOSES_ONLY = dict.fromkeys(("open", "high", "low", "caps", "factors"), 0)
WHY = ("why", "reason")  # the keys under which a stock's reasons, or the details, may hold words
NAMES_ONLY = CLOSES_ONLY | {"volume": 0, "sectors": 0}


@dataclass(frozen=True)
class Selection:
    """Either `probabilities`, which Kelly sizes, or `weights`, which stand as they are; or a `hold`.

    It is stored in the ledger, so `reasons`, `details` and `state` hold only what JSON can.
    """

    probabilities: Mapping[str, float] | None = None  # for every stock scored, not only the best
    weights: Mapping[str, float] | None = None
    reasons: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by symbol
    details: Mapping[str, Any] = field(default_factory=dict)  # about the decision as a whole
    fallback: str | None = None  # what failed and what was done instead; shown to the user
    state: Any = None  # the strategy's memory, handed back as `previous.state`
    holding: bool = False

    @classmethod
    def hold(
        cls,
        state: Any = None,
        *,
        reasons: Mapping[str, Mapping[str, Any]] | None = None,
        details: Mapping[str, Any] | None = None,
        fallback: str | None = None,
    ) -> Selection:
        """Trade nothing this time. The last weights stand, and so does the last state if none is given."""
        return cls(
            None, None, {} if reasons is None else reasons, details or {}, fallback, state, holding=True
        )


class Strategy(ABC):
    """Each decision gets a new instance, so `select` depends only on its arguments and the settings."""

    name: ClassVar[str]
    cadence: ClassVar[Cadence] = "monthly"
    universe: ClassVar[str] = "large50"
    aim: ClassVar[Literal["beat", "track"]] = "beat"  # "track": judged by its tracking error to the benchmark
    regime_scaled: ClassVar[bool | None] = None  # None: the regime scales scores, and leaves weights alone
    uses_previous: ClassVar[bool] = False  # it reads `previous` or `view.weights`, so dates run in order
    history: int = 252  # sessions in the view; a property if it depends on the settings
    # Sessions by field of the view, where fewer than `history` do. With 0 it is neither built nor downloaded.
    lookback: ClassVar[Mapping[str, int]] = {}
    Settings: ClassVar[type[StrategySettings]] = StrategySettings

    def __init__(self, settings: Any = None) -> None:
        self.settings: Any = settings or vars(self).get("settings") or self.Settings()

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
        said = (
            table.get(key) for table in (selection.reasons.get(symbol, {}), selection.details) for key in WHY
        )
        return next((words.rstrip(". ") for words in said if isinstance(words, str)), None)

    def symbols(self, selection: Selection) -> set[str]:
        """The stocks that the selection says anything about."""
        return {*(selection.probabilities or ()), *(selection.weights or ()), *selection.reasons}
