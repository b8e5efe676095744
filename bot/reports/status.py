"""What the ledger says of a portfolio, for the terminal, the dashboard and metrics. Imports no pandas."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict

from bot.errors import UsageError
from bot.home import account_kind
from bot.ledger import find_portfolio
from bot.portfolios import load_roster
from bot.research.judgement import present_version, read_judgement
from bot.settings import Settings
from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.excerpts import Excerpts
from storage.ledger.records import (
    EVERY,
    MAIN,
    UNFILLED_ORDERS,
    USER,
    AccountState,
    Balance,
    Equity,
    Notice,
    OrderRecord,
    Portfolio,
    Run,
)

Status = dict[str, Any]
LONGEST_GAP = timedelta(days=5)  # from one close to the next, over a weekend with two holidays


def read_status(ledger: Ledger, portfolio_id: str | None = None) -> Status:
    """Holdings are valued at the last prices that the bot saw; returns run to the last recorded close.

    With no id, it is of the ledger's only portfolio.
    """
    portfolio = ledger.portfolio(portfolio_id) if portfolio_id else find_portfolio(ledger, None)
    if not portfolio:
        return _status(ledger, Portfolio("", MAIN, ""), None)
    run = ledger.last_run(portfolio.id, "rebalance")
    status = _status(ledger, portfolio, run)
    if not (state := ledger.account_state(portfolio.account)):
        return status
    decision, balances = run and ledger.decision(run.id, scores=False), ledger.balances(portfolio.account)
    last = next(iter(ledger.closes(portfolio.id, 1)), None)
    targets = run.targets if run and not Excerpts(ledger).is_flattened(portfolio.id) else {}
    # What a rebalance under way has just bought has no price yet but the one that it was planned on.
    prices = {trade.symbol: float(trade.price) for trade in (run.trades if run else ())} | portfolio.prices
    return status | _holdings(balances.get(portfolio.id, Balance()), prices, targets) | _returns(last) | {
        "account": portfolio.account,
        "updated": state.checked_at,
        "stale": _is_stale(portfolio, state, last),
        "regime": decision and decision.regime,
        "last_rebalance": run and {"id": run.id, "date": run.session, "state": run.state},
        "unfinished": _unfinished(ledger, portfolio),
        "targets": {symbol: weight for symbol, weight in targets.items() if weight},
        "parts": last.parts if last else {},
        "owed": _owed(portfolio),
        "not_managed": dict(sorted(balances.get(USER, Balance()).shares.items())),
    }  # fmt: skip


def read_statuses(ledger: Ledger, declared: Mapping[str, Settings]) -> dict[str, Status]:
    """Of every portfolio by name, the retired ones last. One that is only `declared` has not started."""
    statuses = {name: read_status(ledger, portfolio.id) for name, portfolio in ledger.named().items()}
    for name, settings in declared.items():
        if name not in statuses:
            planned = Portfolio(
                EVERY, name, "", strategy=str(settings.strategy), benchmark=settings.benchmark
            )
            statuses[name] = _status(ledger, planned, None)
        statuses[name]["strategy"] = statuses[name]["strategy"] or str(settings.strategy)
    return dict(sorted(statuses.items(), key=lambda item: bool(item[1]["retired"])))


def declared_in(settings: Settings) -> Mapping[str, Settings]:
    """The portfolios that the home is to run. A report goes on without a file that has a mistake."""
    if not settings.portfolios:
        return {MAIN: settings}
    with suppress(UsageError):
        return load_roster({"portfolios": settings.portfolios}).portfolios
    return {}


def earlier_records(ledger: Ledger) -> list[Portfolio]:
    """Those that another of the same name has followed: a replay, or an account that was reset."""
    current = {portfolio.id for portfolio in ledger.named().values()}
    return [
        portfolio for portfolio in ledger.portfolios() if portfolio.id not in current and portfolio.started
    ]


def _status(ledger: Ledger, portfolio: Portfolio, run: Run | None) -> Status:
    """The keys that it has even before its account is known."""
    pause, alerts = ledger.pause(portfolio.id), _alerts(ledger, portfolio)
    settings = run.settings if run else {}  # all that a record of release 0.1.0 says of what it trades
    return {
        "portfolio": portfolio.name,
        "account": None,
        "strategy": portfolio.strategy or settings.get("strategy"),
        "cadence": portfolio.cadence or None,
        "benchmark": portfolio.benchmark or settings.get("benchmark", "SPY"),
        "started": portfolio.started,
        "retired": portfolio.retired,
        "version": present_version(portfolio),
        "versions": [asdict(version) for version in portfolio.versions],
        "next_rebalance": None if portfolio.retired else portfolio.next_rebalance,
        "paused": pause and pause.reason,
        "paused_with_all": bool(pause and pause.portfolio == EVERY),
        "alerts": [{"since": a.at, "title": a.title, "text": a.text, "key": a.key} for a in alerts],
        "stale": False,
        "unfinished": None,
        "holdings": [],
    } | read_judgement(ledger, portfolio)


def _alerts(ledger: Ledger, portfolio: Portfolio) -> list[Notice]:
    """Its own and the home's. The home keeps the failure of a portfolio that never came to have a record."""
    owners = {portfolio.id, None}
    alerts = ledger.active_alerts()
    if not portfolio.account:  # a dry run raises alerts for a portfolio that it does not record
        owners |= {alert.portfolio for alert in alerts} - {other.id for other in ledger.portfolios()}
    return [
        alert
        for alert in alerts
        if alert.portfolio in owners
        and (
            alert.portfolio
            or not str(alert.key).startswith("failed:")
            or alert.key == f"failed:{portfolio.name}"
        )
    ]


def _is_stale(portfolio: Portfolio, state: AccountState, last: Equity | None) -> bool:
    """Whether the bot has looked at the account well after the last close that it could value."""
    valued = last.day if last else portfolio.started
    is_live = not portfolio.retired and account_kind(portfolio.account) != "replay"
    return bool(is_live and valued and state.checked_at.date() - valued > LONGEST_GAP)


def _unfinished(ledger: Ledger, portfolio: Portfolio) -> dict[str, Any] | None:
    """The run that is under way or has stopped short, and how far its present plan has come."""
    if not (runs := ledger.unfinished_runs(portfolio.id)):
        return None
    run = runs[-1]
    orders = [order for order in ledger.orders(run.id) if order.plan_number == run.plan_number]
    filled = {order.symbol for order in orders if order.status == "filled"}
    left = ({trade.symbol for trade in run.trades} - filled).union(run.waiting, run.postponed)
    return {
        "id": run.id,
        "kind": run.kind,
        "date": run.session or run.started_at.date(),
        "state": run.state,
        "filled": len(filled - left),
        "open": sum(order.status in UNFILLED_ORDERS for order in orders),
        "left": sorted(left),
    }


def _holdings(balance: Balance, prices: dict[str, float], targets: dict[str, float]) -> dict[str, Any]:
    values = {
        symbol: float(held) * prices.get(symbol, 0.0) for symbol, held in sorted(balance.shares.items())
    }
    cash = float(balance.cash)
    equity = cash + sum(values.values())
    holdings = [
        {
            "symbol": symbol,
            "quantity": balance.shares[symbol],
            "price": prices.get(symbol),
            "value": round(value, 2),
            "weight": value / equity if equity > 0 else 0.0,
            "target": targets.get(symbol, 0.0),
        }
        for symbol, value in sorted(values.items(), key=lambda item: -item[1])
    ]
    return {
        "equity": round(equity, 2),
        "cash": cash,
        "cash_share": cash / equity if equity > 0 else 1.0,
        "holdings": holdings,
    }


def _owed(portfolio: Portfolio) -> dict[str, Any] | None:
    """What the broker has failed to deliver since the last trade. It is negative where it gave too much."""
    shares = {symbol: quantity for symbol, quantity in sorted(portfolio.owed.items()) if symbol}
    cash, prices = float(portfolio.owed.get("", 0)), portfolio.closes | portfolio.prices
    value = cash + sum(float(quantity) * prices.get(symbol, 0.0) for symbol, quantity in shares.items())
    return {"shares": shares, "cash": cash, "value": round(value, 2)} if portfolio.owed else None


def _returns(last: Equity | None) -> dict[str, Any]:
    return {
        "valued_on": last and last.day,
        "return": last and last.growth - 1,
        "return_with_dividends": last and last.total_growth - 1,
        "benchmark_return": last.benchmark - 1 if last and last.benchmark is not None else None,
        "drawdown": last and last.total_growth / last.peak - 1,
    }


def read_history(
    ledger: Ledger, portfolio_id: str | None = None, last: int | None = None
) -> list[dict[str, Any]]:
    """Runs, dry ones too, oldest first. With no id, those of the ledger's only portfolio."""
    if not portfolio_id and (only := find_portfolio(ledger, None)):
        portfolio_id = only.id
    return [describe_run(*found) for found in Excerpts(ledger).history(portfolio_id, last)]


def read_run(ledger: Ledger, run: Run) -> dict[str, Any]:
    return describe_run(run, ledger.decision(run.id, scores=False), ledger.orders(run.id))


def describe_run(run: Run, decision: Decision | None, orders: list[OrderRecord]) -> dict[str, Any]:
    """A dry run's orders are those that it planned."""
    planned = [
        {
            "symbol": trade.symbol,
            "side": trade.side,
            "status": "planned",
            "price": trade.price,
            "value": trade.amount,
        }
        | {"quantity": trade.quantity or round(trade.amount / trade.price, 9)}
        for trade in run.trades
    ]
    sent = [
        {
            "symbol": o.symbol,
            "side": o.side,
            "status": o.status,
            "value": o.filled_value,
            "quantity": o.filled_quantity,
        }
        | {"price": round(o.filled_value / o.filled_quantity, 4) if o.filled_quantity else o.price}
        | {"client_id": o.client_id, "refusal": o.refusal}
        | {"asked_quantity": o.quantity, "asked_value": o.notional or round((o.quantity or 0) * o.price, 2)}
        for o in orders
    ]
    return {
        "id": run.id,
        "kind": run.kind,
        "dry_run": run.dry_run,
        "date": run.session or run.started_at.date(),
        "state": run.state,
        "strategy": run.strategy or None,
        "version": run.version,
        "skipped": run.skipped,
        "regime_scale": min(part.scale for part in decision.parts) if decision and decision.parts else None,
        "as_of": decision and decision.as_of,
        "regime": decision and decision.regime,
        "targets": run.targets,
        "orders": planned if run.dry_run else sent,
        "notes": (decision.warnings if decision else {}) | run.notes,
        "fallbacks": [part.fallback for part in decision.parts if part.fallback] if decision else [],
    }
