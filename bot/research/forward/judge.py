"""Keeps a portfolio's stored judgement up to date."""

import logging
from functools import cached_property
from hashlib import sha256

from msgspec.structs import replace

from bot.decision.decider import Decider
from bot.errors import UsageError
from bot.home import account_kind
from bot.logs import quiet, redact
from bot.research.edge import MIN_SESSIONS
from bot.research.forward.expectation import Baseline, cone, place, run_baseline
from bot.research.forward.finding import ExcessReturns, conclude, gather, too_short
from bot.research.forward.record import Shared, VersionRecord, read_version
from bot.research.judgement import (
    NOT_RUN,
    Finding,
    Judgement,
    no_expectation,
    no_finding,
    present_version,
)
from bot.settings import Settings
from bot.trading.life import next_version
from storage.errors import DataError, DataUnavailable
from storage.ledger.database import Ledger
from storage.ledger.records import Portfolio
from strategies.errors import StrategyError

log = logging.getLogger(__name__)

RESTATED = 40  # closes: more than valuation ever does again
FORESEEN = (DataError, DataUnavailable, StrategyError, UsageError, OSError)


def judge_portfolio(
    ledger: Ledger,
    portfolio_id: str,
    settings: Settings,
    decider: Decider | None,
    shared: Shared | None = None,
    *,
    expect: bool = True,
) -> None:
    """Judges the present version, if anything has changed since the last time. It never raises.

    Without a `decider`, no later close is judged. Portfolios that are given one `shared` share their work.
    With `expect` off, the expectation's long backtest is left to a later call.
    """
    try:
        if not settings.dry_run and (portfolio := ledger.portfolio(portfolio_id)):
            with quiet():
                judge = _Judge(ledger, portfolio, decider, {} if shared is None else shared)
                judge.update(settings.expectation_years, expect)
    except Exception:
        log.exception("A record could not be judged", extra={"portfolio": portfolio_id})


class _Judge:
    def __init__(self, ledger: Ledger, portfolio: Portfolio, decider: Decider | None, shared: Shared) -> None:
        self.ledger, self.portfolio, self.decider, self.shared = ledger, portfolio, decider, shared
        self.tries = max(sum(len(one.versions) or bool(one.started) for one in ledger.portfolios()), 1)
        self.last_run = ledger.last_run(portfolio.id, "rebalance")
        self.retry = False  # whether something failed that may work before the next close
        self.why_not = "It is retired." if portfolio.retired else "Its strategy was not loaded."
        if decider and self._is_edited(decider):
            self.decider, self.why_not = None, "Its strategy has changed since its last rebalance."

    def _is_edited(self, decider: Decider) -> bool:
        """Whether its next rebalance will begin a new version, so that `decider` did not make this record."""
        if not (last := self.last_run):
            return False
        versions = next_version(self.portfolio, replace(last, **decider.journalled()), last, decider)
        return versions[-1].number != present_version(self.portfolio)

    def update(self, years: int, expect: bool) -> None:
        ledger, portfolio = self.ledger, self.portfolio
        facts = (ledger.closes(portfolio.id, RESTATED), self.last_run and self.last_run.version)
        judgement = Judgement.read(ledger, portfolio) or Judgement(
            format=1,
            version=present_version(portfolio),
            finding=no_finding("It has not rebalanced yet.", tries=self.tries),
            finding_inputs="",
            expected=no_expectation(NOT_RUN),
            expected_inputs="",
            cone=[],
        )
        inputs = _new_inputs(judgement.finding_inputs, (facts, self.tries), bool(self.decider))
        if inputs:
            if self.record:
                judgement.finding = self._finding(self.record)
            judgement.finding_inputs = "" if self.retry else inputs
            judgement.write(ledger, portfolio)
        inputs = _new_inputs(judgement.expected_inputs, (facts, years), bool(self.decider) and expect)
        if inputs:
            # Without its strategy, later closes are held against nothing.
            if self.record and (self.decider or not judgement.expected.figures):
                baseline = self._baseline(self.record, years, expect)
                judgement.expected, judgement.cone = (
                    (no_expectation(baseline), [])
                    if isinstance(baseline, str)
                    else (place(baseline, self.record), cone(baseline, self.record))
                )
            judgement.expected_inputs = "" if self.retry else inputs
            judgement.write(ledger, portfolio)

    @cached_property
    def record(self) -> VersionRecord | None:
        return read_version(self.ledger, self.portfolio)

    def _finding(self, record: VersionRecord) -> Finding:
        if len(record.closes) < MIN_SESSIONS:
            return too_short(record, self.tries)
        why, simulated = self.why_not, account_kind(self.portfolio.account) != "alpaca"
        if self.decider:
            try:
                returns = gather(self.ledger, record, self.decider, simulated, self.shared)
            except FORESEEN as error:
                why, self.retry = redact(str(error)), True
            else:
                returns.write(self.ledger, self.portfolio)
                return conclude(returns, self.tries)
        if not (kept := ExcessReturns.read(self.ledger, self.portfolio)):
            return no_finding(f"It cannot be judged. {why}", len(record.closes), tries=self.tries)
        finding = conclude(kept, self.tries)
        if kept.through < record.closes[-1].day:
            finding.sentence += f" Closes after {kept.through} are not judged. {why}"
        return finding

    def _baseline(self, record: VersionRecord, years: int, expect: bool) -> Baseline | str:
        """The version's backtest, or why there is none."""
        if not years:
            return "No backtest is run, as expectation_years is 0."
        kept, why = Baseline.read(self.ledger, self.portfolio), self.why_not
        if kept and kept.years == years:
            return kept
        if not expect:
            return kept or NOT_RUN
        if self.decider:
            try:
                baseline = run_baseline(record, self.decider, years, self.shared)
            except FORESEEN as error:
                why = redact(str(error))
                self.retry |= isinstance(error, DataUnavailable)
            else:
                baseline.write(self.ledger, self.portfolio)
                return baseline
        return kept or f"There is no backtest to hold it against. {why}"


def _new_inputs(stored: str, facts: object, is_whole: bool) -> str | None:
    """A digest of the facts, or None if the stored result rests on them and this call could add nothing."""
    whole = sha256(repr(facts).encode()).hexdigest()
    inputs = whole if is_whole else f"{whole} in part"
    return None if stored in (whole, inputs) else inputs
