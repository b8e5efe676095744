"""The dashboard: one self-contained page, drawn from the ledger alone. Imports no pandas."""

from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bot.cli.views import ACCOUNTS
from bot.reports.dashboard_charts import drawdown_chart, growth_chart, regime_chart
from bot.reports.page import write_page
from bot.reports.picks import why
from bot.status import describe_run, read_status
from storage.ledger.database import Ledger
from storage.ledger.outbox import Outbox
from storage.ledger.tables import RunRow
from storage.market.calendar import NEW_YORK

RECENT = 8  # runs, and notices
EMPTY: dict[str, Any] = {"account": None, "paused": None, "alerts": [], "holdings": []}


def write_dashboard(
    path: Path,
    ledger: Ledger | None,
    *,
    daemon: dict[str, Any] | None = None,
    channels: Collection[str] = (),
    caption: str | None = None,
) -> None:
    """`daemon` is the trading job's last result. With no `ledger`, the page shows only that."""
    context = {"status": EMPTY, "holdings": [], "runs": [], "notices": [], "failing": [], "charts": {}}
    write_page(
        path,
        "dashboard.html",
        **(context | _read(ledger, channels) if ledger else context),
        readable=ledger is not None,
        accounts=ACCOUNTS,
        daemon=daemon,
        next_run=daemon and _next_run(daemon),
        caption=caption,
        drawn=datetime.now(UTC),
        new_york=lambda moment: f"{moment.astimezone(NEW_YORK):%Y-%m-%d %H:%M}",
    )


def _read(ledger: Ledger, channels: Collection[str]) -> dict[str, Any]:
    status = read_status(ledger)
    account = status["account"]
    runs = ledger.runs((RunRow.account == account) | RunRow.dry_run if account else RunRow.dry_run)
    rebalances = [run for run in runs if run.kind == "rebalance" and not run.dry_run]
    # Until something is traded, the dry runs are all there is to show.
    shown = rebalances or [run for run in runs if run.dry_run]
    decisions = [found for run in shown if (found := ledger.decision(run.id, scores=run is shown[-1]))]
    rows = ledger.equity(account) if account else []
    charts = {"growth": growth_chart(rows), "drawdown": drawdown_chart(rows)} if rows else {}
    if any(decision.regime for decision in decisions):
        charts["regime"] = regime_chart(decisions)

    held = {holding["symbol"]: holding for holding in status["holdings"]}
    targets = {symbol: weight for symbol, weight in shown[-1].targets.items() if weight} if shown else {}
    holdings = [
        {"symbol": symbol, "quantity": None, "value": None, "weight": 0.0}
        | held.get(symbol, {})
        | {"target": targets.get(symbol, 0.0), "why": why(decisions[-1], symbol) if decisions else ""}
        for symbol in dict.fromkeys([*held, *sorted(targets, key=lambda symbol: -targets[symbol])])
    ]
    return {
        "status": status,
        "charts": charts,
        "holdings": holdings,
        "runs": [
            describe_run(run, ledger.decision(run.id, scores=False), ledger.orders(run.id))
            for run in reversed(runs[-RECENT:])
        ],
        "notices": ledger.notices()[: -RECENT - 1 : -1],
        "failing": [s for s in Outbox(ledger).channels().values() if s.error and s.name in channels],
    }


def _next_run(daemon: dict[str, Any]) -> datetime | None:
    if daemon.get("retry_at"):
        return datetime.fromtimestamp(daemon["retry_at"], UTC)
    return datetime.fromisoformat(daemon["next_run"]) if daemon.get("next_run") else None
