"""Keeps a portfolio's stored judgement up to date."""

import logging
from hashlib import sha256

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
from storage.errors import DataError, DataUnavailable
from storage.ledger.database import Ledger
from storage.ledger.records import Portfolio
from strategies.errors import StrategyError

log = logging.getLogger(__name__)

RESTATED = 40  # closes: more than valuation ever does again
FORESEEN = (DataError, DataUnavailable, StrategyError, UsageError, OSError)
GONE = "The strategy that made this record has been changed or retired, or no longer loads."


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

    def update(self, years: int, expect: bool) -> None:
        ledger, portfolio = self.ledger, self.portfolio
        closes, version = ledger.closes(portfolio.id, RESTATED), self.last_run and self.last_run.version
        inputs = sha256(repr((closes, version, self.tries, years, expect, bool(self.decider))).encode())
        judgement = Judgement.read(ledger, portfolio) or Judgement(
            format=1,
            version=present_version(portfolio),
            inputs="",
            finding=no_finding("It has not rebalanced yet.", tries=self.tries),
            expected=no_expectation(NOT_RUN),
            cone=[],
        )
        if judgement.inputs == inputs.hexdigest():
            return
        if record := read_version(ledger, portfolio):
            judgement.finding = self._finding(record)
            judgement.write(ledger, portfolio)  # the backtest may be slow, and the job cut short
            if self.decider or not judgement.expected.figures:  # later closes are no strategy's doing
                baseline = self._baseline(record, years, expect)
                if isinstance(baseline, str):
                    judgement.expected, judgement.cone = no_expectation(baseline), []
                else:
                    judgement.expected, judgement.cone = place(baseline, record), cone(baseline, record)
        judgement.inputs = "" if self.retry else inputs.hexdigest()
        judgement.write(ledger, portfolio)

    def _finding(self, record: VersionRecord) -> Finding:
        if len(record.closes) < MIN_SESSIONS:
            return too_short(record, self.tries)
        why, simulated = GONE, account_kind(self.portfolio.account) != "alpaca"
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
        kept, why = Baseline.read(self.ledger, self.portfolio), GONE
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
