"""Portfolios and their entries in place of each account's book; periods as dates; named fields throughout.

Entries start from an account's last recorded close: the balances then, and the changes since. Earlier closes
stand as they are.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Row = dict[str, Any]
DAY, ZERO, USER = timedelta(days=1), Decimal(0), ""
LISTED_LATE = 10 * DAY
NEW_YORK = ZoneInfo("America/New_York")
TEXT, EXACT, DATE, TIME, JSON = sa.String(), sa.Text(), sa.Date(), sa.DateTime(timezone=True), sa.JSON()
HOME_ALERTS = ("job", "outage:broker")
ORDER = (
    "id",
    "client_id",
    "symbol",
    "side",
    "status",
    "filled_quantity",
    "filled_value",
    "fee",
    "submitted_at",
)
REQUEST = ("client_id", "symbol", "side", "quantity", "notional", "limit_price")
TRADE = ("symbol", "side", "amount", "price", "quantity")


def upgrade() -> None:
    _create_tables()
    _change_tables()
    documents = {row["key"]: row["body"] for row in _rows("documents")}
    current = documents.pop("account", None)
    stored = {key: json.loads(body) for key, body in documents.items()}
    books = {key.removeprefix("book/"): book for key, book in stored.items() if key.startswith("book/")}
    _convert_runs()
    _convert_notices(books, current)
    for account, book in books.items():
        _convert_book(account, book, is_current=account == current)
    if "pause" in stored:
        reason, by_guard = stored["pause"]
        owner = current if current and (by_guard or "flatten" in reason) else "*"
        _insert("pauses", [{"portfolio": owner, "reason": reason, "by_guard": by_guard}])
    op.execute(_table("documents").delete())
    _insert(
        "documents",
        [{"key": key, "body": json.dumps(body | {"version": 2})} for key, body in _simulators(stored)],
    )
    op.drop_column("runs", "period")


def _create_tables() -> None:
    def columns(kind: Any, names: str, nullable: bool = False) -> list[sa.Column]:
        return [sa.Column(name, kind, nullable=nullable) for name in names.split()]

    op.create_table(
        "accounts",
        *columns(TEXT, "id"),
        *columns(DATE, "opened"),
        *columns(TIME, "used_at checked_at watch_from"),
        *columns(JSON, "anchors actions"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "portfolios",
        *columns(sa.Integer(), "number"),
        *columns(TEXT, "id name account strategy cadence benchmark"),
        *columns(DATE, "started halted_on guard_from retired", nullable=True),
        *columns(TIME, "next_rebalance", nullable=True),
        *columns(JSON, "benchmark_quotes prices closes weights buy_back attributions versions"),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
    )
    op.create_table(
        "entries",
        *columns(sa.Integer(), "number revision"),
        *columns(TEXT, "account portfolio kind symbol source"),
        *columns(DATE, "day"),
        *columns(EXACT, "shares cash"),
        *columns(EXACT, "price", nullable=True),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("account", "source", "portfolio", "symbol", "kind", "revision"),
    )
    op.create_index("ix_entries_account_day", "entries", ["account", "day"])
    op.create_index("ix_entries_account_kind_day", "entries", ["account", "kind", "day"])
    op.create_table(
        "balances",
        *columns(TEXT, "account portfolio symbol"),
        *columns(EXACT, "amount"),
        sa.PrimaryKeyConstraint("account", "portfolio", "symbol"),
    )
    op.create_table(
        "pauses",
        *columns(sa.Integer(), "number"),
        *columns(TEXT, "portfolio reason"),
        *columns(sa.Boolean(), "by_guard"),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("portfolio"),
    )


def _change_tables() -> None:
    """In place, since SQLite could not rebuild a table that others refer to."""
    for table, name, kind, default in (
        ("decisions", "hold", sa.Boolean(), sa.false()),
        ("decisions", "tranche", sa.Integer(), "0"),
        ("decisions", "stages", JSON, "{}"),
        ("runs", "portfolio", TEXT, ""),
        ("runs", "period_start", DATE, "1990-01-01"),
        ("runs", "period_end", DATE, "1990-01-01"),
        ("runs", "strategy", TEXT, ""),
        ("runs", "code_hash", TEXT, ""),
        ("runs", "version", sa.Integer(), "1"),
        ("runs", "surplus", EXACT, "0"),
        ("runs", "skipped", TEXT, None),
        ("orders", "portfolio", TEXT, ""),
        ("equity", "peak", sa.Float(), "1"),
        ("equity", "parts", JSON, "{}"),
        ("notices", "portfolio", TEXT, None),
    ):
        op.add_column(table, sa.Column(name, kind, nullable=default is None, server_default=default))
    for table, old, new in (
        ("runs", "legs", "trades"),
        ("orders", "lasting", "permanent"),
        ("fills", "account", "portfolio"),
        ("equity", "account", "portfolio"),
    ):
        op.alter_column(table, old, new_column_name=new)
    with op.batch_alter_table("equity") as equity:
        equity.alter_column("benchmark", nullable=True)
    for table in ("runs", "orders"):
        op.execute(f"UPDATE {table} SET portfolio = account")
    op.drop_index("ix_runs_account", "runs")
    op.create_index("ix_runs_portfolio", "runs", ["portfolio"])


def _convert_runs() -> None:
    runs, decisions = _table("runs"), _table("decisions")
    for run in _rows("runs"):
        start, end = _period(run["period"])
        strategy = run["settings"].get("strategy", "") if run["kind"] == "rebalance" else ""
        trades = [dict(zip(TRADE, trade, strict=True)) for trade in run["trades"]]
        changes = {"period_start": start, "period_end": end, "strategy": strategy, "trades": trades}
        op.execute(runs.update().where(runs.c.id == run["id"]).values(changes))
    for decision in _rows("decisions"):
        parts = [part | {"hold": False, "state": None} for part in decision["parts"]]
        op.execute(decisions.update().where(decisions.c.run_id == decision["run_id"]).values(parts=parts))


def _period(text: str) -> tuple[date, date]:
    """From 2024-06, 2024-W23 or a day."""
    if "W" in text:
        return date.fromisoformat(f"{text}-1"), date.fromisoformat(f"{text}-7")
    start = date.fromisoformat(f"{text}-01"[:10])
    return start, start if len(text) == 10 else (start + 31 * DAY).replace(day=1) - DAY


def _convert_notices(books: dict[str, Row], current: str | None) -> None:
    """A notice had no owner. It is its run's, or the replay's if it came before that ended."""
    notices, owners = _table("notices"), {run["id"]: run["account"] for run in _rows("runs")}
    replayed = datetime.fromisoformat(books["replay"]["checked_at"]) if "replay" in books else None
    for notice in _rows("notices"):
        at = notice["at"] if notice["at"].tzinfo else notice["at"].replace(tzinfo=UTC)
        owner = "replay" if replayed and at <= replayed else None if notice["key"] in HOME_ALERTS else current
        op.execute(
            notices.update()
            .where(notices.c.id == notice["id"])
            .values(portfolio=owners.get(notice["run_id"], owner))
        )


def _convert_book(account: str, book: Row, is_current: bool) -> None:
    checked = datetime.fromisoformat(book["checked_at"]).astimezone(UTC)
    today = checked.astimezone(NEW_YORK).date()
    last = date.fromisoformat(book["last"][1]) if book["last"] else today - DAY
    closes = _convert_closes(account, book)
    actions = [_action(old, last, "rename", "0", new, "1") for old, new in book["renames"].items()]
    splits = {
        symbol: day
        for symbol, text in map(str.split, book["splits"])
        if (day := date.fromisoformat(text)) > last
    }
    actions += [
        _action(symbol, day, "booked", "1")
        for symbol, day in splits.items()
        if account not in ("simulated", "replay")
    ]
    watched = (
        datetime.fromisoformat(book["watch_from"]).astimezone(UTC)
        if book["watch_from"]
        else checked.replace(year=2000, day=1)
    )
    state = {"id": account, "opened": last + DAY, "checked_at": checked, "watch_from": watched, "anchors": {}}
    _insert("accounts", [state | {"actions": actions, "used_at": datetime.now(UTC) - DAY * (not is_current)}])
    # The next halt was measured from the highest close since the last, so no earlier fall may set it off.
    highest = [row["day"] for row in closes if row["total_growth"] == book["peak_since_halt"]]
    equity = float(book["last"][2]) if closes else 0.0
    portfolio = {
        "id": account,
        "name": "main",
        "account": account,
        "started": closes[0]["day"] if closes else _first_session(account) if book["last"] else None,
        "benchmark_quotes": {"SPY": {"price": book["entry_price"], "close": None}}
        if book["entry_price"]
        else {},
        "prices": book["prices"],
        "closes": book["closes"],
        "weights": {
            s: float(book["holdings"].get(s, 0)) * close / equity
            for s, close in book["closes"].items()
            if equity
        },
        "buy_back": {
            symbol: {"day": day, "weight": weight} for symbol, (day, weight) in book["aside"].items()
        },
        "attributions": [{"day": str(last), "shares": book["owners"]}] if book["owners"] else [],
        "halted_on": None,
        "guard_from": highest[-1] if highest else None,
        "versions": [],
        "strategy": "",
        "cadence": "",
        "benchmark": "",
    }
    _insert("portfolios", [portfolio])
    _insert_entries(account, _entries(account, book, last, max(today, last + DAY), splits))


def _first_session(account: str) -> date | None:
    runs = (run for run in _rows("runs") if run["account"] == account and not run["dry_run"])
    return min((run["started_at"].date() for run in runs), default=None)


def _action(
    symbol: str, day: date, kind: str, ratio: str, new: str | None = None, new_ratio: str = "0"
) -> Row:
    terms = {"ratio": ratio, "new_symbol": new, "new_ratio": new_ratio, "cash": "0"}
    return {"symbol": symbol, "day": str(day), "kind": kind} | terms


def _convert_closes(account: str, book: Row) -> list[Row]:
    equity = _table("equity")
    rows = sorted((row for row in _rows("equity") if row["portfolio"] == account), key=lambda row: row["day"])
    peaks = list(accumulate((row["total_growth"] for row in rows), max, initial=1.0))[1:]
    for row, peak in zip(rows, peaks, strict=True):
        changes = {"peak": peak, "parts": book["profits"] if row is rows[-1] else {}}
        op.execute(
            equity.update().where(equity.c.portfolio == account, equity.c.day == row["day"]).values(changes)
        )
    return rows


def _entries(account: str, book: Row, last: date, today: date, splits: dict[str, date]) -> list[Row]:
    """The changes since the last close, after the opening balances that make them sum to the book."""

    def entry(
        owner: str, day: date, kind: str, symbol: str = "", shares: Any = 0, cash: Any = 0, **rest: Any
    ) -> Row:
        amounts = {"shares": Decimal(shares), "cash": Decimal(cash), "price": None, "source": f"book/{last}"}
        return {"portfolio": owner, "day": day, "kind": kind, "symbol": symbol} | amounts | rest

    entries = []
    for text, symbol, shares, cash, flow, kind in book["entries"]:
        price = Decimal(f"{flow / shares:.8g}") if shares and not cash and not kind else None
        kind = kind or ("transfer" if not shares else "trade" if cash else "adoption")
        day = max(date.fromisoformat(text), last + DAY)
        entries.append(entry(account, day, kind, symbol, f"{shares:.9f}", f"{cash:.2f}", price=price))
    for key, (ours, _) in book["owed"].items():  # shares of a missed split that the broker may yet bring
        symbol, day = key.split()
        if day <= str(last):
            entries.append(entry(account, last, "error", symbol, -Decimal(ours)))
    entries += [
        entry(account, last, "write_off", s, -Decimal(held)) for s, held in book["written_off"].items()
    ]
    entries += [entry(USER, today, "payment", source=f"payment/{key}") for key in book["payments_seen"]]
    entries += [
        entry(USER, today, "hand_trade", source=f"order/{k}@{v}") for k, v in book["foreign_fills"].items()
    ]
    # Shares that came or went, and that a listing may yet explain.
    for symbol, (text, ours, theirs, *_) in book["guesses"].items():
        if (day := date.fromisoformat(text)) > last:
            entries.append(entry(USER, day, "unexplained", symbol, Decimal(ours) + Decimal(theirs)))
            taken = (e for e in entries if (e["kind"], e["symbol"], e["day"]) == ("adoption", symbol, day))
            for lost in list(taken)[-1:] if Decimal(ours) else ():
                lost |= {"kind": "lost", "source": f"lost/{day}", "price": None}
                entries.append(lost | {"portfolio": USER, "shares": -lost["shares"]})
    reserve, openings = Decimal(book["reserve"]), []
    for owner, cash, held in (
        (account, Decimal(book["cash"]) - reserve, book["holdings"]),
        (USER, reserve, book["others"]),
    ):
        own = [found for found in entries if found["portfolio"] == owner]
        openings.append(entry(owner, last, "opening", cash=cash - sum(found["cash"] for found in own)))
        for symbol in sorted({*held, *(found["symbol"] for found in own if found["shares"])}):
            shares = Decimal(held.get(symbol, 0)) - sum(
                found["shares"] for found in own if found["symbol"] == symbol
            )
            close = book["closes"].get(symbol) if symbol not in splits else None
            openings.append(
                entry(owner, last, "opening", symbol, shares, price=close and Decimal(f"{close:.8g}"))
            )
    return [found for found in openings if found["shares"] or found["cash"]] + entries


def _insert_entries(account: str, entries: list[Row]) -> None:
    sums: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    earlier: Counter[tuple[str, ...]] = Counter()
    for entry in entries:
        key = entry["source"], entry["portfolio"], entry["symbol"], entry["kind"]
        entry |= {"account": account, "revision": earlier[key]}
        earlier[key] += 1
        sums[entry["portfolio"], ""] += entry["cash"]
        sums[entry["portfolio"], entry["symbol"]] += entry["shares"]
    as_text = [{k: f"{v:f}" if isinstance(v, Decimal) else v for k, v in entry.items()} for entry in entries]
    _insert("entries", as_text)
    _insert(
        "balances",
        [{"account": account, "portfolio": o, "symbol": s, "amount": f"{n:f}"} for (o, s), n in sums.items()],
    )


def _simulators(stored: dict[str, Any]) -> Iterator[tuple[str, Row]]:
    for key, old in stored.items():
        if key.startswith("twin/"):
            _, account, kind = key.split("/")[:3]
            if kind == "Order":
                new = dict(zip(ORDER, old, strict=True)) | {"filled_at": None}
            elif kind == "Payment":
                # A delisting is in the positions and the cash already, and is no longer a payment.
                new = dict(zip(("id", "day", "kind", "amount", "symbol"), old, strict=True)) | {
                    "quantity": None
                }
                new["kind"] = "transfer" if new["kind"] == "delisting" else new["kind"]
            else:
                new = _simulator(old, stored.get(f"book/{account}"))
            yield key.replace("twin/", "simulator/", 1), new


def _simulator(state: Row, book: Row | None) -> Row:
    settled = state["settled"]
    valued = min(settled, book["last"][1]) if book and book["last"] else settled
    # A dividend that the vendor lists late is still paid, unless a split has changed the shares since.
    final = max([str(date.fromisoformat(settled) - LISTED_LATE), *(day for _, day, _ in state["splits"])])
    return {
        "cash": state["cash"],
        "positions": state["positions"],
        "resting": {
            key: dict(zip(REQUEST, request, strict=True)) for key, request in state["resting"].items()
        },
        "settled": settled,
        "final": final,
        "deposited": settled,
        "closes": {s: {"day": day, "price": close} for s, (day, close) in state["anchors"].items()},
        "anchors": {symbol: {day: close} for symbol, (day, close) in state["anchors"].items()},
        # Dated no later than the opening balances, which hold them already.
        "actions": [_action(s, min(day, valued), "split", ratio) for s, day, ratio in state["splits"]],
    }


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _rows(name: str) -> list[Row]:
    return [dict(row) for row in op.get_bind().execute(_table(name).select()).mappings()]


def _insert(name: str, rows: list[Row]) -> None:
    if rows:
        op.get_bind().execute(_table(name).insert(), rows)
