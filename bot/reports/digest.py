"""The weekly digest: one notice about all of a home's portfolios. Imports no pandas."""

from datetime import date, datetime, time, timedelta

from msgspec.structs import replace

from bot.alerts import Alerts
from bot.formats import percent
from bot.home import REPLAY_ACCOUNT, account_kind
from bot.reports.standing import NEW_YORK
from bot.research.judgement import read_judgement
from storage.ledger.database import Ledger
from storage.ledger.records import Equity, Notice, Portfolio

SATURDAY, SENT_FROM = 5, time(8)  # by then Friday's close has been valued and judged
LAST_SENT = "digest/week"
RECENT_CLOSES = 12  # the week, the close before it, and those since
PLACES = {"within": "as its backtest", "above": "above what its backtest", "below": "below what its backtest"}


def post_digest(ledger: Ledger, now: datetime) -> Notice | None:
    """Adds the digest of the last finished week to the outbox, unless it is there or nothing traded live."""
    monday = _last_week(now)
    if ledger.documents(LAST_SENT).get(LAST_SENT, "") >= str(monday):
        return None
    portfolios = [portfolio for portfolio in ledger.named().values() if _was_live(portfolio, monday)]
    if not portfolios:
        return None
    alerts = ledger.active_alerts()
    lines = [_line(ledger, portfolio, monday, alerts) for portfolio in portfolios]
    if common := [alert.title for alert in alerts if alert.portfolio is None]:
        lines.append(f"Alerts for all: {'; '.join(common)}.")
    notice = Alerts(ledger, now).notice("info", f"The week of {monday}", "\n".join(lines))
    # The week is its id, so a crash between these two writes makes no second notice.
    ledger.commit(notice := replace(notice, id=f"digest-{monday}"))
    ledger.put_documents({LAST_SENT: str(monday)})
    return notice


def _last_week(now: datetime) -> date:
    """The Monday of the last week whose digest is due."""
    local = now.astimezone(NEW_YORK)
    is_due = (local.weekday(), local.time()) >= (SATURDAY, SENT_FROM)
    return local.date() - timedelta(days=local.weekday() + (0 if is_due else 7))


def _was_live(portfolio: Portfolio, monday: date) -> bool:
    return (
        account_kind(portfolio.account) != REPLAY_ACCOUNT
        and (portfolio.started or date.max) < monday + timedelta(days=SATURDAY)
        and (portfolio.retired or date.max) >= monday
    )


def _line(ledger: Ledger, portfolio: Portfolio, monday: date, alerts: list[Notice]) -> str:
    judged = read_judgement(ledger, portfolio)
    sentences = [
        _returns(portfolio, ledger.closes(portfolio.id, RECENT_CLOSES), monday),
        f"Verdict: {judged['verdict_label']}.",
    ]
    if place := PLACES.get(judged["expected"]["status"]):
        sentences.append(f"Its return is {place} led you to expect.")
    if portfolio.retired:
        sentences.append(f"Retired on {portfolio.retired}.")
    elif ledger.pause(portfolio.id):
        sentences.append("It is paused.")
    elif portfolio.next_rebalance:
        sentences.append(f"Next rebalance: {portfolio.next_rebalance.astimezone(NEW_YORK).date()}.")
    if own := [alert.title for alert in alerts if alert.portfolio == portfolio.id]:
        sentences.append(f"Alerts: {'; '.join(own)}.")
    return f"{portfolio.name}: {' '.join(sentences)}"


def _returns(portfolio: Portfolio, closes: list[Equity], monday: date) -> str:
    """With dividends, and dated: an outage may have left the week short of closes."""
    week = [close for close in closes if monday <= close.day < monday + timedelta(days=SATURDAY)]
    if not week:
        return "No close was recorded that week."
    last, before = week[-1], next((close for close in reversed(closes) if close.day < monday), None)
    ours, theirs = (before.total_growth, before.benchmark) if before else (1.0, 1.0)

    def against(base: float | None) -> str:
        if not (base and last.benchmark):
            return ""
        return f" ({portfolio.benchmark or 'benchmark'} {percent(last.benchmark / base - 1, signed=True)})"

    return (
        f"{percent(last.total_growth / ours - 1 if ours else None, signed=True)}{against(theirs)} in the "
        f"week to {last.day}, and {percent(last.total_growth - 1, signed=True)}{against(1.0)} since "
        f"{portfolio.started}."
    )
