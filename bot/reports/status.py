"""What the ledger says about an account, for the terminal, the dashboard and notices. Imports no pandas."""

from typing import Any

from storage.ledger.database import Ledger
from storage.ledger.decisions import Decision
from storage.ledger.records import Book, OrderRecord, Run

ACCOUNTS = {"replay": "Simulated account, trading in the past", "simulated": "Simulated account"}


def read_status(ledger: Ledger, account: str | None = None) -> dict[str, Any]:
    """Holdings are valued at the last prices that the bot saw; returns run to the last recorded close."""
    account = account or ledger.account()
    book, pause = ledger.book(account) if account else None, ledger.pause()
    status: dict[str, Any] = {
        "account": book and book.account,
        "paused": pause and pause.reason,
        "alerts": [{"since": a.at, "title": a.title, "text": a.text} for a in ledger.alerts().values()],
        "holdings": [],
    }
    if not book:
        return status
    run = ledger.last_run(book.account, "rebalance")
    decision = run and ledger.decision(run.id, scores=False)
    return status | _holdings(book, run.targets if run else {}) | _returns(book) | {
        "updated": book.checked_at,
        "regime": decision and decision.regime,
        "last_rebalance": run and {"id": run.id, "date": run.session, "state": run.state},
        "parts": book.profits,
        "not_managed": book.others,
    }  # fmt: skip


def _holdings(book: Book, targets: dict[str, float]) -> dict[str, Any]:
    values = {symbol: float(held) * book.prices[symbol] for symbol, held in book.holdings.items()}
    cash = float(book.cash - book.reserve)
    equity = cash + sum(values.values())
    holdings = [
        {
            "symbol": symbol,
            "quantity": book.holdings[symbol],
            "price": book.prices[symbol],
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


def _returns(book: Book) -> dict[str, Any]:
    last = book.last if book.entry_price is None else None
    return {
        "valued_on": last and last.day,
        "return": last and last.growth - 1,
        "return_with_dividends": last and last.total_growth - 1,
        "benchmark_return": last and last.benchmark - 1,
        "drawdown": last and last.total_growth / book.peak - 1,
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
        for trade in run.legs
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
        "as_of": decision and decision.as_of,
        "regime": decision and decision.regime,
        "targets": run.targets,
        "orders": planned if run.dry_run else sent,
        "notes": (decision.warnings if decision else {}) | run.notes,
        "fallbacks": [part.fallback for part in decision.parts if part.fallback] if decision else [],
    }
