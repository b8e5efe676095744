"""The daemon's other job: alerts for failed jobs, the dashboard, notices, the backup and the heartbeat.

It runs apart from trading, so that neither can hold up the other, and it imports no pandas.
"""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from bot.alerts import Alerts
from bot.ledger import has_several, open_ledger
from bot.logs import redact
from bot.notify.channels import NotDelivered, open_channels, request
from bot.notify.delivery import deliver
from bot.notify.messages import Message
from bot.reports import standing
from bot.reports.dashboard import write_dashboard
from bot.reports.digest import post_digest
from bot.reports.status import Status, declared_in, read_status, read_statuses
from bot.service.state import PAGE, is_good
from bot.service.upkeep import back_up_rebalance
from bot.settings import Settings
from storage.errors import LedgerError
from storage.ledger.database import Ledger
from storage.ledger.outbox import Outbox
from storage.ledger.records import MAIN

log = logging.getLogger(__name__)

FAILING, WORKING = "The daemon's job is failing", "The daemon is working again"
ADVICE = "It keeps trying. Run `kellybot doctor`, and see the log."


def report(settings: Settings, trade: dict[str, Any], told: list[str], ping: bool) -> dict[str, Any]:
    """`trade` is the trading job's last result. `told` names the channels alerted around the ledger."""
    fault = trade["detail"] if trade["status"] == "failed" else None
    daemon = trade | {"dry_run": settings.dry_run}
    try:
        with open_ledger(settings) as ledger:
            outbox, names = Outbox(ledger), [channel.name for channel in open_channels(settings)]
            outbox.enrol(names)
            alerts, failing = Alerts(ledger, datetime.now(UTC)), _failing(outbox, names)
            if fault and not told:
                ledger.commit(*alerts.open("job", FAILING, f"{fault} {ADVICE}"))
            declared = declared_in(settings)
            draw = partial(
                write_dashboard,
                settings.home / PAGE,
                ledger,
                declared=declared,
                daemon=daemon,
                channels=names,
            )
            try:
                if recovered := trade["status"] not in ("failed", "starting", "busy"):
                    ledger.commit(*alerts.resolve("job", None if told else WORKING))
                _review(ledger)
                drawn = draw()
                back_up_rebalance(settings, ledger)
                if recovered and told:  # only now has all that could have been the fault worked
                    ledger.commit(alerts.notice("recovery", WORKING))
                    told = []
            finally:
                wait = deliver(settings, ledger)
            if _failing(outbox, names) != failing:
                drawn = draw()
            statuses = read_statuses(ledger, declared)
            figures = _figures(settings, ledger, statuses) | {"notices_pending": _pending(outbox, names)}
    except (LedgerError, OSError) as error:
        detail = redact(str(error))
        failure = {"status": "failed", "detail": detail}
        with suppress(OSError):
            failure["drawn"] = write_dashboard(settings.home / PAGE, None, daemon=daemon | failure)
        return failure | {"told": _tell(settings, fault or detail, told)}
    pinged = ping and is_good(trade) and _ping(settings)
    return {
        "status": "ok",
        "wait": wait,
        "told": told,
        "figures": figures,
        "pinged": pinged,
        "drawn": drawn,
        "under_way": _under_way(statuses),
    }


def _review(ledger: Ledger) -> None:
    """Writes the notices that no trade brings about: for old prices, and the weekly digest.

    They go by the broker's clock as it was last read, since the host's need not agree with it.
    """
    looks = []
    for portfolio in ledger.named().values():
        status = read_status(ledger, portfolio.id)
        if status["account"] and not standing.is_replay(status):
            looks.append(status["updated"])
            _watch_prices(ledger, status, Alerts(ledger, status["updated"], portfolio.id))
    if looks:
        post_digest(ledger, max(looks))


def _watch_prices(ledger: Ledger, status: Status, alerts: Alerts) -> None:
    """Data that has stopped growing fails no download, so nothing else would raise an alert."""
    if not status["stale"]:
        ledger.commit(*alerts.resolve(standing.STALE, "The prices are up to date again"))
    elif not alerts.keys("outage:"):
        remark = standing.old_prices(status)
        ledger.commit(*alerts.open(standing.STALE, remark.title, remark.text))


def _under_way(statuses: dict[str, Status]) -> str:
    """What is being traded now, for /healthz."""
    remarks = {name: standing.progress(s) for name, s in statuses.items() if standing.is_trading(s)}
    return " ".join(f"{name}: {remark.title}. {remark.text}" for name, remark in remarks.items())


def _tell(settings: Settings, fault: str, told: list[str]) -> list[str]:
    """With no outbox to remember it, the supervisor keeps the list of who has had this alert."""
    for channel in open_channels(settings):
        if channel.name not in told:
            with suppress(NotDelivered):
                channel.send(Message(f"Kellybot alert: {FAILING}", [fault, ADVICE]))
                told = [*told, channel.name]
    return told


def _ping(settings: Settings) -> bool:
    if settings.heartbeat_url:
        try:
            request("GET", settings.heartbeat_url.get_secret_value())
        except NotDelivered as error:
            log.warning("The heartbeat was not delivered", extra={"detail": str(error)})
            return False
    return True


def _failing(outbox: Outbox, names: list[str]) -> set[str]:
    return {name for name, state in outbox.channels().items() if state.error and name in names}


def _pending(outbox: Outbox, names: list[str]) -> int:
    states = outbox.channels()
    return sum(len(outbox.pending(states[name])) for name in names)


def _figures(settings: Settings, ledger: Ledger, statuses: dict[str, Status]) -> dict[str, Any]:
    """For /metrics. Those of `main` alone carry no label."""
    figures = {name: _gauges(status) for name, status in statuses.items()}
    return {"portfolios": figures} if has_several(ledger, settings) else figures[MAIN]


def _gauges(status: Status) -> dict[str, float | None]:
    return {
        "next_rebalance_timestamp_seconds": status["next_rebalance"] and status["next_rebalance"].timestamp(),
        "equity_dollars": status.get("equity"),
        "cash_dollars": status.get("cash"),
        "return_ratio": status.get("return_with_dividends"),
        "benchmark_return_ratio": status.get("benchmark_return"),
        "drawdown_ratio": status.get("drawdown"),
        "holdings": len(status["holdings"]),
        "alerts": len(status["alerts"]),
        "paused": bool(status["paused"]),
    }
