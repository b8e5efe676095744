"""The dashboard: one self-contained page, drawn from the ledger alone. Imports no pandas."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

from bot.reports.page import REGIME_COLOURS, write_page
from bot.reports.status import ACCOUNTS, describe_run, read_status
from bot.reports.why import why_with_facts
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.outbox import Outbox
from storage.ledger.records import Equity
from storage.market.calendar import NEW_YORK

RECENT = 8  # runs, and notices
EMPTY: dict[str, Any] = {"account": None, "paused": None, "alerts": [], "holdings": []}
FEW_DAYS = 8  # fewer get markers, and a tick a day rather than hours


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
    runs = ledger.runs(account)
    rebalances = [run for run in runs if run.kind == "rebalance" and not run.dry_run]
    # Until something is traded, the dry runs are all there is to show.
    shown = rebalances or [run for run in runs if run.dry_run]
    decisions = [found for run in shown if (found := ledger.decision(run.id, scores=run is shown[-1]))]
    rows = ledger.closes(account) if account else []
    charts = {"growth": growth_chart(rows), "drawdown": drawdown_chart(rows)} if rows else {}
    if any(decision.regime for decision in decisions):
        charts["regime"] = regime_chart(decisions)

    held = {holding["symbol"]: holding for holding in status["holdings"]}
    targets = {symbol: weight for symbol, weight in shown[-1].targets.items() if weight} if shown else {}
    holdings = [
        {"symbol": symbol, "quantity": None, "value": None, "weight": 0.0}
        | held.get(symbol, {})
        | {
            "target": targets.get(symbol, 0.0),
            "why": why_with_facts(symbol, decisions[-1], shown[-1].settings) if decisions else "",
        }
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


def growth_chart(rows: Sequence[Equity]) -> dict[str, Any]:
    """Returns rather than dollars, so that a deposit makes no step."""
    lines = {name: [level - 1 for level in levels] for name, levels in _levels(rows).items()}
    return _lines(rows, lines, height=280)


def drawdown_chart(rows: Sequence[Equity]) -> dict[str, Any]:
    falls = {
        name: [level / max(peak, 1) - 1 for level, peak in zip(levels, accumulate(levels, max), strict=True)]
        for name, levels in _levels(rows).items()
    }
    figure = _lines(rows, falls, height=220)
    figure["data"][0]["fill"] = "tozeroy"
    return figure


def regime_chart(decisions: Sequence[Decision]) -> dict[str, Any]:
    days = [decision.as_of.isoformat() for decision in decisions]
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": days,
            "y": [round(decision.regime_probabilities.get(name, 0), 4) for decision in decisions],
            "marker": {"color": colour},
        }
        for name, colour in REGIME_COLOURS.items()
    ]
    layout = _layout(len(days), height=220) | {"barmode": "stack", "legend": {"traceorder": "normal"}}
    return {"data": bars, "layout": layout}


def _levels(rows: Sequence[Equity]) -> dict[str, list[float]]:
    return {"Kellybot": [row.total_growth for row in rows], "SPY": [row.benchmark or 1.0 for row in rows]}


def _lines(rows: Sequence[Equity], series: dict[str, list[float]], height: int) -> dict[str, Any]:
    days, mode = [row.day.isoformat() for row in rows], "lines+markers" if len(rows) < FEW_DAYS else "lines"
    data = [
        {"name": name, "mode": mode, "x": days, "y": [round(v, 5) for v in values], "line": {"width": 1.6}}
        for name, values in series.items()
    ]
    return {"data": data, "layout": _layout(len(days), height)}


def _layout(days: int, height: int) -> dict[str, Any]:
    """Fixed ranges leave a finger free to scroll the page."""
    return {
        "height": height,
        "hovermode": "x unified",
        "dragmode": False,
        "xaxis": {"fixedrange": True, "type": "category" if days < FEW_DAYS else "date"},
        "yaxis": {"fixedrange": True, "tickformat": ".1~%", "hoverformat": ".1%"},
    }
