"""What was last concluded about a live record, as the ledger keeps it. Imports neither pandas nor NumPy."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from bot.home import REPLAY_ACCOUNT, account_kind
from storage.ledger.database import Ledger
from storage.ledger.records import Portfolio

REPLAY = "This is a replay, and no forward evidence: the strategy may have been chosen knowing these dates."
UNJUDGED = "This record has not been judged yet."
NOT_RUN = (
    "Its backtest has not been run yet: the daemon runs it, as does a replay that sets expectation_years."
)


class Stored(BaseModel):
    """A document about one version of a portfolio. It can be worked out again, so no format is migrated."""

    format: Literal[1]
    version: int

    @classmethod
    def read(cls, ledger: Ledger, portfolio: Portfolio) -> Self | None:
        """None unless there is one of this format, about the portfolio's present version."""
        key = cls._key(portfolio)
        try:
            found = cls.model_validate_json(ledger.documents(key).get(key, ""))
        except ValidationError:
            return None
        return found if found.version == present_version(portfolio) else None

    def write(self, ledger: Ledger, portfolio: Portfolio) -> None:
        ledger.put_documents({self._key(portfolio): self.model_dump_json()})

    @classmethod
    def _key(cls, portfolio: Portfolio) -> str:
        return f"forward/{cls.__name__.lower()}/{portfolio.id}"


class Finding(BaseModel):
    """The forward verdict. Edges and tracking errors are yearly."""

    verdict: Literal["too_short", "luck", "edge", "worse"]
    label: str
    sentence: str
    edge: dict[str, float] | None  # value, low and high
    detectable_edge: float | None  # the least that a record so long and noisy shows four times in five
    aim: str | None
    tracking: dict[str, float] | None  # error and control_error
    sessions: int
    through: date | None
    tries: int  # the portfolios and versions among which the 5% chance of an error is divided


class Placing(BaseModel):
    """A live figure among the backtest's windows, nine in ten of which lie from `low` to `high`."""

    value: float
    low: float
    median: float
    high: float
    percentile: float  # from 0 to 1


class Expected(BaseModel):
    status: Literal["within", "above", "below", "unknown"]  # of the return
    sentence: str
    start: date | None  # of the backtest
    end: date | None
    figures: dict[str, Placing]  # return, and after a month volatility, drawdown and turnover


class ConePoint(BaseModel):
    """The 90% band of the portfolio's return since it began, with dividends, at one close."""

    day: date
    low: float
    median: float
    high: float


class Judgement(Stored):
    finding: Finding
    finding_inputs: str  # a digest of all that it rests on; empty if the next call should try again
    expected: Expected
    expected_inputs: str
    cone: list[ConePoint]


def present_version(portfolio: Portfolio) -> int:
    return portfolio.versions[-1].number if portfolio.versions else 1


def no_finding(why: str, sessions: int = 0, through: date | None = None, tries: int = 1) -> Finding:
    return Finding(
        verdict="too_short",
        label="Too short to judge",
        sentence=why,
        edge=None,
        detectable_edge=None,
        aim=None,
        tracking=None,
        sessions=sessions,
        through=through,
        tries=tries,
    )


def no_expectation(why: str) -> Expected:
    return Expected(status="unknown", sentence=why, start=None, end=None, figures={})


def read_judgement(ledger: Ledger, portfolio: Portfolio) -> dict[str, Any]:
    """The keys that `status --json` gains. All are there even before the first judgement."""
    stored = Judgement.read(ledger, portfolio)
    finding = stored.finding if stored else no_finding(UNJUDGED)
    expected = stored.expected if stored else no_expectation(NOT_RUN)
    is_replay = account_kind(portfolio.account) == REPLAY_ACCOUNT
    version = f"Version {present_version(portfolio)}: " if present_version(portfolio) > 1 else ""
    return {
        "verdict": finding.verdict,
        "verdict_label": f"{finding.label} (replay)" if is_replay else finding.label,
        "verdict_sentence": version + (f"{finding.sentence} {REPLAY}" if is_replay else finding.sentence),
        "forward_evidence": not is_replay,
        "edge": finding.edge,
        "detectable_edge": finding.detectable_edge,
        "judged": finding.model_dump(include={"aim", "tracking", "sessions", "through", "tries"}),
        "expected": expected.model_dump(exclude={"figures"})
        | {name: placing.model_dump() for name, placing in expected.figures.items()},
    }


def read_cone(ledger: Ledger, portfolio: Portfolio) -> list[ConePoint]:
    """From the present version's start to a quarter past the last close. Empty if nothing is expected."""
    stored = Judgement.read(ledger, portfolio)
    return stored.cone if stored else []
