from dataclasses import dataclass
from typing import Literal

from storage.ledger.records import Run

Status = Literal[
    "working", "done", "planned", "not_due", "market_closed", "paused", "partial", "deferred", "halted"
]


@dataclass(frozen=True)
class Outcome:
    """What one call to the trader came to. "working" means: call again soon."""

    status: Status
    detail: str = ""
    run: Run | None = None

    @property
    def needs_attention(self) -> bool:
        return self.status in ("partial", "deferred", "halted")
