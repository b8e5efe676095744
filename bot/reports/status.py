"""What the ledger says about an account, for the terminal, the dashboard and notices. Imports no pandas."""

from typing import Any

from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.records import USER, Balance, Equity, OrderRecord, Run

ACCOUNTS = {"replay": "Simulated account, trading in the past", "simulated": "Simulated account"}


def read_status(ledger: Ledger, portfolio_id: str | None = None) -> dict[str, Any]:
    """Holdings are valued at the last prices that the bot saw; returns run to the last recorded close."""
    portfolio = ledger.portfolio(portfolio_id or ledger.account())
    key = portfolio.id if portfolio else None
    pause, alerts = ledger.pause(key), ledger.alerts(key).values()
    status: dict[str, Any] = {
        "account": portfolio and portfolio.account,
        "paused": pause and pause.reason,
        "alerts": [{"since": a.at, "title": a.title, "text": a.text} for a in alerts],
        "holdings": [],
    }
    if not portfolio or not (state := ledger.account_state(portfolio.account)):
        return status
    run, balances = ledger.last_run(portfolio.id, "rebalance"), ledger.balances(portfolio.account)
    decision, last = (
        run and ledger.decision(run.id, scores=False),
        next(iter(ledger.closes(portfolio.id, 1)), None),
    )
    holdings = _holdings(balances.get(portfolio.id, Balance()), portfolio.prices, run.targets if run else {})
    return status | holdings | _returns(last) | {
        "updated": state.checked_at,
        "regime": decision and decision.regime,
        "last_rebalance": run and {"id": run.id, "date": run.session, "state": run.state},
        "parts": last.parts if last else {},
        "not_managed": dict(sorted(balances.get(USER, Balance()).shares.items())),
    }  # fmt: skip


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


def _returns(last: Equity | None) -> dict[str, Any]:
    return {
        "valued_on": last and last.day,
        "return": last and last.growth - 1,
        "return_with_dividends": last and last.total_growth - 1,
        "benchmark_return": last.benchmark - 1 if last and last.benchmark is not None else None,
        "drawdown": last and last.total_growth / last.peak - 1,
    }


def read_history(ledger: Ledger, account: str | None = None, last: int | None = None) -> list[dict[str, Any]]:
    """Runs, dry ones too, oldest first."""
    return [
        describe_run(r, ledger.decision(r.id, scores=False), ledger.orders(r.id))
        for r in ledger.runs(account or ledger.account(), last=last)
    ]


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
        | {"client_id": o.client_id}
        for o in orders
    ]
    return {
        "id": run.id,
        "kind": run.kind,
        "dry_run": run.dry_run,
        "date": run.session or run.started_at.date(),
        "state": run.state,
        "strategy": run.strategy or None,
        "skipped": run.skipped,
        "regime_scale": min(part.scale for part in decision.parts) if decision and decision.parts else None,
        "as_of": decision and decision.as_of,
        "regime": decision and decision.regime,
        "targets": run.targets,
        "orders": planned if run.dry_run else sent,
        "notes": (decision.warnings if decision else {}) | run.notes,
        "fallbacks": [part.fallback for part in decision.parts if part.fallback] if decision else [],
    }
