"""Keeps a portfolio's stored judgement up to date."""

import logging
from hashlib import sha256

from bot.decision.decider import Decider
from bot.errors import UsageError
from bot.home import account_kind
from bot.logs import quiet, redact
from bot.research.edge import MIN_SESSIONS
from bot.research.forward import expectation, finding
from bot.research.forward.expectation import Baseline
from bot.research.forward.finding import ExcessReturns
from bot.research.forward.record import Shared, VersionRecord, read_version
from bot.research.judgement import Finding, Judgement, no_expectation, no_finding, present_version
from bot.settings import Settings
from storage.errors import DataError, DataUnavailable
from storage.ledger.database import Ledger
from storage.ledger.records import Portfolio
from strategies.errors import StrategyError

log = logging.getLogger(__name__)

RESTATED = 40  # closes: more than valuation ever does again
FORESEEN = (DataError, DataUnavailable, StrategyError, UsageError, OSError)
GONE = "Its strategy is retired or no longer loads"


def judge_portfolio(
    ledger: Ledger,
    portfolio_id: str,
    settings: Settings,
    decider: Decider | None,
    shared: Shared | None = None,
) -> None:
    """Judges the present version, if anything has changed since the last time. It never raises.

    Without a `decider`, no later close is judged. Portfolios that are given one `shared` share their work.
    """
    try:
        if not settings.dry_run and (portfolio := ledger.portfolio(portfolio_id)):
            with quiet():
                _update(
                    ledger, portfolio, settings.expectation_years, decider, {} if shared is None else shared
                )
    except Exception:
        log.exception("A record could not be judged", extra={"portfolio": portfolio_id})


def _update(
    ledger: Ledger, portfolio: Portfolio, years: int, decider: Decider | None, shared: Shared
) -> None:
    tries = max(sum(len(one.versions) or bool(one.started) for one in ledger.portfolios()), 1)
    last = ledger.last_run(portfolio.id, "rebalance")
    facts = (tries, years, last and last.version, bool(decider), ledger.closes(portfolio.id, RESTATED))
    inputs = sha256(repr(facts).encode()).hexdigest()
    stored = Judgement.read(ledger, portfolio)
    if stored and stored.inputs == inputs:
        return
    version = present_version(portfolio)
    judgement = stored or Judgement(
        format=1,
        version=version,
        inputs="",
        finding=no_finding(
            f"Version {version} has not rebalanced yet." if last else "It has not traded yet."
        ),
        expected=no_expectation("Its backtest has not been run yet."),
        cone=[],
    )
    if record := read_version(ledger, portfolio):
        judgement.finding, is_current = _finding(ledger, portfolio, record, decider, tries, shared)
        judgement.write(ledger, portfolio)  # the backtest may be slow, and the job cut short
        if not (_expect(ledger, portfolio, record, decider, years, shared, judgement) and is_current):
            inputs = ""
    judgement.inputs = inputs
    judgement.write(ledger, portfolio)


def _finding(
    ledger: Ledger,
    portfolio: Portfolio,
    record: VersionRecord,
    decider: Decider | None,
    tries: int,
    shared: Shared,
) -> tuple[Finding, bool]:
    """The verdict, and whether it is all that another try could give."""
    if len(record.closes) < MIN_SESSIONS:
        return finding.too_short(record, tries), True
    why = f"{GONE}."
    if decider:
        try:
            found = finding.gather(
                ledger, record, decider, account_kind(portfolio.account) != "alpaca", shared
            )
        except FORESEEN as error:
            why = redact(str(error))
        else:
            found.write(ledger, portfolio)
            return finding.conclude(found, tries), True
    if not (kept := ExcessReturns.read(ledger, portfolio)):
        return no_finding(f"It cannot be judged. {why}", len(record.closes), tries=tries), not decider
    last = finding.conclude(kept, tries)
    if kept.through < record.closes[-1].day:
        last.sentence += f" Closes after {kept.through} are not judged. {why}"
    return last, not decider


def _expect(
    ledger: Ledger,
    portfolio: Portfolio,
    record: VersionRecord,
    decider: Decider | None,
    years: int,
    shared: Shared,
    judgement: Judgement,
) -> bool:
    """Fills in the expectation. False after an outage; any other failure waits for the next close."""
    baseline, why, is_current = Baseline.read(ledger, portfolio), f"{GONE}.", True
    if not years:
        baseline, why = None, "The setting expectation_years is 0."
    elif not decider and judgement.expected.figures:
        return True  # what it holds now is no strategy's doing
    elif decider and not (baseline and baseline.years == years):
        try:
            baseline = expectation.run_baseline(record, decider, years, shared)
            baseline.write(ledger, portfolio)
        except FORESEEN as error:
            why, is_current = redact(str(error)), not isinstance(error, DataUnavailable)
    if baseline:
        judgement.expected, judgement.cone = (
            expectation.place(baseline, record),
            expectation.cone(baseline, record),
        )
    else:
        judgement.expected, judgement.cone = (
            no_expectation(f"There is no backtest to hold it against. {why}"),
            [],
        )
    return is_current
