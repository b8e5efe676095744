"""The dashboard: an overview of the portfolios and a view of each, in one file. Imports no pandas."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bot.reports import dashboard_charts as charts
from bot.reports import standing
from bot.reports.page import Figure, colour, write_page
from bot.reports.status import Status, earlier_records, read_run, read_status, read_statuses
from bot.reports.why import why_with_facts
from bot.research.judgement import read_cone
from bot.settings import Settings
from bot.trading.runs import WORKING
from storage.ledger.database import Ledger
from storage.ledger.excerpts import Excerpts
from storage.ledger.outbox import Outbox
from storage.ledger.records import MAIN, Equity, Notice, Portfolio, Run

RECENT = 8  # runs, and notices
UNREAD = {"views": (), "earlier": (), "failing": (), "trading": False, "is_live": True}
VENDORS = {"yahoo": "Yahoo", "alpaca": "Alpaca"}


@dataclass(eq=False)
class View:
    """All that the page shows of one portfolio."""

    title: str
    anchor: str
    colour: str
    status: Status
    source: str = ""  # its `data` setting
    closes: Sequence[Equity] = ()
    figures: dict[str, Figure] = field(default_factory=dict)
    holdings: Sequence[dict[str, Any]] = ()
    runs: Sequence[dict[str, Any]] = ()  # real ones, the latest first
    preview: dict[str, Any] | None = None
    notices: Sequence[Notice] = ()

    @property
    def benchmark(self) -> str:
        return standing.benchmark_name(self.status["benchmark"])

    @property
    def data(self) -> str:
        """A page may be passed on, so it shows no whole path."""
        return self.source and VENDORS.get(self.source, f"local files ({Path(self.source).name})")

    @property
    def starting_cash(self) -> float | None:
        if self.closes and (first := self.closes[0]).growth:
            return float(first.equity) / first.growth
        return next((run["capital"] for run in reversed(self.runs) if run["capital"]), None)

    @property
    def record(self) -> charts.Record:
        return charts.Record(self.title, self.colour, self.benchmark, self.closes, self.status["versions"])


def write_dashboard(
    path: Path,
    ledger: Ledger | None,
    *,
    declared: Mapping[str, Settings] | None = None,
    daemon: dict[str, Any] | None = None,
    channels: Collection[str] = (),
    caption: str | None = None,
) -> str:
    """`daemon` is the trading job's last result. With no `ledger`, the page shows only that.

    Returns when the page was drawn, by which an open one can tell that it has been replaced.
    """
    drawn = datetime.now(UTC)
    write_page(
        path,
        "dashboard.html",
        **(_read(ledger, declared or {}, channels) if ledger else UNREAD),
        readable=ledger is not None,
        daemon=daemon,
        next_look=daemon and _next_look(daemon),
        caption=caption,
        drawn=drawn,
        standing=standing,
    )
    return drawn.isoformat()


def _read(ledger: Ledger, declared: Mapping[str, Settings], channels: Collection[str]) -> dict[str, Any]:
    named, statuses = ledger.named(), read_statuses(ledger, declared) or {MAIN: read_status(ledger)}
    views, earlier = {}, []
    for place, (name, status) in enumerate(statuses.items()):
        source = str(declared[name].data) if name in declared else ""
        views[name] = View(name, f"portfolio-{name}", colour(place), status, source)
        _fill(views[name], ledger, named.get(name))
    for place, old in enumerate(earlier_records(ledger), len(views)):
        status = read_status(ledger, old.id)
        title = f"{old.name} ({'replay' if standing.is_replay(status) else 'earlier account'})"
        earlier.append(View(title, f"record-{place}", colour(place), status))
        _fill(earlier[-1], ledger, old)
    records, remarks = (
        [view.record for view in views.values() if view.closes],
        standing.shared_remarks(statuses),
    )
    return {
        "views": list(views.values()),
        "earlier": earlier,
        "is_live": not all(map(standing.is_replay, statuses.values())),
        "trading": any(map(standing.is_trading, statuses.values())),
        "remarks": {remark: [views[name] for name in names] for remark, names in remarks.items()},
        "comparison": charts.comparison(records) if records and len(views) > 1 else None,
        "notices": Excerpts(ledger).notices(RECENT)[::-1],
        "names": {portfolio.id: portfolio.name for portfolio in ledger.portfolios()},
        "failing": [s for s in Outbox(ledger).channels().values() if s.error and s.name in channels],
    }


def _fill(view: View, ledger: Ledger, portfolio: Portfolio | None) -> None:
    excerpts = Excerpts(ledger)
    if not portfolio:
        if not ledger.portfolios() and view.title == MAIN:  # a dry run may be all that the home has had
            view.notices = excerpts.notices(RECENT)[::-1]
            for run in ledger.runs(last=1):
                view.preview, view.holdings = _run(ledger, run), _holdings(view, ledger, run)
        return
    preview = next((run for run in ledger.runs(portfolio.id, last=1) if run.dry_run), None)
    decided = ledger.last_run(portfolio.id, "rebalance") or preview
    view.source = decided.settings.get("data", "") if decided else view.source
    view.runs = [_run(ledger, run) for run in reversed(excerpts.real_runs(portfolio.id, RECENT))]
    view.preview = _run(ledger, preview) if preview else None
    view.holdings = _holdings(view, ledger, decided)
    view.notices = excerpts.notices(RECENT, portfolio.id)[::-1]
    view.closes = ledger.closes(portfolio.id)
    if view.closes:
        view.figures["growth"] = charts.growth(view.record, read_cone(ledger, portfolio))
        view.figures["drawdown"] = charts.drawdown(view.record)
    if len(regimes := excerpts.regimes(portfolio.id)) > 1:
        view.figures["regime"] = charts.regimes(regimes)


def _holdings(view: View, ledger: Ledger, run: Run | None) -> list[dict[str, Any]]:
    """What is held, and then what is only a target. Until something is traded, a dry run's targets do."""
    held = {holding["symbol"]: holding for holding in view.status["holdings"]}
    targets = run.targets if run and run.dry_run else view.status.get("targets", {})
    # After a flatten, the last rebalance's reasons no longer hold.
    decision = ledger.decision(run.id) if run and (targets or not run.targets) else None
    wanted = sorted((symbol for symbol in targets if targets[symbol]), key=lambda symbol: -targets[symbol])
    return [
        {"symbol": symbol, "quantity": None, "value": None, "weight": 0.0}
        | held.get(symbol, {})
        | {
            "target": targets.get(symbol, 0.0),
            "why": why_with_facts(symbol, decision, run.settings) if run and decision else "",
        }
        for symbol in dict.fromkeys([*held, *wanted])
    ]


def _run(ledger: Ledger, run: Run) -> dict[str, Any]:
    """With the time of each fill, and the trades of its plan that have no order yet."""
    described, times = read_run(ledger, run), Excerpts(ledger).fill_times(run.id)
    sent = {order.symbol for order in ledger.orders(run.id) if order.plan_number == run.plan_number}
    waiting = "planned" if run.dry_run else "waiting" if run.state in WORKING else "not sent"
    unsent = [
        {"symbol": t.symbol, "side": t.side, "status": waiting, "price": t.price}
        | {"asked_value": t.amount, "asked_quantity": t.quantity, "value": None, "quantity": None}
        | {"refusal": None, "filled_at": None}
        for t in run.trades
        if t.symbol not in sent
    ]
    orders = (
        [] if run.dry_run else [o | {"filled_at": times.get(o["client_id"])} for o in described["orders"]]
    )
    return described | {"orders": orders + unsent, "capital": run.capital}


def _next_look(daemon: dict[str, Any]) -> datetime | None:
    if daemon.get("retry_at"):
        return datetime.fromtimestamp(daemon["retry_at"], UTC)
    return datetime.fromisoformat(daemon["next_run"]) if daemon.get("next_run") else None
